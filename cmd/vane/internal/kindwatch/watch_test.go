package kindwatch

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
)

func configMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func TestChangesOfACustomKindAreShownWithTheirFieldsAndManager(t *testing.T) {
	testenv.InstallCRD(t, testapi.CRD())
	ns, helm, operator := testenv.Namespace(t), as(t, "helm"), as(t, "operator")
	helm.create(&testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "earlier"}})
	events, _ := start(t, testenv.Config(t), Options{Kinds: []string{"widgets.test.vane.dev"}, Namespace: ns})

	helm.create(&testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: testenv.Namespace(t), Name: "elsewhere"}})
	w := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "w"}, Spec: testapi.WidgetSpec{Color: "red", Replicas: 1, Tags: []string{"a"}}}
	helm.create(w)
	as(t, "autoscaler").patch(w, `{"spec":{"replicas":0}}`)
	helm.patch(w, `{"spec":{"color":null,"tags":["a","b"]}}`)
	w.Status.Phase = "Ready"
	operator.must(operator.client.Status().Update(t.Context(), w))
	helm.delete(w)

	events.equals(t, ns, `
created Widget.test.vane.dev NS/w by helm
  + spec.color: "red"
  + spec.replicas: 1
  + spec.tags[]: "a"
updated Widget.test.vane.dev NS/w by autoscaler
  ~ spec.replicas: 1 → 0
updated Widget.test.vane.dev NS/w by helm
  - spec.color: "red"
  + spec.tags[]: "b"
updated Widget.test.vane.dev NS/w by operator
  + status.phase: "Ready"
deleted Widget.test.vane.dev NS/w
`)
}

func TestTheOwnerOfWhatRemainsIsNotBlamedForARemovalOrADelete(t *testing.T) {
	ns, stranger := testenv.Namespace(t), as(t, "stranger")
	cm := configMap(ns, "c")
	cm.Data, cm.Finalizers = map[string]string{"a": "1", "b": "2"}, []string{"x.dev/a", "x.dev/b"}
	as(t, "helm").create(cm)
	events, _ := start(t, testenv.Config(t), Options{Kinds: []string{"cm"}, Namespace: ns})

	stranger.patch(cm, `{"data":{"a":null}}`)
	stranger.delete(cm)
	stranger.patch(cm, `{"metadata":{"finalizers":["x.dev/a"]}}`)
	events.await(t, `- metadata.finalizers[]: "x.dev/b"`)
	if text := events.String(); strings.Contains(text, " by ") || strings.Count(text, "updated") != 3 || !strings.Contains(text, "+ metadata.deletionTimestamp") {
		t.Error(text)
	}
}

func TestJSONHasOneEventALine(t *testing.T) {
	ns, helm := testenv.Namespace(t), as(t, "helm")
	cm, long := configMap(ns, "c"), strings.Repeat("x", 2*maxValue)
	cm.Data = map[string]string{"a": "1", "b": "2"}
	helm.create(cm)
	events, _ := start(t, testenv.Config(t), Options{Kinds: []string{"cm"}, Namespace: ns, Format: JSON})
	helm.patch(cm, `{"data":{"a":"","b":null,"c":"`+long+`"},"immutable":false}`)
	helm.delete(configMap(ns, "c"))
	events.await(t, `"deleted"`)

	lines := strings.Split(strings.TrimSpace(events.String()), "\n")
	var got map[string]any
	if err := json.Unmarshal([]byte(lines[0]), &got); err != nil || len(lines) != 2 {
		t.Fatal(err, lines)
	}
	if _, err := time.Parse(time.RFC3339, got["time"].(string)); err != nil {
		t.Error(err)
	}
	want := map[string]any{
		"time": got["time"], "type": "updated", "apiVersion": "v1", "kind": "ConfigMap", "namespace": ns, "name": "c",
		"uid": string(cm.UID), "resourceVersion": cm.ResourceVersion, "manager": "helm",
		"fields": []any{
			map[string]any{"path": "data.a", "op": "changed", "old": "1", "new": ""},
			map[string]any{"path": "data.b", "op": "removed", "old": "2"},
			map[string]any{"path": "data.c", "op": "added", "new": long},
			map[string]any{"path": "immutable", "op": "added", "new": false},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoFormatShowsTheValuesOfASecret(t *testing.T) {
	ns, helm := testenv.Namespace(t), as(t, "helm")
	outputs := map[Format]*output{}
	for _, format := range []Format{Text, ColorText, JSON} {
		outputs[format], _ = start(t, testenv.Config(t), Options{Kinds: []string{"secrets"}, Namespace: ns, Format: format})
	}
	secret := &corev1.Secret{StringData: map[string]string{"password": "hunter2"}, ObjectMeta: metav1.ObjectMeta{
		Namespace: ns, Name: "s", Labels: map[string]string{"app": "shop"},
		Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData":{"password":"hunter2"}}`},
	}}
	helm.create(secret)
	helm.patch(secret, `{"stringData":{"password":"hunter3"},"metadata":{"annotations":{"copy":"hunter3"}}}`)
	helm.patch(secret, `{"data":null,"metadata":{"annotations":null}}`)
	helm.delete(secret)

	outputs[Text].equals(t, ns, `
created Secret NS/s by helm
  + data.password: (hidden)
  + metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]: (hidden)
  + metadata.labels.app: "shop"
  + type: "Opaque"
updated Secret NS/s by helm
  ~ data.password: (hidden)
  + metadata.annotations.copy: (hidden)
updated Secret NS/s
  - data.password: (hidden)
  - metadata.annotations.copy: (hidden)
  - metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]: (hidden)
deleted Secret NS/s
`)
	for _, events := range outputs {
		events.await(t, "deleted")
		if text := events.String(); strings.Contains(text, "hunter") || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("hunter"))) {
			t.Error(text)
		}
	}
}

func TestControlCharactersInNamesKeysAndValuesAreEscaped(t *testing.T) {
	testenv.InstallCRD(t, testapi.CRD())
	ns, helm := testenv.Namespace(t), as(t, "helm")
	events, _ := start(t, testenv.Config(t), Options{Kinds: []string{"roles", "widgets.test.vane.dev"}, Namespace: ns})
	helm.create(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "a\x1b[2J\nb"}})
	events.await(t, `/a\u001b[2J\nb`)
	helm.create(&testapi.Widget{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "w"},
		Spec:       testapi.WidgetSpec{Settings: map[string]string{"k\r": "é\a\x7f\u009b\u202e\n"}},
	})
	events.await(t, `  + spec.settings["k\r"]: "é\u0007\u007f\u009b\u202e\n"`+"\n")
}

