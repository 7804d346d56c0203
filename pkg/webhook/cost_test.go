package webhook_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/internal/testing/testenv"
	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/webhook/admission"
	"github.com/vane/vane/pkg/webhook/authentication"
	"github.com/vane/vane/pkg/webhook/conversion"
)

const costGroup = "example.com"

func repeated(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// shapes make JSON whose length is proportional to n, and in which each "v" is to be
// turned from false to true. The size is the n at which it is large.
var shapes = []struct {
	name string
	size int
	make func(n int) string
}{
	{"deep objects", 9000, func(n int) string { return strings.Repeat(`{"a":`, n) + `{"v":false}` + strings.Repeat("}", n) }},
	{"deep lists", 9000, func(n int) string { return strings.Repeat("[0,", n) + `{"v":false}` + strings.Repeat("]", n) }},
	{"a change at every depth", 9000, func(n int) string { return strings.Repeat(`{"v":false,"w":`, n) + "0" + strings.Repeat("}", n) }},
	{"a wide list", 250_000, func(n int) string { return repeated(`{"v":false}`, n) }},
	{"many small values", 1_500_000, func(n int) string { return `{"a":` + repeated("0", n) + `,"v":false}` }},
	{"many keys", 250_000, func(n int) string {
		var keys strings.Builder
		for i := range n {
			fmt.Fprintf(&keys, `"%07d":0,`, i)
		}
		return "{" + keys.String() + `"v":false}`
	}},
	{"a long key over many changes", 100_000, func(n int) string {
		return `{"` + strings.Repeat("k", 10*n) + `":` + repeated(`{"v":false}`, n) + "}"
	}},
}

// switchOn is a defaulter that sets every "v".
type switchOn struct{}

func (switchOn) Default(_ context.Context, u *unstructured.Unstructured) error {
	var visit func(any)
	visit = func(node any) {
		switch node := node.(type) {
		case map[string]any:
			if _, has := node["v"]; has {
				node["v"] = true
			}
			for _, field := range node {
				visit(field)
			}
		case []any:
			for _, item := range node {
				visit(item)
			}
		}
	}
	visit(u.Object)
	return nil
}

var switchOnRaw = admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
	return admission.PatchResponseFromRaw(req.Object.Raw, bytes.ReplaceAll(req.Object.Raw, []byte(`"v":false`), []byte(`"v":true`)))
})

func gizmoWith(payload string) string {
	return `{"apiVersion":"` + costGroup + `/v1","kind":"Gizmo","metadata":{"name":"g"},"payload":` + payload + "}"
}

func admitting(payload string) string {
	return `{"request":{"operation":"CREATE","object":` + gizmoWith(payload) + "}}"
}

func converting(objects string) string {
	return `{"request":{"desiredAPIVersion":"` + costGroup + `/v2","objects":` + objects + "}}"
}

// endpoint is a webhook, a way to hand it a payload, and what its answer holds if all went well.
type endpoint struct {
	name    string
	handler http.Handler
	review  func(payload string) string
	success string
}

func endpoints() []endpoint {
	scheme := gizmo.Scheme(costGroup)
	const patched = `"patchType"`
	return []endpoint{
		{"defaulter", admission.WithDefaulter(scheme, switchOn{}), admitting, patched},
		{"typed defaulter", admission.WithDefaulter(scheme, gizmoHooks{}), admitting, patched},
		{"pruning defaulter", admission.WithDefaulter(scheme, switchOn{}, admission.DefaulterRemoveUnknownOrOmitableFields), admitting, patched},
		{"validator", admission.WithValidator(scheme, gizmoHooks{}), admitting, `"allowed":true`},
		{"raw patch", &admission.Webhook{Handler: switchOnRaw}, admitting, patched},
		{"joined patches", &admission.Webhook{Handler: admission.MultiMutatingHandler(switchOnRaw)}, admitting, patched},
		{"conversion", conversion.NewWebhookHandler(scheme, nil), func(payload string) string { return converting("[" + gizmoWith(payload) + "]") }, "Success"},
	}
}

// call returns the answer to body, and how many bytes it took to make.
func call(handler http.Handler, body string) (answer string, allocated uint64) {
	req, recorder := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/json")
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	handler.ServeHTTP(recorder, req)
	goruntime.ReadMemStats(&after)
	return recorder.Body.String(), after.TotalAlloc - before.TotalAlloc
}

