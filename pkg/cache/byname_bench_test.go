package cache_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// BenchmarkByName reads Secrets one after the other, while another kind keeps etcd busy. It
// reports what each name costs, and its memory beside that of the Secret's value.
func BenchmarkByName(b *testing.B) {
	for _, size := range []struct{ names, bytes int }{{500, 100}, {5000, 100}, {200, 100_000}} {
		b.Run(fmt.Sprintf("%d names of %d bytes", size.names, size.bytes), func(b *testing.B) {
			config, namespace := testenv.Config(b), testenv.Namespace(b)
			writer, err := client.New(config, client.Options{})
			testenv.Must(b, err)
			keys := make([]client.ObjectKey, size.names)
			var creates errgroup.Group
			creates.SetLimit(8)
			for i := range keys {
				keys[i] = client.ObjectKey{Namespace: namespace, Name: fmt.Sprint("secret-", i)}
				creates.Go(func() error {
					value := make([]byte, size.bytes)
					_, _ = rand.Read(value)
					return writer.Create(b.Context(), &corev1.Secret{
						ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: keys[i].Name}, Data: map[string][]byte{"value": value},
					})
				})
			}
			testenv.Must(b, creates.Wait())

			var busy sync.WaitGroup
			b.Cleanup(busy.Wait)
			busy.Go(func() {
				for backoff.Sleep(b.Context(), 20*time.Millisecond) {
					_ = writer.Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "busy-"}})
				}
			})
			for b.Loop() {
				readByName(b, config, keys, size.bytes)
			}
		})
	}
}

type countingTransport struct {
	http.RoundTripper
	requests *atomic.Int64
}

func (t countingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.HasSuffix(req.URL.Path, "/secrets") {
		t.requests.Add(1)
	}
	return t.RoundTripper.RoundTrip(req)
}

func memoryInUse() (heap, stacks float64) {
	var stats runtime.MemStats
	for range 4 { // pools empty in two rounds, and a stack shrinks by half in each
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc), float64(stats.StackInuse)
}

func readByName(b *testing.B, config *rest.Config, keys []client.ObjectKey, valueSize int) {
	var requests atomic.Int64
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{next, &requests} })
	c, err := cache.New(config, byName(&corev1.Secret{}, cache.ByObject{}))
	testenv.Must(b, err)
	ctx, stop := context.WithCancel(b.Context())
	var running errgroup.Group
	running.Go(func() error { return c.Start(ctx) })
	c.WaitForCacheSync(ctx)

	heapBefore, stacksBefore := memoryInUse()
	goroutines, began := runtime.NumGoroutine(), time.Now()
	for _, key := range keys {
		testenv.Must(b, c.Get(ctx, key, &corev1.Secret{}))
	}
	took := time.Since(began)
	heap, stacks := memoryInUse()
	for unit, total := range map[string]float64{
		"heap-B/name":     heap - heapBefore - float64(valueSize*len(keys)),
		"stack-B/name":    stacks - stacksBefore,
		"goroutines/name": float64(runtime.NumGoroutine() - goroutines),
		"requests/name":   float64(requests.Load()),
		"ms/name":         float64(took.Milliseconds()),
	} {
		b.ReportMetric(total/float64(len(keys)), unit)
	}
	stop()
	testenv.Must(b, running.Wait())
}
