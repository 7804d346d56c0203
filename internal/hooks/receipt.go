package hooks

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
)

// Answer is who answers a read that went through a wrapper. A wrapper may send each
// kind elsewhere, so only a read can tell.
type Answer struct {
	// Cache is nil if a client of Vane's asks the server.
	Cache Cache
	// Object is what is read into. The wrapper may have replaced it, or may be reading
	// another kind for its own purposes.
	Object runtime.Object
}

// receipt takes the place of the Run in the context of a read, so that a read without
// one pays for no second search of its context.
type receipt struct {
	run   *Run
	outer *receipt
	check func(Answer) error // may be nil
	child *ChildRead
}

// WithReceipt returns the context for one read. Each cache or client of Vane's that it
// reaches calls check before it reads, and returns check's error.
func WithReceipt(ctx context.Context, check func(Answer) error) context.Context {
	run, outer := runAndReceipt(ctx)
	return context.WithValue(ctx, RunKey{}, &receipt{run: run, outer: outer, check: check, child: ChildReadFrom(ctx)})
}

// Sign is called by whoever is about to answer a read. It also does the work of [RunFrom]
// and [ChildReadFrom].
func Sign(ctx context.Context, cache Cache, obj runtime.Object) (run *Run, child *ChildRead, _ error) {
	run, r := runAndReceipt(ctx)
	if run != nil && cache != nil {
		run.readsFrom(cache)
	}
	if r != nil {
		child = r.child
	}
	for ; r != nil; r = r.outer {
		if r.check == nil {
			continue
		}
		if err := r.check(Answer{Cache: cache, Object: obj}); err != nil {
			return nil, nil, err
		}
	}
	return run, child, nil
}

func runAndReceipt(ctx context.Context) (*Run, *receipt) {
	if ctx == nil { // as operators' tests pass it to cached reads
		return nil, nil
	}
	switch v := ctx.Value(RunKey{}).(type) {
	case *Run:
		return v, nil
	case *receipt:
		return v.run, v
	}
	return nil, nil
}

// ProbeName is a name for a probe to ask for.
const ProbeName = "vane-probe"

// Probe returns who would answer a read, or nil if it reaches nothing of Vane's. The read
// gets a context that has ended, so that it makes no request. Another library's cache that
// is running may start an informer all the same, so probe before caches start.
func Probe(read func(context.Context)) (answer *Answer) {
	var last atomic.Pointer[Answer]
	ctx, cancel := context.WithCancel(WithReceipt(context.Background(), func(a Answer) error {
		last.Store(&a)
		return context.Canceled
	}))
	cancel()
	defer func() {
		// The program has not asked for this read, and a test's stand-in may have no Get.
		_ = recover()
		answer = last.Load()
	}()
	read(ctx)
	return nil
}
