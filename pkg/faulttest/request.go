package faulttest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// callOutside is no request, but a call of the Outside.
	callOutside verb = "call"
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

// apiCall is a request to the API server, parsed.
type apiCall struct {
	ref
	version, subresource string
	verb                 verb

	// These are set by readBody.
	body         []byte
	generateName string
	conditional  bool // the server refuses it if the object has changed
	dryDelete    bool // a delete has its dryRun in the body, and not in the query
}

// parseRequest returns false for a request that is about nothing stored: discovery,
// a dry run, a review or a stream.
func parseRequest(req *http.Request) (call apiCall, ok bool) {
	parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	// A proxy may put a prefix before the API's root.
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	switch {
	case root >= 0 && parts[root] == "api" && len(parts) > root+2:
		call.version, parts = parts[root+1], parts[root+2:]
	case root >= 0 && parts[root] == "apis" && len(parts) > root+3:
		call.resource.Group, call.version, parts = parts[root+1], parts[root+2], parts[root+3:]
	default:
		return call, false
	}
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		call.namespace, parts = parts[1], parts[2:]
	}
	call.resource.Resource = parts[0]
	if len(parts) > 1 {
		call.name, call.subresource = parts[1], strings.Join(parts[2:], "/")
	}
	call.verb = verbOf(req, call.name != "")

	stream, _, _ := strings.Cut(call.subresource, "/")
	passing := req.URL.Query().Has("dryRun") || isReview(call.resource) ||
		slices.Contains([]string{"attach", "exec", "log", "portforward", "proxy", "token"}, stream)
	return call, call.verb != "" && call.resource.Resource != "" && !passing
}

// untracked reports whether a resource is an Event, or a review that stores nothing.
func untracked(r schema.GroupResource) bool {
	return r.Resource == "events" && (r.Group == "" || r.Group == "events.k8s.io") || isReview(r)
}

func isReview(r schema.GroupResource) bool {
	return r.Group == "authentication.k8s.io" || r.Group == "authorization.k8s.io"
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
func (call *apiCall) readBody(req *http.Request) (err error) {
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	defer req.Body.Close()
	if call.body, err = io.ReadAll(req.Body); err != nil {
		return err
	}
	req.Body = io.NopCloser(bytes.NewReader(call.body))

	call.dryDelete = (call.verb == remove || call.verb == removeAll) && hasDryRun(call.body)
	var meta raw.Meta
	if call.verb != create && call.verb != update {
		call.conditional = bytes.Contains(call.body, []byte(`resourceVersion"`))
	} else if object, err := raw.Unwrap(call.body); err == nil && object.Scan(&meta) == nil {
		call.conditional = call.verb == update && len(meta.ResourceVersion) > 0
		if call.name == "" {
			call.name, call.generateName = string(meta.Name), string(meta.GenerateName)
		}
	}
	return nil
}

// hasDryRun takes encoded DeleteOptions. The server refuses those that don't decode.
func hasDryRun(body []byte) bool {
	var options metav1.DeleteOptions
	if object, err := raw.Unwrap(body); err == nil && object.Encoding == raw.Protobuf {
		_ = options.Unmarshal(object.Data)
	} else {
		_ = json.Unmarshal(body, &options)
	}
	return len(options.DryRun) > 0
}

// describe says what the call does, as in `update the status of Widget "a"`. home is the
// namespace that goes without saying.
func (call apiCall) describe(kind, home string) string {
	target := kind + " " + quoteName(call.ref, home)
	switch {
	case call.verb == removeAll:
		target = "of kind " + kind
	case call.name == "":
		target = fmt.Sprintf("%s %q", kind, call.generateName+"…")
	case call.subresource != "":
		target = "the " + call.subresource + " of " + target
	}
	return string(call.verb) + " " + target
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
