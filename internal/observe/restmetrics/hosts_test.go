package restmetrics

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/client-go/rest"
	hooks "k8s.io/client-go/tools/metrics"
)

func TestSeriesOfAHostGoWithItsLastHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "requests"}, []string{"code", "method", "host"})
		lookups := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "lookups"}, []string{"host"})
		Results.vector.Store(results)
		ResolverLatency.vector.Store(lookups)
		Attach()
		request := func(port string) {
			hooks.ResolverLatency.Observe(context.Background(), "localhost", time.Second)
			hooks.RequestResult.Increment(context.Background(), "200", "GET", "localhost:"+port)
		}
		hold := func(port string) func() { return Hold(&rest.Config{Host: "https://localhost:" + port + "/prefix"}) }
		expect := func(when string, wantResults, wantLookups int) {
			t.Helper()
			if r, l := testutil.CollectAndCount(results), testutil.CollectAndCount(lookups); r != wantResults || l != wantLookups {
				t.Errorf("%s: %d series of results and %d of lookups, want %d and %d", when, r, l, wantResults, wantLookups)
			}
		}

		first, twin, neighbor := hold("1"), hold("1"), hold("2")
		request("1")
		request("2")
		first()
		first()
		expect("while another cluster has the host", 2, 1)
		twin()
		expect("while another port is in use", 1, 1)
		neighbor()
		request("2")
		expect("after a request that ended late", 0, 0)

		successor := hold("2")
		request("2")
		expect("once the host is back", 1, 1)
		successor()

		time.Sleep(lateRequests + time.Second)
		synctest.Wait()
		if kept := servers.holders.Len() + servers.left.Len() + names.holders.Len() + names.left.Len(); kept != 0 {
			t.Errorf("%d hosts are still remembered", kept)
		}
		request("2")
		expect("after a request of the program's own", 1, 1)
	})
}
