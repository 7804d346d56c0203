package controller

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/redact"
)

const tracerName = "github.com/vane/vane/pkg/controller"

// A reconcile belongs to no request, whatever span the manager was started under.
var asRoot = []trace.SpanStartOption{trace.WithNewRoot()}

func (c *controller[request]) startSpan(ctx context.Context) (context.Context, trace.Span) {
	return c.tracer.Start(ctx, c.spanName, asRoot...)
}

// endSpan describes a reconcile in its span, which is recording.
func (c *controller[request]) endSpan(span trace.Span, r schedule.Report) {
	span.SetAttributes(
		attribute.String("vane.controller", c.name),
		attribute.String("vane.namespace", r.Key.Namespace),
		attribute.String("vane.name", r.Key.Name),
		attribute.String("vane.reconcile_id", string(r.ID)),
		attribute.StringSlice("vane.causes", inWords(r.Key.Cluster, r.Causes, len(r.Causes)).strings()),
		attribute.Float64("vane.wait_seconds", r.Wait.Seconds()),
	)
	if r.Key.Cluster != "" {
		span.SetAttributes(attribute.String("vane.cluster", r.Key.Cluster))
	}
	if r.RequeueAfter > 0 {
		span.SetAttributes(attribute.Float64("vane.requeue_after_seconds", r.RequeueAfter.Seconds()))
	}
	if r.Cancelled {
		span.SetAttributes(attribute.Bool("vane.cancelled", true))
	}
	if r.Err != nil {
		// This is RecordError's event, without the values that the error may quote.
		text := redact.Error(r.Err)
		span.AddEvent("exception", trace.WithAttributes(
			attribute.String("exception.type", fmt.Sprintf("%T", r.Err)), attribute.String("exception.message", text)))
		span.SetStatus(codes.Error, text)
	}
	span.End()
}
