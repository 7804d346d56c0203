// Package apply keeps a cluster in step with manifests, for `vane dev --apply`.
//
// An object is sent, with server-side apply, when its manifest is new or has changed, so
// other edits of it stay until then. Webhooks are pointed at the local operator.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/localcluster/manifest"
)

const (
	fieldManager   = "vane"
	recordFile     = "applied.json"
	establishLimit = time.Minute

	// settleTime is for the API server to act on a changed schema or webhook, of which it gives no sign.
	settleTime = time.Second
)

// A Store keeps values from one run to the next. Load gives fs.ErrNotExist for a new name.
type Store interface {
	Load(name string, into any) error
	Save(name string, value any) error
}

// Options are what an Applier needs.
type Options struct {
	// Admin is an administrator's configuration.
	Admin    *rest.Config
	Store    Store
	Webhooks Webhooks
	// Account is the one that the operator runs as, if any.
	Account Account
	// Say reports each step.
	Say func(format string, args ...any)
}

// An Applier applies manifests, and remembers what it has applied.
type Applier struct {
	Options
	admin  dynamic.Interface
	setup  dynamic.Interface // acts as setupUser
	typed  kubernetes.Interface
	mapper meta.ResettableRESTMapper

	applied map[ref]entry
	seen    map[ref]bool // what has been sent, found or skipped in this run
	sent    int
	held    []item
	hooked  resources // what the operator's webhooks are called for
	settled time.Time

	everHooked bool
}

// New also points the webhooks of an earlier run at this one's address.
func New(ctx context.Context, options Options) (*Applier, error) {
	a := &Applier{Options: options, applied: map[ref]entry{}, seen: map[ref]bool{}}
	var entries []entry
	if err := a.Store.Load(recordFile, &entries); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		a.applied[e.ref] = e
	}
	setup := rest.CopyConfig(a.Admin)
	setup.Impersonate = rest.ImpersonationConfig{UserName: setupUser, Groups: []string{"system:masters"}}
	var errs [3]error
	a.admin, errs[0] = dynamic.NewForConfig(a.Admin)
	a.setup, errs[1] = dynamic.NewForConfig(setup)
	a.typed, errs[2] = kubernetes.NewForConfig(setup)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	a.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(a.typed.Discovery()))
	return a, a.followWebhooks(ctx)
}

// Apply sends what is new or changed in the sources, and deletes the rules that are gone
// from them. What the operator's webhooks would see is held for Release. It goes on after
// an object fails, and tries that one again the next time.
func (a *Applier) Apply(ctx context.Context, sources []*Source) (changed bool, err error) {
	sentBefore := a.sent
	a.mapper.Reset()
	crds := a.plan(sources, func(kind schema.GroupKind) bool { return kind == crdKind })
	errs := crds.errs
	for _, it := range crds.items {
		errs = append(errs, a.sync(ctx, it))
	}

	others := a.plan(sources, func(kind schema.GroupKind) bool { return kind != crdKind })
	errs = append(errs, others.errs...)
	for _, r := range others.skipped {
		if !a.seen[r] {
			a.seen[r] = true
			a.Say("skipped %s: the cluster has no %s", r, r.Group)
		}
	}
	for _, it := range others.items {
		if it.stage < ordinary {
			errs = append(errs, a.sync(ctx, it))
		}
	}
	if len(crds.errs)+len(others.errs) == 0 { // otherwise a typo would pass for a removal
		errs = append(errs, a.prune(ctx, sources, slices.Concat(crds.items, others.items)))
	}
	errs = append(errs, a.followWebhooks(ctx))
	a.held = nil
	for _, it := range others.items {
		if it.stage >= ordinary {
			errs = append(errs, a.sync(ctx, it))
		}
	}
	return a.sent > sentBefore, errors.Join(append(errs, a.save())...)
}

// HasWebhooks reports whether the cluster calls webhooks of the operator's, or has in this
// run. A program whose manifests have lost them may still serve them, and needs its certificate.
func (a *Applier) HasWebhooks() bool { return a.everHooked }

// Held returns the names of the objects that wait for Release.
func (a *Applier) Held() []string {
	var names []string
	for _, it := range a.held {
		names = append(names, it.String())
	}
	return names
}

// Release sends the held objects. Call it when the webhooks are being served.
func (a *Applier) Release(ctx context.Context) error {
	var errs []error
	// A server with its own CA has told the API server of it only a moment ago.
	patience := time.Now().Add(3 * settleTime)
	for _, it := range a.held {
		err := a.send(ctx, a.admin, it)
		for apierrors.IsInternalError(err) && time.Now().Before(patience) && backoff.Sleep(ctx, 200*time.Millisecond) {
			err = a.send(ctx, a.admin, it)
		}
		errs = append(errs, err)
	}
	a.held = nil
	return errors.Join(append(errs, a.save())...)
}

