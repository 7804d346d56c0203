package testenv

import (
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
)

// OldEtcd reports whether the server's etcd can't report the progress of a watch, as
// some in KUBEBUILDER_ASSETS can't. The server then fails every streaming list, so that
// an informer goes on with a paged list and a watch.
func OldEtcd(t testing.TB) bool {
	t.Helper()
	w, err := corev1client.NewForConfigOrDie(Config(t)).Namespaces().Watch(t.Context(), metav1.ListOptions{
		FieldSelector:     "metadata.name=default",
		SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
	})
	if err == nil {
		defer w.Stop()
		if first := <-w.ResultChan(); first.Type == watch.Error {
			err = apierrors.FromObject(first.Object)
		}
	}
	if err != nil && !apierrors.IsInternalError(err) {
		t.Fatal(err)
	}
	return err != nil
}

// WatchStart returns the options for a watch of objects that are yet to be created. They
// are empty unless etcd is old: a watch of a quiet kind from no version then times out.
func WatchStart(t testing.TB) *metav1.ListOptions {
	t.Helper()
	if OldEtcd(t) {
		return &metav1.ListOptions{ResourceVersion: "0"}
	}
	return &metav1.ListOptions{}
}

// CountReads counts the GET requests in from that match accepts: watches, or the others.
// A streaming list is one watch, also where a page and a second watch stand in for it. A
// look at the server's version is no read.
func CountReads(t testing.TB, from *faultproxy.Tap, watches bool, match func(faultproxy.Request) bool) (n int) {
	t.Helper()
	failsStreams, standIns := OldEtcd(t), 0
	for _, r := range from.Requests() {
		if r.Method != http.MethodGet || r.Query.Get("limit") == "1" || !match(r) {
			continue
		}
		streams := r.Query.Has("sendInitialEvents")
		if streams && failsStreams {
			standIns++
		}
		switch {
		case r.Query.Has("watch") != watches:
		case !streams && standIns > 0:
			standIns--
		default:
			n++
		}
	}
	return n
}
