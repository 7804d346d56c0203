package manager_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/manager"
)

func TestAFleetsClusterThatHangsDoesNotHoldUpASlowStart(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.Namespace(t), func(o *manager.Options) { o.Controller.CacheSyncTimeout = time.Second })
	inform(t, p.GetCache(), &corev1.ConfigMap{})
	slow, answer := context.WithCancel(t.Context())
	defer answer()
	p.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		<-slow.Done()
		return server.RoundTrip(req)
	})
	f, err := fleet.New(p.Manager, fleet.Options{Timeout: time.Hour})
	must(t, err)
	stalled, asked := stallingSecrets(t)
	must(t, f.Add("stalled", stalled))
	member, err := f.Cluster("stalled")
	must(t, err)

	p.running = start(t, p.Manager)
	_, err = member.GetCache().GetInformer(t.Context(), &corev1.Secret{}, cache.BlockUntilSynced(false))
	must(t, err)
	await(t, "the member's list", asked)
	p.awaitNote("A cache has not synced")
	answer()
	await(t, "the start", p.Elected())
}
