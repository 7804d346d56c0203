package change

import (
	"reflect"
	"runtime"
	"strings"
)

// Route runs the predicates and the handler that turn an event into keys.
func Route(work func()) { work() }

var routeName = runtime.FuncForPC(reflect.ValueOf(Route).Pointer()).Name()

// Routing reports whether its caller runs within Route. A List must not fail there for
// one object or namespace: a map function can't return the error, so the event would
// reach none of the others.
func Routing() bool { return CalledFrom(routeName) }

// CalledFrom reports whether a function whose full name has that prefix is on the stack.
// A context can't tell that, since predicates get none. It is for error paths only.
func CalledFrom(prefix string) bool {
	callers := make([]uintptr, 512)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		if found := strings.HasPrefix(frame.Function, prefix); found || !more {
			return found
		}
	}
}
