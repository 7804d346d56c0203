package client

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/observe/redact"
)

const tracerName = "github.com/vane/vane/pkg/client"

// doTraced performs a request, as a child of ctx's span if that is recording.
func doTraced(ctx context.Context, verb string, r resource, req *rest.Request) rest.Result {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return req.Do(ctx)
	}
	ctx, span := parent.TracerProvider().Tracer(tracerName).Start(ctx, verb+" "+r.kind.Kind,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("url.path", req.URL().Path)))
	defer span.End()
	var code int
	result := req.Do(ctx).StatusCode(&code)
	if code != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", code))
	}
	if err := result.Error(); err != nil {
		span.SetStatus(codes.Error, redact.Error(err))
	}
	return result
}
