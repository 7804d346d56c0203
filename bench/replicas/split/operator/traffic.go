package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"strconv"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// traffic counts the bytes that come from the server, for all requests of the process.
type traffic struct {
	received atomic.Int64              // from the sockets, so with TLS, headers and compression
	inflated atomic.Int64              // from the bodies of responses
	watch    atomic.Pointer[watchBody] // the latest that feeds the cache of Pods
}

func (t *traffic) count(config *rest.Config) {
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, &t.received}, nil
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countedTransport{next, t} })
}

type countedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) { return countedBody{c.Conn, c.bytes}.Read(p) }

type countedTransport struct {
	next    http.RoundTripper
	traffic *traffic
}

func (t countedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Body = countedBody{resp.Body, &t.traffic.inflated}
	// A take-over opens a second watch, of a few seconds.
	seconds, _ := strconv.Atoi(req.URL.Query().Get("timeoutSeconds"))
	if path.Base(req.URL.Path) == "pods" && req.URL.Query().Has("watch") && seconds > 60 {
		watch := &watchBody{ReadCloser: resp.Body}
		t.traffic.watch.Store(watch)
		resp.Body = watch
	}
	return resp, nil
}

func (t *traffic) endWatch() error {
	watch := t.watch.Load()
	if watch == nil {
		return errors.New("there is no watch to end")
	}
	watch.ended.Store(true)
	return watch.Close()
}

type watchBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && b.ended.Load() {
		err = io.EOF
	}
	return n, err
}

type countedBody struct {
	io.ReadCloser
	bytes *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.bytes.Add(int64(n))
	return n, err
}
