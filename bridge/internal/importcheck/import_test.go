// Package importcheck_test is a test binary that links the bridge and no manager.
package importcheck_test

import (
	"flag"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/tools/metrics"

	_ "github.com/vane/vane/bridge"
)

func TestImportRegistersNoFlag(t *testing.T) {
	flag.VisitAll(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			t.Errorf("the flag --%s is registered", f.Name)
		}
	})
}

// controller-runtime's client sets hooks of its own, which must stay in place.
func TestImportSetsNoMetricHook(t *testing.T) {
	for _, hook := range []any{
		metrics.RequestResult, metrics.RequestRetry, metrics.RequestLatency, metrics.RateLimiterLatency,
		metrics.ResolverLatency, metrics.RequestSize, metrics.ResponseSize,
	} {
		owner := reflect.Indirect(reflect.ValueOf(hook)).Type().PkgPath()
		if !strings.HasPrefix(owner, "k8s.io/client-go/") && !strings.HasPrefix(owner, "sigs.k8s.io/controller-runtime/") {
			t.Errorf("%s has set a hook, of type %T", owner, hook)
		}
	}
}
