package cache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func setValue(value string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"value":"`+value+`"}}}`))
}

// stall starts the informers of the objects, and holds their watches.
func (f *fixture) stall(objects ...client.Object) (release func()) {
	for _, obj := range objects {
		f.informer(obj)
	}
	return f.tap.Hold()
}

func TestEveryFormReadsTheWritesOfEveryFormWhileTheWatchStalls(t *testing.T) {
	t.Parallel()
	for _, kind := range []schema.GroupVersionKind{configMapKind, testapi.WidgetKind} {
		f, second, forms := newFixture(t), newFixture(t), formsOf(kind)
		f.build(cache.Options{DefaultNamespaces: map[string]cache.Config{f.namespace: {}, second.namespace: {}}}).start()
		for _, form := range forms {
			f.must(f.cache.IndexField(t.Context(), form.object, "value", byValue))
		}
		events := f.events(forms[0].object)
		release := f.stall(forms[1].object, forms[2].object)
		shows := func(key client.ObjectKey, value string, exists bool) {
			t.Helper()
			want := ""
			if exists {
				want = key.Name + "=" + value
			}
			for _, form := range forms {
				f.wantListed(want, form.list, client.MatchingFields{"value": value})
				f.wantListed(want, form.list, client.MatchingLabels{"value": value}, client.InNamespace(key.Namespace))
				obj := form.new()
				if err := f.client.Get(t.Context(), key, obj); exists && (err != nil || describe(obj) != want) || !exists && !apierrors.IsNotFound(err) {
					t.Fatalf("%s of %s: got %q, %v; want %q", form, kind.Kind, describe(obj), err, want)
				}
			}
		}

		for i, key := range []client.ObjectKey{f.key("a"), second.key("a"), f.key("a")} {
			obj := formWith(forms[i%2], key)
			obj.SetLabels(map[string]string{"value": "1"})
			f.must(f.client.Create(t.Context(), obj))
			shows(key, "1", true)
			obj.SetLabels(map[string]string{"value": "2"})
			f.must(f.client.Update(t.Context(), obj))
			shows(key, "2", true)
			f.must(f.client.Patch(t.Context(), formWith(forms[i], key), setValue("3")))
			shows(key, "3", true)
			f.must(f.client.Delete(t.Context(), formWith(forms[i], key)))
			shows(key, "3", false)
		}
		if got := events.all(); len(got) > 0 {
			t.Errorf("events came from elsewhere than the watch: %v", got)
		}
		release()
		testenv.Eventually(t, "every event", func() bool { return len(events.all()) == 12 })
		shows(f.key("a"), "3", false)
	}
}

func TestOrdinaryWritesNeedNoRequestToBeRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{DefaultTransform: func(in any) (any, error) {
		in.(client.Object).SetAnnotations(map[string]string{"transformed": "yes"})
		return in, nil
	}}).start()
	f.stall(&corev1.ConfigMap{}, &testapi.Widget{})

	f.must(f.client.Apply(t.Context(), corev1apply.ConfigMap("a", f.namespace).WithLabels(map[string]string{"value": "1"}), client.FieldOwner("test")))
	f.wantListed("a=1", &corev1.ConfigMapList{})
	widget := f.widget("", "1")
	widget.GenerateName = "generated-"
	f.must(f.client.Create(t.Context(), widget))
	widget.Status.Phase = "Ready"
	f.must(f.client.Status().Update(t.Context(), widget))
	got := &testapi.Widget{}
	if f.must(f.client.Get(t.Context(), f.key(widget.Name), got)); got.Status.Phase != "Ready" || got.Annotations["transformed"] != "yes" {
		t.Errorf("got %+v", got)
	}
	f.must(f.client.Delete(t.Context(), widget))
	f.wantListed("", &testapi.WidgetList{})
	if n := f.requests("widgets", false) + f.requests("configmaps", false); n > 0 {
		t.Errorf("%d reads went to the server", n)
	}
}

func (f *fixture) pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: f.meta(name, "1"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
}

func TestSubresourceWritesAreRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.stall(&testapi.Widget{}, &corev1.Pod{})
	widget, pod := f.widget("a", "1"), f.pod("a")
	f.must(errors.Join(f.client.Create(t.Context(), widget), f.client.Create(t.Context(), pod)))

	scale := &autoscalingv1.Scale{ObjectMeta: f.meta("a", ""), Spec: autoscalingv1.ScaleSpec{Replicas: 3}}
	scale.ResourceVersion = widget.ResourceVersion
	f.must(f.client.SubResource("scale").Update(t.Context(), widget, client.WithSubResourceBody(scale)))
	if f.must(f.client.Get(t.Context(), f.key("a"), widget)); widget.Spec.Replicas != 3 {
		t.Errorf("after scaling: %+v", widget.Spec)
	}
	f.must(f.client.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{ObjectMeta: f.meta("a", "")}))
	f.wantListed("", &corev1.PodList{})
}

func TestDeletesReadAsTheServerHasThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.stall(&corev1.ConfigMap{}, &testapi.Widget{}, &corev1.Pod{}, &corev1.Namespace{})
	terminating := func(obj client.Object) {
		t.Helper()
		f.must(f.client.Delete(t.Context(), obj))
		if f.must(f.client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj)); obj.GetDeletionTimestamp() == nil {
			t.Errorf("%T is not terminating", obj)
		}
	}
	for obj, list := range map[client.Object]client.ObjectList{f.configMap("a", "1"): &corev1.ConfigMapList{}, f.widget("a", "1"): &testapi.WidgetList{}} {
		obj.SetFinalizers([]string{"test.vane.dev/keep"})
		f.must(f.client.Create(t.Context(), obj))
		terminating(obj)
		obj.SetFinalizers(nil)
		f.must(f.client.Update(t.Context(), obj))
		f.wantListed("", list)
	}

	scheduled := f.pod("scheduled")
	scheduled.Spec.NodeName = "node"
	f.must(errors.Join(f.client.Create(t.Context(), scheduled), f.client.Create(t.Context(), f.pod("pending"))))
	terminating(scheduled)
	f.must(errors.Join(f.client.Delete(t.Context(), f.pod("pending")), f.client.Delete(t.Context(), scheduled, client.GracePeriodSeconds(0))))
	f.wantListed("", &corev1.PodList{})

	held := f.configMap("held", "1")
	held.Finalizers = []string{"test.vane.dev/keep"}
	f.must(errors.Join(f.client.Create(t.Context(), held), f.client.Create(t.Context(), f.configMap("gone", "1")),
		f.client.Create(t.Context(), f.configMap("spared", "2")), f.other.Create(t.Context(), f.configMap("unseen", "1"))))
	f.must(f.client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(f.namespace), client.MatchingLabels{"value": "1"}))
	list := &corev1.ConfigMapList{}
	if f.wantListed("held=1 spared=2", list); list.Items[0].DeletionTimestamp == nil {
		t.Error("after DeleteAllOf the object with a finalizer is not terminating")
	}

	terminating(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}})
}

func TestADeleteEventOutranksAnEarlierWritesResponse(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	events := f.events(&corev1.ConfigMap{})
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		if req.Method == http.MethodPost {
			f.must(f.other.Delete(t.Context(), f.configMap("a", "")))
			events.await(t, "add a=1", "delete a=1")
		}
		return resp, err
	})
	f.must(f.client.Create(t.Context(), f.configMap("a", "1")))
	f.wantListed("", &corev1.ConfigMapList{})
}

func TestARelistDropsAWriteWhoseEventsNeverCame(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	events := f.events(&testapi.Widget{})
	f.stall()
	f.must(f.client.Create(t.Context(), f.widget("a", "1")))
	f.must(f.other.Delete(t.Context(), f.widget("a", "")))
	f.wantListed("a=1", &testapi.WidgetList{})

	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) && req.URL.Query().Has("resourceVersion") {
			f.tap.Handle(nil)
			// The server answers 410: this is from before Widgets were installed.
			req = faultproxy.WithQuery(req, "resourceVersion", "1")
		}
		return server.RoundTrip(req)
	})
	f.tap.Cut()
	events.await(t, "missed delete a=1")
	f.wantListed("", &testapi.WidgetList{})
}

// The loser of the race gets a terminating Pod with the version from before either delete.
func TestADeleteThatRacesWithAnothersStillReadsAsTerminating(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.stall(&corev1.Pod{})
	for round := range 30 {
		pod := f.pod(fmt.Sprint("pod", round))
		pod.Spec.NodeName = "node"
		f.must(f.client.Create(t.Context(), pod))
		theirs := make(chan error)
		go func() { theirs <- f.other.Delete(t.Context(), f.pod(pod.Name)) }()
		f.must(errors.Join(f.client.Delete(t.Context(), f.pod(pod.Name)), <-theirs))
		if err := f.client.Get(t.Context(), f.key(pod.Name), pod); err != nil || pod.DeletionTimestamp == nil {
			t.Fatalf("round %d: got %v, deleted at %v", round, err, pod.DeletionTimestamp)
		}
	}
}

func TestWritesThatTheCacheWillNeverSeeLeaveItAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{DefaultLabelSelector: valueIs("in")}).start()
	f.stall(&corev1.ConfigMap{})
	f.must(f.client.Create(t.Context(), f.configMap("dry", "in"), client.DryRunAll))
	f.must(client.NewDryRunClient(f.client).Create(t.Context(), f.configMap("wrapped", "in")))
	f.must(f.client.Create(t.Context(), f.configMap("outside", "out")))
	f.must(f.client.Create(t.Context(), f.widget("unread", "in")))
	f.must(f.client.Create(t.Context(), newFixture(t).configMap("elsewhere", "in")))
	if f.client.Create(t.Context(), f.configMap("Invalid Name", "in")) == nil {
		t.Fatal("the server took an invalid name")
	}
	f.wantListed("", &corev1.ConfigMapList{})
	if n := f.requests("widgets", true) + f.requests("configmaps", false); n > 0 {
		t.Errorf("the writes caused %d reads", n)
	}
}

func TestAnObjectThatLeavesTheSelectorIsGoneAtOnce(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]cache.Options{
		"labels": {DefaultLabelSelector: valueIs("in")},
		"fields": {DefaultFieldSelector: fields.OneTermEqualSelector("spec.color", "in")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).build(opts).start()
			events := f.events(&testapi.Widget{})
			release := f.stall()
			widget := f.widget("a", "in")
			widget.Spec.Color = "in"
			f.must(f.client.Create(t.Context(), widget))
			f.wantListed("a=in", &testapi.WidgetList{})
			widget.Labels["value"], widget.Spec.Color = "out", "out"
			f.must(f.client.Update(t.Context(), widget))
			f.wantListed("", &testapi.WidgetList{})
			release()
			events.await(t, "add a=in", "delete a=in")
			f.wantListed("", &testapi.WidgetList{})
		})
	}
}

func TestAWriteWithALostResponseIsCheckedByTheNextRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config = testenv.User(t, f.namespace)
	f.grant("list", "watch", "create", "delete") // but not get
	f.build(cache.Options{}).start()
	list := &corev1.ConfigMapList{}
	testenv.Eventually(t, "the permissions", func() bool { return f.client.List(t.Context(), list) == nil })
	f.must(f.client.Create(t.Context(), f.configMap("a", "1"), client.DryRunAll)) // the client discovers the kind
	f.stall()

	lose := func(commit bool, write func() error) {
		t.Helper()
		f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if commit {
				if resp, err := server.RoundTrip(req); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}
			return nil, context.DeadlineExceeded
		})
		if write() == nil {
			t.Fatal("the write reported success")
		}
		if err := f.client.List(f.inReconcile(), list); err == nil {
			t.Fatal("a reconcile's read that couldn't check the write succeeded")
		}
		f.tap.Handle(nil)
	}
	lose(true, func() error { return f.client.Create(t.Context(), f.configMap("a", "1")) })
	f.must(f.client.Get(t.Context(), f.key("a"), &corev1.ConfigMap{}))
	lose(false, func() error { return f.client.Delete(t.Context(), f.configMap("a", "")) })
	f.wantListed("a=1", list)
	lose(true, func() error { return f.client.Delete(t.Context(), f.configMap("a", "")) })
	f.wantListed("", list)

	nameless := f.configMap("", "2")
	nameless.GenerateName = "generated-"
	lose(true, func() error { return f.client.Create(t.Context(), nameless) })
	checks := f.requests("configmaps", false)
	for range 2 {
		if f.listed(list); len(list.Items) != 1 || f.requests("configmaps", false) != checks+1 {
			t.Errorf("got %s after %d more lists, want the object after 1", describeAll(list), f.requests("configmaps", false)-checks)
		}
	}
}

func TestReadingOwnWritesCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	type wrapped struct{ cache.Cache }
	f := newFixture(t).build(cache.Options{}).start()
	f.stall(&corev1.ConfigMap{})
	newClient := func(enabled bool) client.Client {
		c, err := client.New(f.config, client.Options{Cache: &client.CacheOptions{Reader: &wrapped{f.cache}, EnableReadYourWritesConsistency: &enabled}})
		f.must(err)
		return c
	}
	f.must(newClient(false).Create(t.Context(), f.configMap("off", "1")))
	f.must(newClient(true).Create(t.Context(), f.configMap("skipped", "1"), client.DisableReadYourWritesConsistency))
	f.must(newClient(true).Create(t.Context(), f.configMap("on", "1")))
	f.wantListed("on=1", &corev1.ConfigMapList{})
}
