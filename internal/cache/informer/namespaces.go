package informer

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
)

// generation counts the changes of a selection of namespaces, from 1.
type generation uint64

// Namespaces is the changing set of namespaces that an informer of Namespaces holds.
// The informers of other kinds follow it, each at its own pace.
type Namespaces struct {
	source *Informer
	known  <-chan struct{} // closed when joined holds the first list

	mu sync.Mutex
	// joined tells when each namespace last joined. By that a follower notices one that
	// has left and come back, and lists it again: the reconciles that failed in between
	// have ended for good, and only new events bring them back.
	joined  map[string]generation
	current generation
	changed chan struct{} // closed when current grows
}

// NewNamespaces tracks source, which has one scope. The caller runs it.
func NewNamespaces(source *Informer) (*Namespaces, error) {
	n := &Namespaces{source: source, joined: map[string]generation{}, current: 1, changed: make(chan struct{})}
	listener, err := source.NewView(source.opts.Type).AddHandler(membership{namespaces: n}, toolscache.HandlerOptions{ResyncPeriod: new(time.Duration)})
	if err != nil {
		return nil, err
	}
	n.known = listener.synced
	return n, nil
}

// membership is the handler that keeps a Namespaces current.
type membership struct {
	toolscache.ResourceEventHandlerFuncs
	namespaces *Namespaces
}

func (m membership) OnChange(e change.Event) {
	if e.Old != nil && e.New != nil {
		return
	}
	n, name := m.namespaces, e.Latest().Key().Name
	if e.New == nil {
		n.source.log.Load().Info("A namespace has left the cache", "namespace", name)
	} else if !e.InitialList {
		n.source.log.Load().Info("A namespace has joined the cache", "namespace", name)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current++; e.New == nil {
		delete(n.joined, name)
	} else {
		n.joined[name] = n.current
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

func (n *Namespaces) snapshot() (joined map[string]generation, current generation, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.joined), n.current, n.changed
}

func (n *Namespaces) generation() generation {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.current
}

// unselectedError is the error of a read in a namespace that is not selected.
type unselectedError struct{ kind, namespace, selector string }

func (e *unselectedError) Error() string {
	return fmt.Sprintf("can't read %s in namespace %q: the namespace has left the cache or never joined it, since it is gone or doesn't match the NamespaceSelector %q",
		e.kind, e.namespace, e.selector)
}

// IsUnselected reports whether err says that the given namespace is outside a cache's
// selection. If it joins again, handlers get a create for each of its objects.
func IsUnselected(err error, namespace string) bool {
	unselected, ok := errors.AsType[*unselectedError](err)
	return ok && namespace != "" && unselected.namespace == namespace
}
