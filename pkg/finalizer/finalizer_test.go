package finalizer_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/finalizer"
)

type cleanUp struct {
	result finalizer.Result
	err    error
	calls  int
}

func (c *cleanUp) Finalize(context.Context, client.Object) (finalizer.Result, error) {
	c.calls++
	return c.result, c.err
}

func TestKeysStayUntilTheirFinalizerSucceeds(t *testing.T) {
	errBusy := errors.New("busy")
	disk, dns := &cleanUp{result: finalizer.Result{StatusUpdated: true}, err: errBusy}, &cleanUp{}
	set := finalizer.NewFinalizers()
	if err := errors.Join(set.Register("disk", disk), set.Register("dns", dns)); err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{"foreign"}}}
	finalize := func(want finalizer.Result, wantErr error, wantKeys ...string) {
		t.Helper()
		got, err := set.Finalize(t.Context(), pod)
		if got != want || !errors.Is(err, wantErr) || !slices.Equal(pod.Finalizers, wantKeys) {
			t.Fatalf("got %+v, %v, %v; want %+v, %v, %v", got, err, pod.Finalizers, want, wantErr, wantKeys)
		}
	}

	finalize(finalizer.Result{Updated: true}, nil, "foreign", "disk", "dns")
	finalize(finalizer.Result{}, nil, "foreign", "disk", "dns")
	pod.DeletionTimestamp = new(metav1.Now())
	finalize(finalizer.Result{Updated: true, StatusUpdated: true}, errBusy, "foreign", "disk")
	finalize(finalizer.Result{StatusUpdated: true}, errBusy, "foreign", "disk")
	disk.err = nil
	finalize(finalizer.Result{Updated: true, StatusUpdated: true}, nil, "foreign")
	finalize(finalizer.Result{}, nil, "foreign")
	if disk.calls != 3 || dns.calls != 1 {
		t.Errorf("the finalizers ran %d and %d times, want 3 and 1", disk.calls, dns.calls)
	}
}

func TestKeyCannotBeRegisteredTwice(t *testing.T) {
	set := finalizer.NewFinalizers()
	if first, second := set.Register("a", &cleanUp{}), set.Register("a", &cleanUp{}); first != nil || second == nil {
		t.Errorf("got %v and %v, want only the second to fail", first, second)
	}
}
