package informer

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// unconnected returns a view whose partition the test feeds, in place of a reflector.
func unconnected() (*View, *Partition) {
	t := decode.For(corev1.SchemeGroupVersion.WithKind("ConfigMap"), &corev1.ConfigMap{})
	inf, err := New(Options{Type: t, Partitions: []PartitionConfig{{}}, OnError: func(context.Context, error) {}})
	if err != nil {
		panic(err)
	}
	return inf.NewView(t), inf.Partitions()[0]
}

// listOne lists the object "a" at version 1, with the given JSON as its data.
func listOne(t *testing.T, s *Partition, data string) {
	item := &raw.Item{Object: raw.Object{Data: []byte(`{"metadata":{"name":"a","resourceVersion":"1"},"data":` + data + `}`)}}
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
	go listOne(t, s, "{}")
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
	if err := v.AddIndexers(toolscache.Indexers{"all": func(any) ([]string, error) { return []string{"yes"}, nil }}); err != nil {
		t.Fatal(err)
	}
	listOne(t, s, "{}")
	var items []corev1.ConfigMap
	list := func() error {
		_, err := v.List(t.Context(), Selection{Selector: Selector{Fields: fields.OneTermEqualSelector("all", "yes")}}, reflect.ValueOf(&items).Elem(), ReadOptions{})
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

// The server defaults and converts as it reads, so one version can have several contents.
func TestAnObjectThatARelistMendsIsNoLongerCounted(t *testing.T) {
	v, s := unconnected()
	reports := 0
	v.opts.OnUndecodable = func() { reports++ }
	for _, step := range []struct {
		data                 string
		undecodable, reports int
	}{{`{"k":1}`, 1, 1}, {`{"k":2}`, 1, 1}, {`{"k":"3"}`, 0, 1}, {`{"k":4}`, 1, 2}} {
		listOne(t, s, step.data)
		err := v.Get(t.Context(), types.NamespacedName{Name: "a"}, &corev1.ConfigMap{}, ReadOptions{})
		if _, failed := errors.AsType[*UndecodableError](err); failed != (step.undecodable == 1) {
			t.Fatalf("with %s, Get gave %v", step.data, err)
		}
		if r := v.Report(); len(r.UndecodableKeys) != step.undecodable || reports != step.reports {
			t.Errorf("with %s, %v are named and %d reported; want %d, and %d reported",
				step.data, r.UndecodableKeys, reports, step.undecodable, step.reports)
		}
	}
}

func TestAStoredObjectTellsItsManagersInEitherEncoding(t *testing.T) {
	t.Parallel()
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "a", ResourceVersion: "1", DeletionTimestamp: new(metav1.Unix(1, 0)),
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "helm", Time: new(metav1.Unix(2, 0)), FieldsV1: metav1.NewFieldsV1(`{"f:data":{}}`)}},
	}}
	asJSON, jsonErr := json.Marshal(obj)
	asProtobuf, protobufErr := obj.Marshal()
	for encoding, data := range map[raw.Encoding][]byte{raw.JSON: asJSON, raw.Protobuf: asProtobuf} {
		v, p := unconnected()
		item := &raw.Item{Object: raw.Object{Encoding: encoding, Data: data}}
		if err := errors.Join(jsonErr, protobufErr, item.Object.Scan(&item.Meta)); err != nil {
			t.Fatal(err)
		}
		listing := p.BeginList(false)
		listing.Add(item)
		listing.Commit("1")
		entries, terminating := stored{v, p.store.Watched()[0]}.ManagedFields()
		if !terminating || !equality.Semantic.DeepEqual(entries, obj.ManagedFields) {
			t.Errorf("encoding %d gave %v, terminating: %v", encoding, entries, terminating)
		}
	}
}

func TestAKeptObjectThatDoesNotDecodeIsReportedToNoInformer(t *testing.T) {
	t.Parallel()
	v, p := unconnected()
	v.opts.OnUndecodable = func() { t.Error("the informer has heard of it") }
	listOne(t, p, `{"k":1}`)
	kept, _, ok := Keep(change.Event{New: stored{v, p.store.Watched()[0]}})
	if !ok {
		t.Fatal("the event can't be kept")
	}
	if _, err := kept.Event().New.Whole(); err == nil || !strings.Contains(err.Error(), "field data.k") {
		t.Errorf("decoding gave %v", err)
	}
}

func TestAnInformerIsNotDrainedWhileAHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, p := unconnected()
		release := make(chan struct{})
		listOne(t, p, "{}")
		l, err := v.AddHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { <-release }}, toolscache.HandlerOptions{})
		if err != nil {
			t.Fatal(err)
		}
		waiting := v.Drained()
		go l.run(t.Context())
		p.BeginList(false).Commit("2")
		synctest.Wait()
		running := v.Drained()
		close(release)
		synctest.Wait()
		if idle := v.Drained(); waiting || running || !idle {
			t.Errorf("drained with events waiting: %t, with the last one running: %t, and after it: %t", waiting, running, idle)
		}
	})
}
