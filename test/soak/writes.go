package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

// The faults here are unusual writes and objects. Each has a Widget of its own, in a
// namespace that the changer leaves alone.

const apart = "default"

func newWidgetMetadata(name string) *metav1.PartialObjectMetadata {
	w := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: apart, Name: name}}
	w.SetGroupVersionKind(testapi.WidgetKind)
	return w
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// withWidget runs use on a new Widget that has its finalizer, and deletes that afterwards.
func (s *soak) withWidget(ctx context.Context, prefix string, use func(name string) error) error {
	w := &testapi.Widget{
		ObjectMeta: metav1.ObjectMeta{Namespace: apart, GenerateName: prefix + "-", Finalizers: []string{finalizer}},
		Spec:       testapi.WidgetSpec{Color: "red", Replicas: 1},
	}
	if err := s.changer.client.Create(ctx, w); err != nil {
		return err
	}
	return errors.Join(use(w.Name), s.changer.client.Delete(ctx, w))
}

// scale changes a Widget by a request whose response has the metadata of a Scale, and
// comes before the event.
func (s *soak) scale(ctx context.Context) error {
	return s.withWidget(ctx, "scaled", func(name string) error {
		defer s.network.detainWatches()()
		c, w := s.operator.GetClient(), newWidgetMetadata(name)
		err := eventually(ctx, "the scale to be patched and read", patience, func() error {
			if err := c.SubResource("scale").Patch(ctx, newWidgetMetadata(name), mergePatch(`{"spec":{"replicas":2}}`)); err != nil {
				return err
			}
			return c.Get(ctx, client.ObjectKeyFromObject(w), w)
		})
		if err == nil && !slices.Contains(w.Finalizers, finalizer) {
			return fmt.Errorf("after a patch of its scale, the cache has %s without its finalizer", name)
		}
		return err
	})
}

// spoil makes a Widget undecodable, and has a handler write back what its event carries.
func (s *soak) spoil(ctx context.Context) error {
	return s.withWidget(ctx, "spoilt", func(name string) error {
		informer, err := s.operator.GetCache().GetInformer(ctx, &testapi.Widget{})
		if err != nil {
			return err
		}
		standIns := make(chan *testapi.Widget, 1)
		note := func(obj any) {
			if w := obj.(*testapi.Widget); w.Name == name && w.Spec.Color == "" && len(standIns) == 0 {
				standIns <- w.DeepCopy()
			}
		}
		registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, obj any) { note(obj) }})
		if err != nil {
			return err
		}
		setSize := func(size string) error {
			return s.changer.client.Patch(ctx, newWidgetMetadata(name), mergePatch(`{"spec":{"size":%q}}`, size))
		}
		if err = setSize("plenty"); err == nil {
			err = eventually(ctx, "the bad Widget's event", patience, func() error {
				if len(standIns) == 0 {
					return errors.New("there was none")
				}
				return nil
			})
		}
		if err == nil {
			w := <-standIns
			w.Labels = map[string]string{"seen": "yes"}
			if s.changer.client.Update(ctx, w) == nil {
				err = fmt.Errorf("the server has replaced %s with its metadata alone", name)
			}
		}
		return errors.Join(err, informer.RemoveEventHandler(registration), setSize("1Gi"))
	})
}

// keepContext patches with the context of a reconcile that has long returned. If anything
// keeps those patches, the heap shows it at the end.
func (s *soak) keepContext(ctx context.Context) error {
	kept := *s.operator.firstContext.Load()
	bulky := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: apart, GenerateName: "bulky-"}}
	if err := s.changer.client.Create(ctx, bulky); err != nil {
		return err
	}
	for i := range 100 {
		// Noise may refuse a patch, which is then kept or not all the same.
		_ = s.operator.GetClient().Patch(kept, bulky, mergePatch(`{"stringData":{"n":"%d"}%s}`, i, strings.Repeat(" ", 100_000)))
	}
	err := s.changer.client.Get(ctx, client.ObjectKeyFromObject(bulky), bulky)
	if err == nil && bulky.Data["n"] == nil {
		err = errors.New("no patch with a kept context was stored")
	}
	return errors.Join(err, s.changer.client.Delete(ctx, bulky))
}
