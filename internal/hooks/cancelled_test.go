package hooks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestOnlyTheEndOfItsContextIsNoFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	wrapped := fmt.Errorf("reading: %w", context.Canceled)
	if Cancelled(ctx, wrapped) {
		t.Error("the end of another context was taken for that of a live one")
	}
	cancel()
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"wrapped":             {wrapped, true},
		"only as text":        {errors.New(wrapped.Error()), true},
		"joined with a fault": {errors.Join(wrapped, fs.ErrPermission), false},
		"a time limit":        {context.DeadlineExceeded, false},
		"a nil pointer":       {(*fs.PathError)(nil), false},
	} {
		if got := Cancelled(ctx, c.err); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
