package fake_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

var widgetListKind = testapi.GroupVersion.WithKind("WidgetList")

func TestGetGivesEveryRepresentation(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := create(t, c, c.widget("a"))
		equal(t, stored(t, c, w).Spec.Color, "red")
		equal(t, stored(t, c, w).TypeMeta, metav1.TypeMeta{})

		u := stored(t, c, c.unstructured(testapi.WidgetKind, "a", nil))
		equal(t, u.GroupVersionKind(), testapi.WidgetKind)
		equal[any](t, u.Object["spec"], map[string]any{"color": "red"})

		partial := &metav1.PartialObjectMetadata{ObjectMeta: c.meta("a")}
		partial.SetGroupVersionKind(testapi.WidgetKind)
		partial = stored(t, c, partial)
		equal(t, partial.ResourceVersion, w.ResourceVersion)
		equal(t, partial.GroupVersionKind(), testapi.WidgetKind)
		gone(t, c, c.widget("b"))
	})
}

func TestGetReplacesItsTargetAndSharesNothing(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		cm := create(t, c, c.configMap("a"))
		cm.Data["local"] = "edit"
		stored(t, c, cm).Data["other"] = "edit"
		equal(t, stored(t, c, cm).Data, map[string]string{"k": "v"})
	})
}

func TestListSelectsSortsAndPages(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		for name, tier := range map[string]string{"c": "web", "a": "web", "b": "db"} {
			w := c.widget(name)
			w.Labels = map[string]string{"tier": tier}
			create(t, c, w)
		}
		equal(t, widgetNames(t, c), []string{"a", "b", "c"})
		equal(t, widgetNames(t, c, client.MatchingLabels{"tier": "web"}), []string{"a", "c"})
		equal(t, widgetNames(t, c, &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "tier!=web"}}), []string{"b"})
		equal(t, widgetNames(t, backend{WithWatch: c, namespace: "elsewhere"}), nil)

		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(widgetListKind)
		must(t, c.List(t.Context(), page, client.InNamespace(c.namespace), client.Limit(2)))
		equal(t, len(page.Items), 2)
		equal(t, page.Items[1].GroupVersionKind(), testapi.WidgetKind)
		equal(t, widgetNames(t, c, client.Limit(2), client.Continue(page.GetContinue())), []string{"c"})
		refused(t, c.List(t.Context(), page, client.Continue("made-up")), metav1.StatusReasonBadRequest)

		partial := &metav1.PartialObjectMetadataList{}
		partial.SetGroupVersionKind(widgetListKind)
		must(t, c.List(t.Context(), partial, client.InNamespace(c.namespace)))
		equal(t, partial.Items[1].Labels["tier"], "db")
	})
}

func nextEvent(t *testing.T, w watch.Interface) watch.Event {
	t.Helper()
	select {
	case event := <-w.ResultChan():
		return event
	case <-time.After(time.Minute):
		t.Fatal("no event arrived")
		return watch.Event{}
	}
}

func TestWatchReportsEachChange(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		events, err := c.Watch(t.Context(), &testapi.WidgetList{}, &client.ListOptions{Raw: testenv.WatchStart(t)}, client.InNamespace(c.namespace))
		must(t, err)
		defer events.Stop()
		w := create(t, c, c.widget("a"))
		equal(t, nextEvent(t, events).Type, watch.Added)
		must(t, c.Patch(t.Context(), w, merge(`{"spec":{"color":"blue"}}`)))
		equal(t, nextEvent(t, events).Object.(*testapi.Widget).Spec.Color, "blue")
		must(t, c.Delete(t.Context(), w))
		equal(t, nextEvent(t, events).Type, watch.Deleted)
	})
}

func TestWatchFollowsObjectsInAndOutOfItsSelector(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(widgetListKind)
		events, err := c.Watch(t.Context(), list, &client.ListOptions{Raw: testenv.WatchStart(t)}, client.InNamespace(c.namespace), client.HasLabels{"seen"})
		must(t, err)
		defer events.Stop()
		w := create(t, c, c.widget("a"))
		for _, step := range []struct {
			label string
			want  watch.EventType
		}{{`"1"`, watch.Added}, {`"2"`, watch.Modified}, {`null`, watch.Deleted}} {
			must(t, c.Patch(t.Context(), w, merge(`{"metadata":{"labels":{"seen":`+step.label+`}}}`)))
			event := nextEvent(t, events)
			equal(t, event.Type, step.want)
			equal(t, event.Object.(*unstructured.Unstructured).GetResourceVersion(), w.ResourceVersion)
		}
	})
}
