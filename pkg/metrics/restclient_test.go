package metrics_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	hooks "k8s.io/client-go/tools/metrics"

	"github.com/vane/vane/pkg/metrics"
)

var hookAfterImport = fmt.Sprintf("%T", hooks.RequestResult)

func TestImportingTakesNoClientGoHook(t *testing.T) {
	if !strings.Contains(hookAfterImport, "noop") {
		t.Errorf("the hook held a %s", hookAfterImport)
	}
}

func TestOptionalMetricsKeepTheirNamesAndLabels(t *testing.T) {
	metrics.RegisterRESTClientMetricsWithOptions(metrics.RESTClientMetricsOptions{DurationBuckets: []float64{1, 2}}, metrics.MetricRequestLatency)
	metrics.RegisterRESTClientMetrics(metrics.MetricRequestLatency, metrics.MetricDNSResolutionLatency, metrics.MetricRequestSize,
		metrics.MetricResponseSize, metrics.MetricRateLimiterLatency, metrics.MetricRequestRetry)

	ctx, target := t.Context(), url.URL{Host: "api", Path: "/pods/one"}
	hooks.RequestLatency.Observe(ctx, "GET", target, time.Second)
	hooks.RateLimiterLatency.Observe(ctx, "PUT", target, time.Second)
	hooks.ResolverLatency.Observe(ctx, "api", time.Second)
	hooks.RequestSize.Observe(ctx, "POST", "api", 1)
	hooks.ResponseSize.Observe(ctx, "PATCH", "api", 1)
	hooks.RequestRetry.IncrementRetry(ctx, "429", "GET", "api")

	families, err := metrics.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range families {
		line := f.GetName()
		for _, l := range f.Metric[0].Label {
			line += " " + l.GetName() + "=" + l.GetValue()
		}
		got = append(got, fmt.Sprintf("%s, %d buckets", line, len(f.Metric[0].GetHistogram().GetBucket())))
	}
	want := []string{
		"rest_client_dns_resolution_duration_seconds host=api, 12 buckets",
		"rest_client_rate_limiter_duration_seconds host=api verb=PUT, 12 buckets",
		"rest_client_request_duration_seconds host=api verb=GET, 2 buckets",
		"rest_client_request_retries_total code=429 host=api verb=GET, 0 buckets",
		"rest_client_request_size_bytes host=api verb=POST, 11 buckets",
		"rest_client_response_size_bytes host=api verb=PATCH, 11 buckets",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBucketsOutOfOrderAreRefusedAtOnce(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "must rise") {
			t.Errorf("recovered %s", got)
		}
	}()
	metrics.RegisterRESTClientMetricsWithOptions(metrics.RESTClientMetricsOptions{DurationBuckets: []float64{2, 1}}, metrics.MetricRequestLatency)
}
