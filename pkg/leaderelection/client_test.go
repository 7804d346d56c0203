package leaderelection_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/leaderelection"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAWatchOutlivesTheLimitOnOtherRequests(t *testing.T) {
	namespace, config := testenv.Namespace(t), testenv.Config(t)
	leader := coordinationclient.NewForConfigOrDie(config).Leases(namespace)
	faultproxy.New(config).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) {
			return server.RoundTrip(req)
		}
		<-req.Context().Done()
		return nil, req.Context().Err()
	})
	lock, err := leaderelection.NewResourceLock(config, nil, leaderelection.Options{
		LeaderElection: true, LeaderElectionNamespace: namespace, LeaderElectionID: "demo", RenewDeadline: 2 * time.Second,
	})
	if err != nil {
		t.Fatal(err)
	}
	w, err := lock.(*resourcelock.LeaseLock).Client.Leases(namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Stop()

	if _, _, err := lock.Get(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a read that stalls gave %v", err)
	}
	if _, err := leader.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	if event := <-w.ResultChan(); event.Type != watch.Added {
		t.Errorf("the watch brought %+v", event)
	}
}