// Tests that count allocations don't run in parallel with others.
func TestMemoryGrowsNoFasterThanTheReview(t *testing.T) {
	for _, e := range endpoints() {
		for _, shape := range shapes {
			perByte := func(n int) float64 {
				body := e.review(shape.make(n))
				answer, allocated := call(e.handler, body)
				if !strings.Contains(answer, e.success) {
					t.Fatalf("%s, %s: %.200s", e.name, shape.name, answer)
				}
				return float64(allocated) / float64(len(body))
			}
			if small, large := perByte(500), perByte(4000); large > 2*small {
				t.Errorf("%s, %s: %.0f bytes for each of a small review's, and %.0f for each of a large one's", e.name, shape.name, small, large)
			}
		}
	}
}

func TestWhatNoAPIServerSendsIsRefusedCheaply(t *testing.T) {
	const size = 20 << 20
	expect := func(name string, handler http.Handler, body, want string) {
		answer, allocated := call(handler, body)
		if !strings.Contains(answer, want) || allocated > 6*size {
			t.Errorf("%s: after allocating %d MiB: %.200s", name, allocated>>20, answer)
		}
	}
	zeros := repeated("0", size/2)
	for _, e := range endpoints() {
		expect(e.name, e.handler, e.review(zeros), "larger than the limit")
	}
	defaulter, converter := admission.WithDefaulter(gizmo.Scheme(costGroup), gizmoHooks{}), conversion.NewWebhookHandler(gizmo.Scheme(costGroup), nil)
	expect("escapes beside values", defaulter, admitting(`["`+strings.Repeat(`\n`, size/4)+`",`+repeated("0", size/4)+"]"), "larger than the limit")
	expect("a list for an object", defaulter, `{"request":{"operation":"CREATE","object":`+repeated("0", size/8)+"}}", "not a JSON object")
	expect("too deep", defaulter, admitting(shapes[0].make(100_000)), "exceeded max depth")
	expect("many empty objects", converter, converting(repeated("{}", size/3)), "Failure")
	expect("lists for objects", converter, converting("["+repeated("0", size/8)+"]"), "not a JSON object")
	expect("a response for a request", converter, `{"response":{"convertedObjects":`+zeros+"}}", "no request")
	expect("a token's owners", &authentication.Webhook{}, `{"metadata":{"ownerReferences":`+repeated("{}", 2<<20)+"}}", "larger than the limit")
}

// The shapes are smaller here, since the server's own work on a patch grows with the square of the depth.
func TestTheAPIServerAppliesThePatchOfEveryShape(t *testing.T) {
	t.Parallel()
	c := newGizmoClient(t)
	testenv.InstallCRD(t, gizmo.CRD(c.group, nil))
	options, ca := optionsWithFiles(t)
	server, _ := serve(t, options)
	server.Register("/default", admission.WithDefaulter(gizmo.Scheme(c.group), switchOn{}))
	installMutating(t, c.namespace, c.hook(admissionregistrationv1.WebhookClientConfig{URL: new(urlOf(options.Port, "/default")), CABundle: ca.CertPEM}))
	testenv.Eventually(t, "the webhook to be called", func() bool {
		got, err := c.create(t, "v1", "probe", `"v":false`, dryRun)
		return err == nil && got.Object["v"] == true
	})
	for _, shape := range shapes {
		payload := shape.make(1500)
		got, err := c.create(t, "v1", "g", `"payload":`+payload, dryRun)
		must(t, err)
		if stored, _ := json.Marshal(got.Object["payload"]); string(stored) != strings.ReplaceAll(payload, "false", "true") {
			t.Errorf("%s: the server made %.200s", shape.name, stored)
		}
	}
}

// BenchmarkReview answers reviews of the largest objects that a user can send, and of one far larger.
func BenchmarkReview(b *testing.B) {
	for _, e := range endpoints() {
		measure := func(name string, payload func() string) {
			b.Run(e.name+"/"+name, func(b *testing.B) {
				body := e.review(payload())
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				for b.Loop() {
					call(e.handler, body)
				}
			})
		}
		for _, shape := range shapes {
			measure(shape.name, func() string { return shape.make(shape.size) })
		}
		measure("20 MB", func() string { return repeated(`{"v":false}`, 20_000_000/12) })
	}
}
