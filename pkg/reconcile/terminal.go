package reconcile

// TerminalError marks a failure that trying again won't mend. The controller logs
// and counts it, and the key waits for its next event.
//
// To test for one, use errors.Is(err, reconcile.TerminalError(nil)).
func TerminalError(wrapped error) error {
	return &terminal{cause: wrapped}
}

type terminal struct{ cause error }

func (t *terminal) Error() string {
	if t.cause == nil {
		return "nil terminal error"
	}
	return "terminal error: " + t.cause.Error()
}

func (t *terminal) Unwrap() error { return t.cause }

// Is makes all terminal errors match each other.
func (*terminal) Is(target error) bool {
	_, ok := target.(*terminal)
	return ok
}
