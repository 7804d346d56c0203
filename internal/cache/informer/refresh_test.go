package informer

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/listwatch"
)

// silentServer counts requests, and answers none.
type silentServer struct{ requests atomic.Int32 }

func (s *silentServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests.Add(1)
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestAStrictReadGivesUpOnASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, p := unconnected()
		var silent silentServer
		server, err := listwatch.NewServer(&rest.Config{Host: "127.0.0.1"}, &http.Client{Transport: &silent})
		if err != nil {
			t.Fatal(err)
		}
		p.Endpoint.Server, p.Endpoint.Resource = server, corev1.SchemeGroupVersion.WithResource("configmaps")
		defer p.refresher.serve(t.Context())()
		listOne(t, p, "{}")

		key, start := types.NamespacedName{Name: "a"}, time.Now()
		v.FinishWrite(v.BeginWrite(key), &change.WriteResult{Outcome: change.Unknown, Key: key})
		err = v.Get(t.Context(), key, &corev1.ConfigMap{}, ReadOptions{Strict: true})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != keyTimeout || silent.requests.Load() != 1 {
			t.Errorf("after %s and %d requests, the read gave %v", time.Since(start), silent.requests.Load(), err)
		}
	})
}
