package children_test

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
)

func TestPruneDeletesWhatWasNotNamedAndNothingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, elsewhere := t.Context(), testenv.Namespace(t)
	far := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: elsewhere, Name: "far"}}
	role, once, old := &rbacv1.ClusterRole{ObjectMeta: w.meta(w.namespace)}, &corev1.Secret{ObjectMeta: w.meta("same")}, w.configMap("old")
	w.must(w.set().Apply(ctx, w.configMap("same"), old, far, role))
	w.must(w.set().CreateOnce(ctx, once))
	mirror := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: elsewhere, Name: "same", Labels: once.Labels, Annotations: once.Annotations}}
	w.must(w.other.Create(ctx, mirror))
	w.restart()

	absent := w.fromYAML(`{apiVersion: absent.vane.dev/v1, kind: Monitor}`)
	set, same := children.For(w.mgr.GetClient(), w.owner, append(kinds(), absent)...), w.configMap("same")
	w.must(set.Apply(ctx, same))
	w.must(set.Prune(ctx))
	for obj, want := range map[client.Object]bool{same: true, mirror: true, old: false, far: false, role: false, once: false} {
		if w.exists(obj) != want {
			t.Errorf("that %T %s exists should be %t", obj, client.ObjectKeyFromObject(obj), want)
		}
	}
	before := len(w.requests())
	if w.must(set.Prune(ctx)); len(w.requests()) > before {
		t.Errorf("at rest, it has sent %v", w.requests()[before:])
	}
}

func TestPruneDeletesNothingAfterAFailure(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.configMap("old")
	w.must(w.apply(old))
	for _, bad := range []client.Object{w.configMap("Not a name"), &corev1.Pod{}} {
		set := w.set()
		wantError(t, set.Apply(t.Context(), bad), "applying")
		w.must(set.Apply(t.Context(), w.configMap("good")))
		wantError(t, set.Prune(t.Context()), "nothing is deleted")
	}

	w.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/secrets") {
			return faultproxy.Refuse(req, metav1.Status{Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest})
		}
		return server.RoundTrip(req)
	})
	wantError(t, w.set().Prune(t.Context()), "nothing is deleted", "list of Secret")
	if !w.exists(old) {
		t.Error("it has deleted a child")
	}
}

func TestTwoProgramsWithOneControllerNameKeepApart(t *testing.T) { // alone, since it changes the program
	w := newWorld(t)
	theirs, moved := w.configMap("theirs"), w.configMap("moved")
	children.AsProgram("example.com/other", func() { w.must(w.apply(theirs, moved)) })
	// A module may get another path, and still names its children.
	w.must(w.apply(moved))
	w.rests(moved)
	if w.must(w.set().Prune(t.Context())); !w.exists(theirs) || w.exists(moved) {
		t.Errorf("it has sent %v", w.requests())
	}
}

func TestPruneDoesNotAskForAnAbsentKindEachTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const runs = 100
	absent := w.fromYAML(`{apiVersion: absent.vane.dev/v1, kind: Monitor}`)
	for range runs {
		w.must(children.For(w.mgr.GetClient(), w.owner, absent).Prune(t.Context()))
	}
	if n := len(w.tap.Requests()); n > runs/4 {
		t.Errorf("%d runs have made %d requests", runs, n)
	}
}
