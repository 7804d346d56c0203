package source

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// origin is the cache and the kind of a [Kind] source, with what a builder or a standby
// does about them before the source starts. It leaves bad arguments for Start to report.
type origin struct {
	cache cache.Cache
	obj   client.Object

	// The builder sets these.
	role     string
	gvk      schema.GroupVersionKind
	optional bool

	withdraw atomic.Pointer[func()] // set while the cache expects the source
	locating sync.Once
	answer   *hooks.Answer
}

var _ replica.Source = (*origin)(nil)

func (o *origin) usable() bool { return !nilable.IsNil(o.obj) && !nilable.IsNil(o.cache) }

// announce lets a standby fill the cache, should the source be hidden in a wrapper. It
// calls nothing on a cache of the program's own, which may be a test's mock.
func (o *origin) announce() {
	if bare, ok := o.cache.(hooks.Cache); ok && o.usable() {
		o.withdraw.Store(new(bare.Expect(o.obj)))
	}
}

// Claim implements [replica.Source].
func (o *origin) Claim() (expected bool) {
	withdraw := o.withdraw.Swap(nil)
	if withdraw != nil {
		(*withdraw)()
	}
	return withdraw != nil
}

// Locate implements [replica.Source].
func (o *origin) Locate() *hooks.Answer {
	o.locating.Do(func() {
		if !o.usable() {
			return
		}
		answer := hooks.Probe(func(ctx context.Context) {
			_ = o.cache.Get(ctx, client.ObjectKey{Name: hooks.ProbeName}, o.obj.DeepCopyObject().(client.Object))
		})
		if answer != nil && answer.Cache != nil && !differInKind(answer.Cache, o.obj, answer.Object) {
			o.answer = answer
		}
	})
	return o.answer
}

// differInKind tells a wrapper's own read from the one that it was asked for.
func differInKind(c hooks.Cache, asked, read runtime.Object) bool {
	a, errA := c.TopicOf(asked)
	b, errB := c.TopicOf(read)
	return errA == nil && errB == nil && a.Kind().GroupKind() != b.Kind().GroupKind()
}

// Warm implements [replica.Source].
func (o *origin) Warm(ctx context.Context) (done bool, err error) {
	_, err = o.cache.GetInformer(ctx, o.obj, cache.BlockUntilSynced(false))
	if o.mayLack(err) {
		return false, nil
	}
	return err == nil, err
}

// SetRole names the builder's method that made the source, and its kind if that is known,
// for the causes of reconciles.
func (o *origin) SetRole(role string, gvk schema.GroupVersionKind) { o.role, o.gvk = role, gvk }

// Describe implements [schedule.Describer].
func (o *origin) Describe() schedule.Source {
	s := schedule.Source{Name: cmp.Or(o.role, "source.Kind"), Kind: o.gvk}
	if !s.Kind.Empty() || !o.usable() {
		return s
	}
	s.Kind.Kind = kindName(o.obj)
	if bare, ok := o.cache.(hooks.Cache); ok {
		if topic, err := bare.TopicOf(o.obj); err == nil {
			s.Kind = topic.Kind()
		}
	}
	return s
}

// AllowAbsence makes the source count as synced while the server doesn't have its kind,
// and tells the cache so.
func (o *origin) AllowAbsence() {
	o.optional = true
	if answer := o.Locate(); answer != nil {
		answer.Cache.AllowAbsence(answer.Object)
	}
}

// mayLack reports whether err is only the absence of an optional kind.
func (o *origin) mayLack(err error) bool { return o.optional && meta.IsNoMatchError(err) }
