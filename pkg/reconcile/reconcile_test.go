package reconcile_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/vane/vane/pkg/reconcile"
)

func TestTerminalErrorIsFoundThroughWrapping(t *testing.T) {
	err := fmt.Errorf("step: %w", reconcile.TerminalError(io.EOF))
	if !errors.Is(err, reconcile.TerminalError(nil)) || !errors.Is(err, io.EOF) || err.Error() != "step: terminal error: EOF" {
		t.Errorf("got %q", err)
	}
	if errors.Is(errors.New("plain"), reconcile.TerminalError(nil)) {
		t.Error("a plain error counts as terminal")
	}
}

func TestResultIsZeroOnlyIfItAsksForNothing(t *testing.T) {
	for result, want := range map[*reconcile.Result]bool{nil: true, {}: true, {RequeueAfter: 1}: false, {Priority: new(0)}: false} {
		if result.IsZero() != want {
			t.Errorf("IsZero of %+v is not %t", result, want)
		}
	}
}
