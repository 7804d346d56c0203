package client_test

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

func TestWritesAfterTheReconcileAreFencedAndNotRecorded(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	run := &hooks.Run{Fence: hooks.NewFence("ns/lease", time.Now().Add(time.Hour))}
	ctx := hooks.WithRun(t.Context(), run)
	create := func() error {
		return c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, GenerateName: "cm-"}})
	}
	must(t, create())
	equal(t, "writes of the reconcile", len(run.End()), 1)
	must(t, create())
	equal(t, "later writes", len(run.End()), 0)

	run.Fence.Close(errors.New("lost"))
	if _, fenced := errors.AsType[*client.FencedError](create()); !fenced {
		t.Error("a write passed the closed fence")
	}
}
