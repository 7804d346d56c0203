// Package kindwatch prints the changes of any kinds as they happen. It is `vane watch`.
package kindwatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/pkg/cache"
)

// startAttempts is how often a kind's first list may fail for a cause that could pass.
const startAttempts = 3

// Options say what to watch, and how to print it.
type Options struct {
	// Kinds are named as for kubectl get: "deploy", "po,svc", "deploy/web", "all".
	Kinds []string
	// Namespace is empty for all. Cluster-scoped kinds ignore it.
	Namespace string
	// Labels and Fields are selectors, and may be empty.
	Labels, Fields string

	Format Format
	// Events gets the changes, and Notices the news about the watch itself.
	Events, Notices io.Writer
}

// Run prints changes until ctx ends, and then returns nil. It fails if a watch can't
// start. One that breaks later is reported and tried again. An error's text is one line,
// and safe to print.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	err := run(ctx, config, opts)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The user has asked to stop.
	}
	return errors.New(Printable(err.Error()))
}

// session is what the watches of one Run share.
type session struct {
	Options
	labels labels.Selector
	fields fields.Selector
	stop   context.CancelCauseFunc

	printing sync.Mutex
}

func run(ctx context.Context, config *rest.Config, opts Options) (err error) {
	s := &session{Options: opts}
	if s.labels, err = labels.Parse(opts.Labels); err != nil {
		return fmt.Errorf("bad label selector %q: %w", opts.Labels, err)
	}
	if s.fields, err = fields.ParseSelector(opts.Fields); err != nil {
		return fmt.Errorf("bad field selector %q: %w", opts.Fields, err)
	}
	requests, err := parseKinds(opts.Kinds)
	if err != nil {
		return err
	}
	server, err := discover(ctx, config, s.notice)
	if err != nil {
		return err
	}
	targets, err := server.resolve(ctx, requests)
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	var watches []*watch
	for _, t := range targets {
		w := &watch{session: s, target: t}
		if err := w.start(ctx, server, &running); err != nil {
			return fmt.Errorf("cannot watch %s: %w", t, err)
		}
		watches = append(watches, w)
	}
	for _, w := range watches {
		select {
		case <-w.informer.HasSyncedChecker().Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	s.notice(s.banner(targets))
	<-ctx.Done()
	return context.Cause(ctx)
}

func (s *session) banner(targets []target) string {
	var names []string
	where := ""
	for _, t := range targets {
		names = append(names, t.String())
		if t.namespaced() {
			if where = " in all namespaces"; s.Namespace != "" {
				where = " in namespace " + s.Namespace
			}
		}
	}
	return "Watching " + strings.Join(names, ", ") + where
}

func (s *session) notice(text string) {
	s.printing.Lock()
	defer s.printing.Unlock()
	fmt.Fprintln(s.Notices, Printable(text))
}

func (s *session) print(e *event) {
	text, err := s.Format.render(e)
	if err == nil {
		s.printing.Lock()
		defer s.printing.Unlock()
		_, err = io.WriteString(s.Events, text)
	}
	if err != nil {
		s.stop(fmt.Errorf("printing a change: %w", err))
	}
}

// watch follows one target. Each has a cache of its own, for the sake of its selector.
type watch struct {
	toolscache.ResourceEventHandlerFuncs // unused beside OnChange
	*session
	target   target
	informer cache.Informer

	failures   int // of the first list; only the informer's reflector touches it
	lastNotice atomic.Pointer[string]
}

func (w *watch) start(ctx context.Context, server *server, running *sync.WaitGroup) error {
	opts := cache.Options{
		HTTPClient: server.client, Mapper: w.target.mapper(), SyncPeriod: new(time.Duration(0)),
		DefaultLabelSelector: w.labels, DefaultFieldSelector: w.fields, DefaultWatchErrorHandler: w.failed,
	}
	if w.target.name != "" {
		opts.DefaultFieldSelector = fields.OneTermEqualSelector("metadata.name", w.target.name)
		if !w.fields.Empty() {
			opts.DefaultFieldSelector = fields.AndSelectors(opts.DefaultFieldSelector, w.fields)
		}
	}
	if w.Namespace != "" {
		opts.DefaultNamespaces = map[string]cache.Config{w.Namespace: {}}
	}
	c, err := cache.New(server.config, opts)
	if err != nil {
		return err
	}
	// Unstructured, so that fields newer than this program's types are shown too.
	example := &unstructured.Unstructured{}
	example.SetGroupVersionKind(w.target.GroupVersionKind)
	if w.informer, err = c.GetInformer(ctx, example); err != nil {
		return err
	}
	if _, err := w.informer.AddEventHandler(w); err != nil {
		return err
	}
	running.Go(func() { w.stop(c.Start(logr.NewContext(ctx, logr.New(noticeSink(w.report))))) })
	return nil
}

// OnChange implements change.Handler, which tells of merged and missed events.
func (w *watch) OnChange(c change.Event) {
	if c.InitialList {
		return
	}
	e, err := newEvent(c, time.Now())
	if err != nil {
		w.report(err.Error())
		return
	}
	e.selected = !w.labels.Empty() || !w.fields.Empty()
	w.print(e)
}

func (w *watch) failed(_ context.Context, _ *toolscache.Reflector, err error) {
	// The cache's advice is for operators. The server's own words suit a person.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		err = status
	}
	if w.informer.HasSynced() {
		// Even a refusal may pass: a server that is starting doesn't know its roles yet.
		w.report("The watch failed, and will be tried again: " + rootCause(err).Error())
		return
	}
	if !apierrors.IsTooManyRequests(err) {
		w.failures++
	}
	if w.failures >= startAttempts || reflector.Refused(err) || reflector.Unsupported(err) || apierrors.IsUnauthorized(err) {
		w.stop(fmt.Errorf("cannot watch %s: %w", w.target, rootCause(err)))
	}
}

// report prints a notice, unless it repeats the last one.
func (w *watch) report(text string) {
	if last := w.lastNotice.Swap(&text); last == nil || *last != text {
		w.notice(w.target.String() + ": " + text)
	}
}

// noticeSink passes on the log of a cache and its client, such as that a watch works
// again or that a kind is deprecated.
type noticeSink func(string)

func (noticeSink) Init(logr.RuntimeInfo)                    {}
func (noticeSink) Enabled(level int) bool                   { return level == 0 }
func (s noticeSink) Info(_ int, text string, _ ...any)      { s(text) }
func (s noticeSink) Error(err error, text string, _ ...any) { s(fmt.Sprintf("%s: %v", text, err)) }
func (s noticeSink) WithValues(...any) logr.LogSink         { return s }
func (s noticeSink) WithName(string) logr.LogSink           { return s }
