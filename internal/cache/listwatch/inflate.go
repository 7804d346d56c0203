package listwatch

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// Inflating returns a copy of config whose transport undoes gzip in the place of Go's own. That one
// is slower, renews the server's window for every 4 kB, and keeps 45 kB for as long as a streaming
// list stays open as a watch. It goes beneath config's wrappers, which so see plain responses.
func Inflating(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	if config.Transport == nil && !config.DisableCompression {
		config.WrapTransport = transport.Wrappers(func(next http.RoundTripper) http.RoundTripper { return inflating{next} }, config.WrapTransport)
	}
	return config
}

// HTTPClientFor is rest.HTTPClientFor with [Inflating], unless config has a wrapper. That may count
// on being given Go's own transport.
func HTTPClientFor(config *rest.Config) (*http.Client, error) {
	if config.WrapTransport == nil {
		config = Inflating(config)
	}
	return rest.HTTPClientFor(config)
}

type inflating struct{ next http.RoundTripper }

func (t inflating) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t inflating) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet || req.Header.Get("Accept-Encoding") != "" || req.Header.Get("Range") != "" {
		return t.next.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	if req.Header == nil {
		req.Header = http.Header{}
	}
	req.Header.Set("Accept-Encoding", "gzip")
	response, err := t.next.RoundTrip(req)
	if err == nil && strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		response.ContentLength, response.Uncompressed = -1, true
		response.Body = newGzipMembers(response.Body)
	}
	return response, err
}

// inflater is what a stream needs only while it has bytes to read.
type inflater struct {
	compressed *bufio.Reader
	member     gzip.Reader
}

var inflaters = sync.Pool{New: func() any { return &inflater{compressed: bufio.NewReaderSize(nil, 32<<10)} }}

// gzipMembers reads one gzip member after the other. The server ends one whenever it has
// nothing more to send.
type gzipMembers struct {
	io.Closer
	body     *bufio.Reader // has the least buffer, with which to wait; larger reads pass it by
	busy     *inflater     // nil during the wait for a member
	inMember bool
	err      error
}

func newGzipMembers(body io.ReadCloser) *gzipMembers {
	return &gzipMembers{Closer: body, body: bufio.NewReaderSize(body, 0)}
}

func (g *gzipMembers) Read(p []byte) (n int, _ error) {
	for n == 0 && len(p) > 0 && g.err == nil {
		if !g.inMember {
			g.err = g.beginMember()
		} else if n, g.err = g.busy.member.Read(p); errors.Is(g.err, io.EOF) {
			g.endMember()
		}
	}
	return n, g.err
}

func (g *gzipMembers) beginMember() error {
	if g.busy == nil {
		if _, err := g.body.Peek(1); err != nil {
			return err
		}
		g.busy = inflaters.Get().(*inflater)
		g.busy.compressed.Reset(g.body)
	}
	g.inMember = true
	err := g.busy.member.Reset(g.busy.compressed)
	g.busy.member.Multistream(false)
	return err
}

func (g *gzipMembers) endMember() {
	g.inMember, g.err = false, nil
	if g.busy.compressed.Buffered() == 0 {
		g.busy.compressed.Reset(nil)
		inflaters.Put(g.busy)
		g.busy = nil
	}
}
