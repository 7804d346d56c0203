package faulttest

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
)

type verb string

const (
	get       verb = "get"
	list      verb = "list"
	watch     verb = "watch"
	create    verb = "create"
	update    verb = "update"
	patch     verb = "patch"
	apply     verb = "apply"
	remove    verb = "delete"
	removeAll verb = "delete all"
)

func (v verb) reads() bool { return v == get || v == list || v == watch }

// writeVerbs are the client's names for the verbs that write.
var writeVerbs = map[verb]hooks.Verb{
	create: hooks.Create, update: hooks.Update, patch: hooks.Patch, apply: hooks.Patch, remove: hooks.Delete, removeAll: hooks.DeleteCollection,
}

// ref names an object.
type ref struct {
	resource        schema.GroupResource
	namespace, name string
}

// request is a call of the Kubernetes API.
type request struct {
	ref
	version, subresource string
	verb                 verb

	// These are set by readBody.
	body         []byte
	generateName string
	conditional  bool // the server refuses it if the object has changed
}

// parseRequest returns false for a request that leaves no state which matters: discovery,
// a dry run, an Event, a review or a stream.
func parseRequest(req *http.Request) (r request, ok bool) {
	parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	// A proxy may put a prefix before the API's root.
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	switch {
	case root >= 0 && parts[root] == "api" && len(parts) > root+2:
		r.version, parts = parts[root+1], parts[root+2:]
	case root >= 0 && parts[root] == "apis" && len(parts) > root+3:
		r.resource.Group, r.version, parts = parts[root+1], parts[root+2], parts[root+3:]
	default:
		return r, false
	}
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		r.namespace, parts = parts[1], parts[2:]
	}
	r.resource.Resource = parts[0]
	if len(parts) > 1 {
		r.name, r.subresource = parts[1], strings.Join(parts[2:], "/")
	}
	r.verb = verbOf(req, r.name != "")

	stream, _, _ := strings.Cut(r.subresource, "/")
	passing := req.URL.Query().Has("dryRun") || fleeting(r.resource) ||
		slices.Contains([]string{"attach", "exec", "log", "portforward", "proxy", "token"}, stream)
	return r, r.verb != "" && r.resource.Resource != "" && !passing
}

// fleeting reports whether a resource records what happened, or stores nothing.
func fleeting(r schema.GroupResource) bool {
	return r.Resource == "events" && (r.Group == "" || r.Group == "events.k8s.io") ||
		r.Group == "authentication.k8s.io" || r.Group == "authorization.k8s.io"
}

func verbOf(req *http.Request, named bool) verb {
	switch method, watches := req.Method, req.URL.Query().Get("watch"); {
	case method == http.MethodGet && named:
		return get
	case method == http.MethodGet && (watches == "true" || watches == "1"):
		return watch
	case method == http.MethodGet:
		return list
	case method == http.MethodPost:
		return create
	case method == http.MethodPut:
		return update
	case method == http.MethodPatch && strings.HasPrefix(req.Header.Get("Content-Type"), string(types.ApplyYAMLPatchType)):
		return apply
	case method == http.MethodPatch:
		return patch
	case method == http.MethodDelete && named:
		return remove
	case method == http.MethodDelete:
		return removeAll
	}
	return ""
}

// readBody takes the body of req, which must be our own copy, and leaves one in its place.
func (r *request) readBody(req *http.Request) (err error) {
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	defer req.Body.Close()
	if r.body, err = io.ReadAll(req.Body); err != nil {
		return err
	}
	req.Body = io.NopCloser(bytes.NewReader(r.body))

	var meta raw.Meta
	if r.verb != create && r.verb != update {
		r.conditional = bytes.Contains(r.body, []byte(`resourceVersion"`))
	} else if object, err := raw.Unwrap(r.body); err == nil && object.Scan(&meta) == nil {
		r.conditional = r.verb == update && len(meta.ResourceVersion) > 0
		if r.name == "" {
			r.name, r.generateName = string(meta.Name), string(meta.GenerateName)
		}
	}
	return nil
}

// describe says what r does, as in `update the status of Widget "a"`. home is the
// namespace that goes without saying.
func (r request) describe(kind, home string) string {
	target := kind + " " + quoteName(r.ref, home)
	switch {
	case r.verb == removeAll:
		target = "of kind " + kind
	case r.name == "":
		target = fmt.Sprintf("%s %q", kind, r.generateName+"…")
	case r.subresource != "":
		target = "the " + r.subresource + " of " + target
	}
	return string(r.verb) + " " + target
}

func quoteName(r ref, home string) string {
	if r.namespace == "" || r.namespace == home {
		return fmt.Sprintf("%q", r.name)
	}
	return fmt.Sprintf("%q", r.namespace+"/"+r.name)
}

// acceptOnlyJSON narrows the Accept header, so that responses have one encoding to read.
// Clients decode by the response's type.
func acceptOnlyJSON(header http.Header) {
	offers := slices.DeleteFunc(strings.Split(header.Get("Accept"), ","), func(offer string) bool {
		mediaType, _, _ := mime.ParseMediaType(offer)
		return mediaType != runtime.ContentTypeJSON
	})
	header.Set("Accept", strings.Join(append(offers, runtime.ContentTypeJSON), ","))
}
