package hooks

import "context"

// Until returns a child of parent that also ends when other does, with other's cause.
func Until(parent, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	end := func() { cancel(context.Cause(other)) }
	if other.Err() != nil {
		end() // before anyone can use ctx
	}
	unlink := context.AfterFunc(other, end)
	return ctx, func() {
		unlink()
		cancel(nil)
	}
}
