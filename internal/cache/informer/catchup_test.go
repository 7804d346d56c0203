package informer_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

// lagging returns an informer that holds a=1, and whose watch is not told that another
// replica has made it 2.
func lagging(t *testing.T) *fixture {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.create("a", "1")
	f.start(streaming)
	f.tap.Hold()
	f.update("a", "2")
	return f
}

// takeOver catches up as a replica does before it opens the slots of one that has crashed.
func (f *fixture) takeOver() error {
	return f.view.Partitions()[0].Reach(f.Context(), 0, time.Now(), func(err error) { f.Log(err) })
}

func TestReadsGoOnWhileTheListOfATakeOverFails(t *testing.T) {
	f := lagging(t)
	var failed atomic.Int32
	f.tap.Handle(func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		failed.Add(1)
		return faultproxy.Refuse(req, apierrors.NewInternalError(errors.New("etcd is down")).ErrStatus)
	})
	done := make(chan error, 1)
	go func() { done <- f.takeOver() }()
	testenv.Eventually(t, "a second attempt to list", func() bool {
		if got := f.cached("a"); got != "1" {
			t.Fatalf("a read for the slots that are held gave %q", got)
		}
		if len(done) > 0 {
			t.Fatalf("the take-over ended without a list: %v", <-done)
		}
		return failed.Load() >= 2
	})

	f.tap.Handle(nil)
	f.must(<-done)
	if got := f.cached("a"); got != "2" {
		t.Errorf("after the take-over, a read gave %q", got)
	}
}

func TestReadsFailRatherThanGoStaleAfterATakeOverThatMayNotList(t *testing.T) {
	f := lagging(t)
	f.tap.Handle(refuse(apierrors.NewForbidden(schema.GroupResource{Resource: "configmaps"}, "", errors.New("revoked"))))
	if err := f.takeOver(); !apierrors.IsForbidden(err) {
		t.Errorf("the take-over gave %v", err)
	}
	if got := f.cached("a"); !strings.Contains(got, "revoked") {
		t.Errorf("a read gave %q", got)
	}

	f.tap.Handle(nil)
	if got := f.cached("a"); got != "2" {
		t.Errorf("with the permission back, a read gave %q", got)
	}
}
