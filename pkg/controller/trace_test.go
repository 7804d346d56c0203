package controller_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/reconcile"
)

func TestSpansHoldNoValuesOfARejectedSecret(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())

	o := newOperator(t)
	const password = "correct horse battery"
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	secret := &corev1.Secret{ObjectMeta: o.meta("db"), StringData: map[string]string{"password": password}}
	check(t, o.outsider.Create(t.Context(), secret))
	o.run(o.widgets(controller.Options{}), func(ctx context.Context, _ *testapi.Widget) (reconcile.Result, error) {
		err := o.Patch(ctx, secret, client.RawPatch(types.MergePatchType, []byte(`{"immutable":"yes"}`)))
		if !strings.Contains(fmt.Sprint(err), encoded) {
			t.Errorf("the server's refusal doesn't quote the Secret, so this test shows nothing: %v", err)
		}
		return reconcile.Result{}, reconcile.TerminalError(fmt.Errorf("rotating %q: %w", password, err))
	})

	ended := map[string]sdktrace.ReadOnlySpan{}
	testenv.Eventually(t, "the reconcile's span", func() bool {
		for _, s := range spans.Ended() {
			ended[s.Name()] = s
		}
		return ended["reconcile "+o.name] != nil
	})
	for _, s := range []sdktrace.ReadOnlySpan{ended["patch Secret"], ended["reconcile "+o.name]} {
		exported := fmt.Sprint(s.Status(), s.Attributes(), s.Events())
		if strings.Contains(exported, password) || strings.Contains(exported, encoded) {
			t.Errorf("the span %q has the password: %s", s.Name(), exported)
		}
		if !strings.Contains(s.Status().Description, "Invalid") {
			t.Errorf("the span %q doesn't give the reason: %v", s.Name(), s.Status())
		}
	}
	if events := ended["reconcile "+o.name].Events(); len(events) != 1 || events[0].Name != "exception" || !strings.Contains(fmt.Sprint(events), "rotating") {
		t.Errorf("the reconcile's events are %v", events)
	}
}
