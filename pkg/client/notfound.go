package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/pkg/log"
)

// Discovery's word on a subresource holds this long. One that is missing may be added at any
// moment, by whoever reads the error.
const (
	trustServed  = time.Minute
	trustMissing = 2 * time.Second
)

// notFounds tells the causes of a 404 apart. The server answers it to all of these:
//
//   - The object is missing. The answer names it.
//   - The kind was removed after its discovery, or a built-in kind lacks the subresource. The
//     answer names nothing.
//   - A custom resource lacks the subresource. The answer is that for a missing object.
type notFounds struct {
	log    logr.Logger // for a context without one; may be zero
	known  sync.Map    // subresourceOfKind to discovered
	warned sync.Map    // of subresourceOfKind
}

type subresourceOfKind struct {
	kind schema.GroupVersionKind
	name string
}

type discovered struct {
	missing bool
	until   time.Time
}

// explain adds the cause to a NotFound that isn't about the object. It stays NotFound: objects
// go with their kind, and programs try a subresource to learn whether there is one.
func (n *notFounds) explain(ctx context.Context, r resource, address *url.URL, err error) error {
	err = r.explainNotFound(ctx, err)
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return err
	}
	sub := subresourceOfKind{r.kind, r.subresourceIn(address)}
	if sub.name == "" || protokinds.HasKind(r.kind) && namesObject(refusal) || !n.isMissing(ctx, r, sub) {
		return err
	}
	cause := fmt.Sprintf("the kind %s of %s has no %s subresource", r.kind.Kind, r.kind.GroupVersion(), sub.name)
	if !protokinds.HasKind(r.kind) && (sub.name == "status" || sub.name == "scale") {
		cause += fmt.Sprintf(": add subresources.%[1]s to that version of its CRD, as with +kubebuilder:subresource:%[1]s", sub.name)
	}
	n.warnOnce(ctx, sub, cause)
	explained := *refusal
	explained.ErrStatus.Message += ": " + cause
	return &explained
}

// explainNotFound tells a missing object from a kind that was removed.
func (r resource) explainNotFound(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || namesObject(refusal) {
		return err
	}
	if served, known := r.discover(ctx); !known || served.Has(r.mapping.Resource.Resource) {
		return err
	}
	return fmt.Errorf("%w: %w", err, &meta.NoKindMatchError{GroupKind: r.kind.GroupKind(), SearchedVersions: []string{r.kind.Version}})
}

func namesObject(refusal *apierrors.StatusError) bool {
	details := refusal.ErrStatus.Details
	return details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(refusal)
}

// isMissing asks discovery, unless it has lately answered.
func (n *notFounds) isMissing(ctx context.Context, r resource, sub subresourceOfKind) bool {
	if last, ok := n.known.Load(sub); ok && time.Now().Before(last.(discovered).until) {
		return last.(discovered).missing
	}
	served, known := r.discover(ctx)
	missing, trust := r.lacks(served, sub.name), trustServed
	if missing || !known {
		trust = trustMissing
	}
	n.known.Store(sub, discovered{missing, time.Now().Add(trust)})
	return missing
}

func (n *notFounds) warnOnce(ctx context.Context, sub subresourceOfKind, cause string) {
	if _, warned := n.warned.LoadOrStore(sub, nil); warned {
		return
	}
	logger := log.FromContext(ctx)
	if _, err := logr.FromContext(ctx); err != nil && !n.log.IsZero() {
		logger = n.log
	}
	logger.Info("Warning: requests for a subresource get NotFound, also for objects that exist", "cause", cause)
}

// subresourceIn returns the subresource in the URL of a request for r, or "".
func (r resource) subresourceIn(address *url.URL) string {
	// The rest is [namespaces/<namespace>/]<resource>[/<name>[/<subresource>]].
	rest := strings.TrimPrefix(address.Path, r.endpoint.Get().URL().Path+"/")
	before := 2
	if r.namespaced() {
		before = 4
	}
	if segments := strings.SplitN(rest, "/", before+1); len(segments) > before {
		return segments[before]
	}
	return ""
}

// discover returns the resources and subresources of r's group and version, if the server tells
// them. It doesn't reset the mapper, whose other users would then fail while the server is in trouble.
func (r resource) discover(ctx context.Context) (served sets.Set[string], known bool) {
	body, err := r.endpoint.Get().SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	var list metav1.APIResourceList
	if err != nil || json.Unmarshal(body, &list) != nil {
		return nil, apierrors.IsNotFound(err)
	}
	served = sets.New[string]()
	for _, s := range list.APIResources {
		served.Insert(s.Name)
	}
	return served, true
}

// lacks reports whether r is served, but without the subresource.
func (r resource) lacks(served sets.Set[string], subresource string) bool {
	name, _, _ := strings.Cut(subresource, "/") // a proxy's path may follow
	return served.Has(r.mapping.Resource.Resource) && !served.Has(r.mapping.Resource.Resource+"/"+name)
}
