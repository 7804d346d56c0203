package fleet

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
)

// withDefaults returns a copy of config, as the fleet uses it.
func withDefaults(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	if config.QPS == 0 {
		config.QPS = -1 // At client-go's 5 a second, one cluster's keys would keep the workers waiting.
	}
	return config
}

// differOnlyInCredentials reports whether a cache and clients that were made for a can go on with b's transport.
func differOnlyInCredentials(a, b *rest.Config) bool {
	// Functions don't compare, so only a certificate authority can show that a tunnel still leads to the same server.
	tunnelled := a.Dial != nil || a.Proxy != nil || b.Dial != nil || b.Proxy != nil
	if a.RateLimiter != b.RateLimiter || tunnelled && len(b.CAData) == 0 && b.CAFile == "" {
		return false
	}
	a, b = rest.AnonymousClientConfig(a), rest.AnonymousClientConfig(b)
	a.Dial, a.Proxy, b.Dial, b.Proxy = nil, nil, nil, nil
	return reflect.DeepEqual(a, b)
}

// connection carries all requests to one cluster. It outlasts its credentials, and can be cut:
// requests then fail at once, except for watches, which wait until it is restored.
type connection struct {
	// doubts holds a value when something suggests that the cluster's health has changed.
	doubts chan struct{}
	// received counts the bytes of all responses.
	received atomic.Int64

	mu       sync.Mutex
	current  *transport
	open     context.Context // ends, with the reason, when it is cut
	cancel   context.CancelCauseFunc
	restored chan struct{} // closed when open is replaced
}

func newConnection(config *rest.Config) (*connection, error) {
	t, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	c := &connection{doubts: make(chan struct{}, 1), current: t, restored: make(chan struct{})}
	c.open, c.cancel = context.WithCancelCause(context.Background())
	return c, nil
}

func (c *connection) doubt() {
	select {
	case c.doubts <- struct{}{}:
	default:
	}
}

// state returns a context that ends when the connection is cut, or has ended, and a channel
// that is closed when it is restored after that.
func (c *connection) state() (open context.Context, restored <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open, c.restored
}

// RoundTrip implements http.RoundTripper.
func (c *connection) RoundTrip(req *http.Request) (*http.Response, error) {
	open, restored := c.state()
	for open.Err() != nil {
		// A watch that failed would back off, and so leave the cache stale after the cluster's return.
		if req.URL.Query().Get("watch") != "true" {
			return nil, refuse(req, context.Cause(open))
		}
		select {
		case <-restored:
			open, restored = c.state()
		case <-req.Context().Done():
			return nil, refuse(req, req.Context().Err())
		}
	}
	response, err := c.send(req, open)
	if err != nil && req.Context().Err() == nil || err == nil && turnsAway(response.StatusCode) {
		c.doubt()
	}
	return response, err
}

// refuse closes the body, as a RoundTripper must, and returns err.
func refuse(req *http.Request, err error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return err
}

// turnsAway reports whether an HTTP status may be the answer to any request that we make.
func turnsAway(status int) bool {
	return status == http.StatusUnauthorized || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// send makes a request with the current credentials, and abandons it when until ends.
func (c *connection) send(req *http.Request, until context.Context) (*http.Response, error) {
	c.mu.Lock()
	t := c.current
	t.use()
	c.mu.Unlock()
	ctx, cancel := hooks.Until(req.Context(), until)
	done := sync.OnceFunc(func() {
		cancel()
		t.release()
	})
	response, err := t.RoundTrip(req.WithContext(ctx))
	if err != nil {
		done()
		if until.Err() != nil {
			err = context.Cause(until)
		}
		return nil, err
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		context.AfterFunc(ctx, done) // Its body is also a writer, and must keep its type.
	} else {
		response.Body = body{response.Body, done, &c.received}
	}
	return response, nil
}

type body struct {
	io.ReadCloser
	done     func()
	received *atomic.Int64
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.received.Add(int64(n))
	return n, err
}

func (b body) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}

// rotate has new requests use config. Those under way, such as watches, end in their own time.
func (c *connection) rotate(config *rest.Config) error {
	t, err := newTransport(config)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.release()
	c.current = t
	c.doubt()
	return nil
}

// cut abandons all requests, and refuses new ones for that reason until restore is called.
func (c *connection) cut(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel(reason)
	c.open, c.cancel = context.WithCancelCause(context.Background())
	c.cancel(reason) // in place of the reason of an earlier cut
	c.current.hangUp()
}

func (c *connection) restore() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		c.open, c.cancel = context.WithCancelCause(context.Background())
		close(c.restored)
		c.restored = make(chan struct{})
	}
}

// close is a cut that no restore follows.
func (c *connection) close(reason error) {
	c.cut(reason)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.close()
}