func (a *Applier) save() error {
	return a.Store.Save(recordFile, slices.Collect(maps.Values(a.applied)))
}

// sync sends or holds an object, unless it is up to date.
func (a *Applier) sync(ctx context.Context, it item) error {
	if a.applied[it.ref].Digest == it.Digest && (a.seen[it.ref] || a.mayExist(ctx, it)) {
		a.applied[it.ref], a.seen[it.ref] = it.entry, true // it may have moved to another source
		return nil
	}
	if it.stage == ordinary && a.hooked.has(it.resource.GroupResource()) {
		a.held = append(a.held, it)
		return nil
	}
	return a.send(ctx, a.setup, it)
}

// mayExist asks after an object of an earlier run. Reading it fails while its conversion webhook is down.
func (a *Applier) mayExist(ctx context.Context, it item) bool {
	_, err := a.setup.Resource(it.resource).Namespace(it.Namespace).Get(ctx, it.Name, metav1.GetOptions{})
	return !apierrors.IsNotFound(err)
}

func (a *Applier) send(ctx context.Context, client dynamic.Interface, it item) error {
	if it.stage == ordinary {
		backoff.Sleep(ctx, time.Until(a.settled))
	}
	var stored *unstructured.Unstructured
	err := a.ensureNamespace(ctx, it.Namespace)
	if err == nil {
		stored, err = client.Resource(it.resource).Namespace(it.Namespace).
			Apply(ctx, it.Name, it.object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	}
	if err == nil && it.stage == definitions {
		err = a.waitUntilServed(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("%s: apply %s %q: %w", it.origin, it.Kind, it.Name, err)
	}
	if it.local || it.stage == definitions && stored.GetGeneration() > 1 {
		a.settled = time.Now().Add(settleTime)
	}
	if it.stage == definitions && stored.GetGeneration() == 1 { // it may have been deleted, and its objects with it
		group := schema.ParseGroupResource(it.Name).Group
		kind, _ := field[string](stored.Object, "spec", "names", "kind")
		maps.DeleteFunc(a.seen, func(r ref, _ bool) bool { return r.Group == group && r.Kind == kind })
	}
	a.applied[it.ref], a.seen[it.ref] = it.entry, true
	a.sent++
	a.Say("applied %s", it.ref)
	return nil
}

// ensureNamespace makes one that no manifest defines, such as kubebuilder's "system".
func (a *Applier) ensureNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	namespaces := a.typed.CoreV1().Namespaces()
	if _, err := namespaces.Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err == nil {
		a.Say("created Namespace %s", name)
	} else if !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// prune deals with what was applied from one of the sources, and is in none of them now.
func (a *Applier) prune(ctx context.Context, sources []*Source, wanted []item) error {
	gone := maps.Clone(a.applied)
	for _, it := range wanted {
		delete(gone, it.ref)
	}
	var errs []error
	for _, r := range slices.SortedFunc(maps.Keys(gone), func(a, b ref) int { return strings.Compare(a.String(), b.String()) }) {
		if !slices.ContainsFunc(sources, func(s *Source) bool { return s.id == gone[r].Source }) {
			continue
		}
		delete(a.seen, r)
		if !r.isRule() {
			a.Say("kept %s, which is no longer in the manifests; only RBAC and admission rules are deleted", r)
			a.applied[r] = entry{ref: r, Digest: gone[r].Digest} // in case its manifest comes back
		} else if err := a.delete(ctx, r); err != nil {
			errs = append(errs, fmt.Errorf("delete %s: %w", r, err))
		} else {
			delete(a.applied, r)
		}
	}
	return errors.Join(errs...)
}

func (a *Applier) delete(ctx context.Context, r ref) error {
	mapping, err := a.mapper.RESTMapping(r.kind())
	if err == nil {
		err = a.setup.Resource(mapping.Resource).Namespace(r.Namespace).Delete(ctx, r.Name, metav1.DeleteOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	a.settled = time.Now().Add(settleTime)
	a.Say("deleted %s, which is no longer in the manifests", r)
	return nil
}

func (a *Applier) waitUntilServed(ctx context.Context, stored *unstructured.Unstructured) error {
	crd, err := manifest.Decode[apiextensionsv1.CustomResourceDefinition](manifest.Document{Unstructured: *stored})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, establishLimit)
	defer cancel()
	for _, version := range crd.Spec.Versions {
		for version.Served {
			a.mapper.Reset()
			_, err := a.mapper.KindFor(schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural})
			if err == nil {
				break
			}
			if !backoff.Sleep(ctx, 50*time.Millisecond) {
				return fmt.Errorf("version %s is not served (%w): %w", version.Name, ctx.Err(), err)
			}
		}
	}
	return nil
}
