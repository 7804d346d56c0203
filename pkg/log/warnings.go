package log

import (
	"context"
	"sync"
)

// persistentWarning is the code of the Warning headers that Kubernetes sends.
const persistentWarning = 299

// KubeAPIWarningLoggerOptions configure a [KubeAPIWarningLogger].
type KubeAPIWarningLoggerOptions struct {
	// Deduplicate logs each text once, and so remembers every text for good.
	Deduplicate bool
}

// KubeAPIWarningLogger is a rest.WarningHandlerWithContext that writes the API
// server's warnings to the logger in the request's context.
type KubeAPIWarningLogger struct {
	options KubeAPIWarningLoggerOptions
	seen    sync.Map // of message texts
}

// NewKubeAPIWarningLogger returns a handler for rest.Config.WarningHandlerWithContext.
func NewKubeAPIWarningLogger(opts KubeAPIWarningLoggerOptions) *KubeAPIWarningLogger {
	return &KubeAPIWarningLogger{options: opts}
}

// HandleWarningHeaderWithContext logs message if code is 299.
func (l *KubeAPIWarningLogger) HandleWarningHeaderWithContext(ctx context.Context, code int, _ string, message string) {
	if code != persistentWarning || message == "" {
		return
	}
	if l.options.Deduplicate {
		if _, repeated := l.seen.LoadOrStore(message, struct{}{}); repeated {
			return
		}
	}
	FromContext(ctx).Info(message)
}