func TestSelectorsAndNamesNarrowTheWatch(t *testing.T) {
	ns, helm := testenv.Namespace(t), as(t, "helm")
	watch := func(opts Options) *output {
		opts.Namespace = ns
		events, _ := start(t, testenv.Config(t), opts)
		return events
	}
	byLabel := watch(Options{Kinds: []string{"cm"}, Labels: "app=shop"})
	byName := watch(Options{Kinds: []string{"cm/b"}})
	byField := watch(Options{Kinds: []string{"cm/a", "cm/b"}, Fields: "metadata.name!=a"})

	a := configMap(ns, "a")
	a.Data = map[string]string{"k": "v"} // the server tracks no manager of an object that began empty
	helm.create(a)
	helm.patch(a, `{"metadata":{"labels":{"app":"shop"}}}`)
	helm.patch(a, `{"metadata":{"labels":{"app":"other"}}}`)
	helm.create(configMap(ns, "b"))
	byLabel.equals(t, ns, `
created ConfigMap NS/a by helm (or newly selected)
  + data.k: "v"
  + metadata.labels.app: "shop"
deleted ConfigMap NS/a (or no longer selected)
`)
	byName.equals(t, ns, "created ConfigMap NS/b\n")
	byField.equals(t, ns, "created ConfigMap NS/b (or newly selected)\n")
}

func TestABrokenWatchIsReportedOnceAndCatchesUp(t *testing.T) {
	ns, helm, config := testenv.Namespace(t), as(t, "helm"), testenv.Config(t)
	network := faultproxy.New(config)
	helm.create(configMap(ns, "gone"))
	events, notices := start(t, config, Options{Kinds: []string{"cm"}, Namespace: ns})

	network.Handle(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errors.New("no route") })
	requests := len(network.Requests())
	network.Cut()
	helm.delete(configMap(ns, "gone"))
	testenv.Eventually(t, "three attempts", func() bool { return len(network.Requests()) >= requests+3 })
	network.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Get("resourceVersion") != "" {
			network.Handle(nil)
			return faultproxy.Refuse(req, apierrors.NewResourceExpired("too old").ErrStatus)
		}
		return server.RoundTrip(req)
	})
	events.equals(t, ns, "deleted ConfigMap NS/gone (while the watch was broken)\n")
	if text := notices.String(); strings.Count(text, "configmaps: The watch failed, and will be tried again: no route\n") != 1 {
		t.Error(text)
	}
}

func TestAFirstListThatKeepsFailingEndsTheRun(t *testing.T) {
	config := testenv.Config(t)
	faultproxy.New(config).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/pods") {
			return faultproxy.Refuse(req, apierrors.NewServiceUnavailable("down\nfor good").ErrStatus)
		}
		return server.RoundTrip(req)
	})
	err := Run(t.Context(), config, Options{Kinds: []string{"cm,po"}, Events: io.Discard, Notices: io.Discard})
	if want := `cannot watch pods: down\nfor good`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAnOutputThatFailsEndsTheRun(t *testing.T) {
	closed, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err := errors.Join(err, closed.Close()); err != nil {
		t.Fatal(err)
	}
	ns, config, notices, ended := testenv.Namespace(t), testenv.Config(t), &output{}, make(chan error, 1)
	go func() {
		ended <- Run(t.Context(), config, Options{Kinds: []string{"cm"}, Namespace: ns, Events: closed, Notices: notices})
	}()
	notices.await(t, "Watching")
	as(t, "helm").create(configMap(ns, "c"))
	if err := <-ended; err == nil || !strings.HasPrefix(err.Error(), "printing a change: ") {
		t.Error(err)
	}
}
