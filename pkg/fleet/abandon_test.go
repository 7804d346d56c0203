package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
)

func TestACredentialPluginThatHangsHoldsNoCaller(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Timeout: 3 * time.Second})
	config, hang := testenv.Config(t), filepath.Join(t.TempDir(), "hang")
	r.create(r.admin(config), r.configMap("db", ""))
	testenv.Must(t, os.WriteFile(hang, nil, 0o600))
	config.CertData, config.KeyData = nil, nil
	config.ExecProvider = pluginFor(r.token(), fmt.Sprintf("while [ -e %q ]; do sleep 0.1; done", hang))
	testenv.Must(t, r.Add("eu", config))
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	r.start()

	if err := r.APIReader().Get(fleet.WithClusterName(t.Context(), "eu"), r.key("db"), &corev1.ConfigMap{}); err == nil {
		t.Error("a read has worked without credentials")
	}
	r.awaitStatus("eu", "it can't be reached")
	testenv.Must(t, os.Remove(hang))
	r.awaitRuns("eu/db", 1)
}

// A credential plugin, or oauth2's transport, waits for its token whatever the request's context says.
func TestCredentialsThatHangFreeTheWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	config := testenv.Config(t)
	var expired atomic.Bool
	token := make(chan struct{})
	defer close(token)
	faultproxy.New(config).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if expired.Load() {
			<-token
		}
		return server.RoundTrip(req)
	})
	r.create(r.join("eks", config), r.configMap("db", ""))
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		expired.Store(true)
		return r.APIReader().Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
	})))
	r.start()
	r.awaitRuns("eks/db", 1)
	r.awaitStatus("eks", "it can't be reached")
}

func TestATransportThatHangsCostsOnlySoManyGoroutines(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	config, token := testenv.Config(t), make(chan struct{})
	var cancel atomic.Pointer[context.CancelFunc]
	faultproxy.New(config).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		(*cancel.Load())()
		<-token
		return server.RoundTrip(req)
	})
	testenv.Must(t, r.Add("eks", config))
	ask := func() error {
		ctx, end := context.WithCancel(t.Context())
		defer end()
		cancel.Store(&end)
		return r.askVersion(ctx, "eks")
	}
	for requests := 0; errors.Is(ask(), context.Canceled); requests++ {
		if requests > 100 {
			t.Fatal("requests go on piling up")
		}
	}
	if err := ask(); err == nil || !strings.Contains(err.Error(), "credential plugin") {
		t.Errorf("the refusal is %v", err)
	}
	close(token)
	testenv.Eventually(t, "requests to be let through", func() bool { return errors.Is(ask(), context.Canceled) })
}

func TestAPanicOfATransportReachesTheCaller(t *testing.T) {
	t.Parallel()
	r, config := newRig(t, fleet.Options{}), testenv.Config(t)
	faultproxy.New(config).Handle(func(*http.Request, http.RoundTripper) (*http.Response, error) { panic("a bug") })
	testenv.Must(t, r.Add("eu", config))
	defer func() {
		if got := recover(); got != "a bug" {
			t.Errorf("recovered %v", got)
		}
	}()
	_ = r.askVersion(t.Context(), "eu")
}

func (r *rig) askVersion(ctx context.Context, name string) error {
	c, err := r.Cluster(name)
	testenv.Must(r.t, err)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.GetConfig().Host+"/version", nil)
	testenv.Must(r.t, err)
	response, err := c.GetHTTPClient().Do(req)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
