package informer

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/codec"
	"github.com/vane/vane/internal/wire"
)

// unconnected returns a view whose shard the test feeds, in place of a reflector.
func unconnected() (*View, *shard) {
	t := codec.For(corev1.SchemeGroupVersion.WithKind("ConfigMap"), &corev1.ConfigMap{})
	inf := New(Options{Type: t, Scopes: []Scope{{}}, OnError: func(context.Context, error) {}})
	return inf.NewView(t), inf.shardFor("")
}

func listOne(t *testing.T, s *shard) {
	item := &wire.Item{Object: wire.Object{Data: []byte(`{"metadata":{"name":"a","resourceVersion":"1"}}`)}}
	if err := item.Object.Scan(&item.Meta); err != nil {
		t.Error(err)
	}
	listing := s.BeginList(false)
	listing.Add(item)
	listing.Commit("1")
}

func TestARefusalEndsBeforeHandlersHearOfTheList(t *testing.T) {
	v, s := unconnected()
	l, err := v.AddHandler(toolscache.ResourceEventHandlerFuncs{}, toolscache.HandlerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	s.Failed(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("not yet")))
	refused := s.health.Load()

	l.backlog.mu.Lock()
	go listOne(t, s)
	select {
	case <-refused.changed:
	case <-time.After(time.Minute):
		t.Error("a handler could hear of an object whose read is still refused")
	}
	l.backlog.mu.Unlock()
	if err := v.Ready(t.Context()); err != nil || !closed(v.synced) {
		t.Errorf("Ready gave %v, and synced is %v", err, closed(v.synced))
	}
}

func TestAListWhoseIndexIsRemovedDoesNotLookEmpty(t *testing.T) {
	v, s := unconnected()
	if err := v.AddIndexes(map[string]IndexFunc{"all": func(runtime.Object) ([]string, error) { return []string{"yes"}, nil }}); err != nil {
		t.Fatal(err)
	}
	listOne(t, s)
	var items []corev1.ConfigMap
	list := func() error {
		_, err := v.List(t.Context(), Selection{Fields: fields.OneTermEqualSelector("all", "yes")}, reflect.ValueOf(&items).Elem(), ReadOptions{})
		return err
	}
	if err := list(); err != nil || len(items) != 1 {
		t.Fatalf("got %d items, %v", len(items), err)
	}
	v.Close()
	if err := list(); !errors.Is(err, errStopped) {
		t.Errorf("got %d items, %v", len(items), err)
	}
}
