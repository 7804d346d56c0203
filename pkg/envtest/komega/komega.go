// Package komega turns client calls into functions that Gomega's Eventually
// can poll, and matches objects while ignoring chosen fields:
//
//	Eventually(komega.Object(deployment)).Should(HaveField("Status.ReadyReplicas", int32(2)))
package komega

import (
	"context"
	"sync"

	"github.com/vane/vane/pkg/client"
)

// Komega makes pollable functions for one client. Each function reads into the
// object or list that it was made for, every time it is called.
type Komega interface {
	// Get polls for the object with the given one's name.
	Get(client.Object) func() error
	// List polls for a list.
	List(client.ObjectList, ...client.ListOption) func() error
	// Update reads the object, lets the function change it, and writes it.
	// Polling it therefore retries conflicts.
	Update(client.Object, func(), ...client.UpdateOption) func() error
	// UpdateStatus is Update for the status subresource.
	UpdateStatus(client.Object, func(), ...client.SubResourceUpdateOption) func() error
	// Object is Get that also returns the object, for a matcher.
	Object(client.Object) func() (client.Object, error)
	// ObjectList is List that also returns the list, for a matcher.
	ObjectList(client.ObjectList, ...client.ListOption) func() (client.ObjectList, error)
	// WithContext returns a Komega whose calls run under the given context.
	WithContext(context.Context) Komega
}

// New returns a Komega that calls c, under the background context.
func New(c client.Client) Komega { return poller{client: c, ctx: context.Background()} }

type poller struct {
	client client.Client
	ctx    context.Context
}

func (p poller) WithContext(ctx context.Context) Komega { return poller{client: p.client, ctx: ctx} }

func (p poller) Get(obj client.Object) func() error {
	key := client.ObjectKeyFromObject(obj)
	return func() error { return p.client.Get(p.ctx, key, obj) }
}

func (p poller) List(list client.ObjectList, opts ...client.ListOption) func() error {
	return func() error { return p.client.List(p.ctx, list, opts...) }
}

func (p poller) Update(obj client.Object, change func(), opts ...client.UpdateOption) func() error {
	return edit(p.Get(obj), change, func() error { return p.client.Update(p.ctx, obj, opts...) })
}

func (p poller) UpdateStatus(obj client.Object, change func(), opts ...client.SubResourceUpdateOption) func() error {
	return edit(p.Get(obj), change, func() error { return p.client.Status().Update(p.ctx, obj, opts...) })
}

func (p poller) Object(obj client.Object) func() (client.Object, error) {
	return yielding(obj, p.Get(obj))
}

func (p poller) ObjectList(list client.ObjectList, opts ...client.ListOption) func() (client.ObjectList, error) {
	return yielding(list, p.List(list, opts...))
}

func edit(read func() error, change func(), write func() error) func() error {
	return func() error {
		if err := read(); err != nil {
			return err
		}
		change()
		return write()
	}
}

func yielding[T any](target T, read func() error) func() (T, error) {
	return func() (T, error) { return target, read() }
}

// The Komega behind the package's functions.
var (
	sharedMu sync.Mutex
	shared   = poller{ctx: context.Background()}
)

// SetClient chooses the client for the package's functions, which panic without one.
func SetClient(c client.Client) {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	shared.client = c
}

// SetContext chooses the context for the package's functions.
func SetContext(c context.Context) {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	shared.ctx = c
}

func current() Komega {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	if shared.client == nil {
		panic("komega has no client: call komega.SetClient first")
	}
	return shared
}

// Get is Komega.Get with the client of SetClient.
func Get(obj client.Object) func() error { return current().Get(obj) }

// List is Komega.List with the client of SetClient.
func List(list client.ObjectList, opts ...client.ListOption) func() error {
	return current().List(list, opts...)
}

// Update is Komega.Update with the client of SetClient.
func Update(obj client.Object, f func(), opts ...client.UpdateOption) func() error {
	return current().Update(obj, f, opts...)
}

// UpdateStatus is Komega.UpdateStatus with the client of SetClient.
func UpdateStatus(obj client.Object, f func(), opts ...client.SubResourceUpdateOption) func() error {
	return current().UpdateStatus(obj, f, opts...)
}

// Object is Komega.Object with the client of SetClient.
func Object(obj client.Object) func() (client.Object, error) { return current().Object(obj) }

// ObjectList is Komega.ObjectList with the client of SetClient.
func ObjectList(list client.ObjectList, opts ...client.ListOption) func() (client.ObjectList, error) {
	return current().ObjectList(list, opts...)
}
