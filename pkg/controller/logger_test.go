package controller_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/log/zap"
	"github.com/vane/vane/pkg/reconcile"
)

// packed is a stored version that counts how often it is unpacked.
type packed struct {
	decoded
	unpacked *atomic.Int64
}

func (p packed) Cluster() string           { return "" }
func (p packed) Undecoded() change.Stored  { return p }
func (p packed) Labels() map[string]string { return nil }
func (p packed) StillUndecodable() bool    { return false }

func (p packed) ManagedFields() ([]metav1.ManagedFieldsEntry, bool) {
	p.unpacked.Add(1)
	return []metav1.ManagedFieldsEntry{{Manager: "someone", Time: &metav1.Time{Time: time.Unix(1, 0)}}}, false
}

// loggers returns a function that has a create reconciled, and gives that reconcile's logger.
func loggers(t testing.TB, root logr.Logger, unpacked *atomic.Int64) func() logr.Logger {
	taken := make(chan logr.Logger)
	q := runAlone(t, controller.Options{Logger: root}, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		taken <- log.FromContext(ctx, "step", 1)
		return reconcile.Result{}, nil
	}).(*link.Queue[reconcile.Request])
	q.Add(named("first")) // causes keep their objects once the workers have begun
	<-taken
	created := change.Event{New: packed{decoded{&testapi.Widget{ObjectMeta: metav1.ObjectMeta{Name: "w"}}}, unpacked}}
	return func() logr.Logger {
		q.Wake(named("w"), schedule.Cause{Change: created})
		return <-taken
	}
}

func TestCausesAreUnpackedOnlyForALineThatIsWritten(t *testing.T) {
	var book logbook
	var unpacked atomic.Int64
	next := loggers(t, book.logger(), &unpacked)
	logger := next()
	logger.V(1).Info("quiet")
	next() // so the first reconcile is over
	if n := unpacked.Load(); n != 0 {
		t.Errorf("%d objects were unpacked for no line", n)
	}

	logger.Info("loud")
	logger.Info("loud")
	lines := book.containing("loud")
	if n := unpacked.Load(); n != 1 || len(lines) != 2 || !strings.Contains(lines[1], `"causes"=["create of w by someone via source.Func"]`) {
		t.Errorf("%d objects were unpacked for %q", n, lines)
	}
}

func BenchmarkLogger(b *testing.B) {
	for name, level := range map[string]int{"no line": 2, "a line": 0} {
		b.Run(name, func(b *testing.B) {
			next := loggers(b, zap.New(zap.WriteTo(io.Discard), zap.UseDevMode(true)), new(atomic.Int64))
			b.ReportAllocs()
			for b.Loop() {
				next().V(level).Info("Reconciling")
			}
		})
	}
}
