package komega

import (
	"context"
	"sync"

	"github.com/vane/vane/pkg/client"
)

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
