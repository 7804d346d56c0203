package fleet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/hooks"
)

// transport makes requests with one set of credentials, over network connections that no other
// cluster shares. It closes when it is no longer current and its last request has ended.
type transport struct {
	http.RoundTripper
	*dialer
}

func newTransport(config *rest.Config) (*transport, error) {
	d := &dialer{dial: config.Dial, users: 1}
	d.line, d.drop = context.WithCancel(context.Background())
	if d.dial == nil {
		d.dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	config = listwatch.Inflating(config)
	config.Dial = d.dialContext
	if config.Proxy == nil {
		config.Proxy = http.ProxyFromEnvironment // client-go's default, but this keeps the transport out of its global cache
	}
	next, err := rest.TransportFor(config)
	return &transport{&abandoning{next: next}, d}, err
}

// dialer has the network connections of a transport. It must not refer to that: client-go reloads
// certificate files in goroutines which hold the dialer, and end when the transport is garbage.
type dialer struct {
	dial func(ctx context.Context, network, address string) (net.Conn, error)

	mu    sync.Mutex
	users int
	line  context.Context // the network connections end with it
	drop  context.CancelFunc
}

func (d *dialer) dialContext(ctx context.Context, network, address string) (net.Conn, error) {
	d.mu.Lock()
	line := d.line
	d.mu.Unlock()
	ctx, cancel := hooks.Until(ctx, line)
	defer cancel()
	conn, err := d.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return networkConn{conn, context.AfterFunc(line, func() { _ = conn.Close() })}, nil
}

type networkConn struct {
	net.Conn
	forget func() bool
}

func (c networkConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

func (d *dialer) use() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users++
}

func (d *dialer) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users--; d.users == 0 {
		d.drop()
	}
}

func (d *dialer) hangUp() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.line.Err() == nil {
		d.drop()
		d.line, d.drop = context.WithCancel(context.Background())
	}
}

func (d *dialer) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drop()
}
