package hooks

import (
	"context"
	"errors"
	"slices"
	"strings"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/vane/vane/internal/nilable"
)

// Cancelled reports whether err, from work that was given ctx, says only that ctx has ended.
// That is no failure, whoever ended it. A lost lease is one, and so is the end of a context
// within ctx, such as that of a ReconciliationTimeout.
func Cancelled(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() != nil && FenceFrom(ctx).Check() == nil && onlyEndOf(ctx, err)
}

// onlyEndOf reports whether the end of ctx is at the root of err, and of each error that it joins.
func onlyEndOf(ctx context.Context, err error) bool {
	if nilable.IsNil(err) { // a nil pointer, whose methods may panic
		return false
	}
	if errors.Is(context.Cause(ctx), err) {
		return true
	}
	causes := causesOf(err)
	if len(causes) == 0 {
		// Only the words are left of an error that was wrapped with %v, or has come through gRPC.
		return errors.Is(err, ctx.Err()) || strings.HasSuffix(err.Error(), ctx.Err().Error())
	}
	return !slices.ContainsFunc(causes, func(cause error) bool { return !onlyEndOf(ctx, cause) })
}

// causesOf returns the errors that err wraps. Of two that it shows as "a: b", only b is a cause.
func causesOf(err error) []error {
	var causes []error
	switch err := err.(type) { //nolint:errorlint // The caller walks the chain.
	case interface{ Unwrap() error }:
		causes = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	case utilerrors.Aggregate:
		causes = err.Errors()
	}
	if slices.Contains(causes, nil) {
		return nil
	}
	if len(causes) == 2 && strings.HasSuffix(err.Error(), causes[0].Error()+": "+causes[1].Error()) {
		return causes[1:]
	}
	return causes
}
