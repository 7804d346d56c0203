package hooks

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
)

// Receipt tells who has answered a read that went through a wrapper. A wrapper may send
// each kind elsewhere, so only a read can tell.
type Receipt struct {
	outer  *Receipt
	probe  bool
	signed atomic.Pointer[Answer]
}

// Answer is who has answered a read.
type Answer struct {
	// Cache is nil if a client of Vane's has asked the server.
	Cache Cache
	// Object is what was read into, which the wrapper may have replaced.
	Object runtime.Object
}

type receiptKey struct{}

// WithReceipt returns the context for one read.
func WithReceipt(ctx context.Context) (context.Context, *Receipt) {
	r := &Receipt{}
	r.outer, _ = ctx.Value(receiptKey{}).(*Receipt)
	r.probe = r.outer != nil && r.outer.probe
	return context.WithValue(ctx, receiptKey{}, r), r
}

// Answer returns nil if the read has reached nothing of Vane's.
func (r *Receipt) Answer() *Answer { return r.signed.Load() }

// Sign is called by whoever is about to answer a read. If that is only a probe, it
// returns the error to answer with.
func Sign(ctx context.Context, cache Cache, obj runtime.Object) error {
	if ctx == nil {
		return nil
	}
	first, _ := ctx.Value(receiptKey{}).(*Receipt)
	for r := first; r != nil; r = r.outer {
		r.signed.Store(&Answer{Cache: cache, Object: obj})
	}
	if first != nil && first.probe {
		return context.Canceled
	}
	return nil
}

// ProbeName is a name for a probe to ask for.
const ProbeName = "vane-probe"

// Probe returns who would answer a read, or nil if nothing of Vane's would. The read gets
// a context that has ended, so that it makes no request. Another kind of cache may start an
// informer all the same, unless it is yet to be started itself: so probe early.
func Probe(read func(context.Context) error) *Answer {
	r := &Receipt{probe: true}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), receiptKey{}, r))
	cancel()
	_ = read(ctx)
	return r.Answer()
}
