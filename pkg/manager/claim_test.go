package manager_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/manager"
)

func TestTheEventOfAClaimWhoseResponseWasLostDoesNotHurryTheNext(t *testing.T) {
	t.Parallel()
	const claims, period = 5, 500 * time.Millisecond
	sent := make(chan time.Time, claims)
	p := newPeer(t, testenv.Namespace(t), func(o *manager.Options) {
		o.RetryPeriod = new(period)
		faultproxy.New(o.LeaderElectionConfig).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			resp, err := server.RoundTrip(req)
			if err != nil || req.Method == http.MethodGet || len(sent) == claims {
				return resp, err
			}
			sent <- time.Now()
			return nil, errors.Join(errors.New("the response was lost"), resp.Body.Close())
		})
	})
	start(t, p.Manager)
	p.awaitNote("Successfully acquired lease")
	last := <-sent
	for range claims - 1 {
		next := <-sent
		if pause := next.Sub(last); pause < period {
			t.Errorf("a claim came %s after the last, with a RetryPeriod of %s", pause, period)
		}
		last = next
	}
}
