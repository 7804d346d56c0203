package manager_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.SideBySide(8)
	testenv.Main(m)
}

func newManager(t *testing.T, config *rest.Config, opts manager.Options, runnables ...manager.Runnable) manager.Manager {
	t.Helper()
	if opts.Metrics.BindAddress == "" {
		opts.Metrics.BindAddress = "0"
	}
	m, err := manager.New(config, opts)
	must(t, err)
	for _, r := range runnables {
		must(t, m.Add(r))
	}
	return m
}

// running is a call of Start.
type running struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func start(t *testing.T, r manager.Runnable) *running {
	ctx, cancel := context.WithCancel(context.Background())
	run := &running{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(run.done)
		run.err = r.Start(ctx)
	}()
	t.Cleanup(func() { _ = run.stop(t) })
	return run
}

func (r *running) wait(t *testing.T) error {
	t.Helper()
	await(t, "Start to return", r.done)
	return r.err
}

func (r *running) stop(t *testing.T) error {
	t.Helper()
	r.cancel()
	return r.wait(t)
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Fatalf("gave up waiting for %s", what)
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

var must = testenv.Must

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

// job is a runnable of the leader that shows how far it has come.
type job struct {
	started, cancelled chan struct{}
	linger             <-chan struct{} // if set, the job returns only once this is closed
}

func newJob() *job { return &job{started: make(chan struct{}), cancelled: make(chan struct{})} }

// slowJob returns a job that outlives its context until finish is called.
func slowJob(t *testing.T) (j *job, finish func()) {
	ctx, finish := context.WithCancel(t.Context())
	j = newJob()
	j.linger = ctx.Done()
	return j, finish
}

func (j *job) Start(ctx context.Context) error {
	close(j.started)
	<-ctx.Done()
	close(j.cancelled)
	if j.linger != nil {
		<-j.linger
	}
	return nil
}

type everywhere struct{ manager.Runnable }

func (everywhere) NeedLeaderElection() bool { return false }

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// stalling returns a config whose requests hang if stall says so.
func stalling(t *testing.T, stall func(*http.Request) bool) *rest.Config {
	config := testenv.Config(t)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transportFunc(func(req *http.Request) (*http.Response, error) {
			if stall(req) {
				<-req.Context().Done()
				return nil, req.Context().Err()
			}
			return next.RoundTrip(req)
		})
	})
	return config
}

// stallingSecrets returns a config whose reads of Secrets hang, and a channel
// that is closed at the first.
func stallingSecrets(t *testing.T) (*rest.Config, <-chan struct{}) {
	asked, ask := context.WithCancel(context.Background())
	t.Cleanup(ask)
	return stalling(t, func(req *http.Request) bool {
		secrets := slices.Contains(strings.Split(req.URL.Path, "/"), "secrets")
		if secrets {
			ask()
		}
		return secrets
	}), asked.Done()
}

func freeAddress() string { return fmt.Sprint("127.0.0.1:", testenv.FreePort()) }

// get returns status 0 if nothing answers.
func get(address, path string) (status int, body string) {
	c := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	resp, err := c.Get("http://" + address + path)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(content)
}
