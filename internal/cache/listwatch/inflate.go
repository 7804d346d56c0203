package listwatch

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// InflateStreams returns a copy of config that decompresses streaming lists in the place of Go's
// transport, which would keep 45 kB for as long as each stays open as a watch. The server ends a gzip
// member whenever it has nothing more to send, so a decompressor is needed only in between.
// It goes beneath config's own wrappers, which so see plain responses.
func InflateStreams(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	if config.Transport == nil && !config.DisableCompression {
		inflate := func(next http.RoundTripper) http.RoundTripper { return streamInflater{next} }
		config.WrapTransport = transport.Wrappers(inflate, config.WrapTransport)
	}
	return config
}

type streamInflater struct{ next http.RoundTripper }

func (s streamInflater) WrappedRoundTripper() http.RoundTripper { return s.next }

func (s streamInflater) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Accept-Encoding") != "" || req.URL.Query().Get("sendInitialEvents") != "true" {
		return s.next.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	req.Header.Set("Accept-Encoding", "gzip")
	response, err := s.next.RoundTrip(req)
	if err == nil && response.Header.Get("Content-Encoding") == "gzip" {
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		response.ContentLength, response.Uncompressed = -1, true
		response.Body = &gzipMembers{Closer: response.Body, compressed: bufio.NewReader(response.Body)}
	}
	return response, err
}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// gzipMembers reads one gzip member after the other.
type gzipMembers struct {
	io.Closer
	compressed *bufio.Reader
	member     *gzip.Reader // nil between two
	err        error
}

func (g *gzipMembers) Read(p []byte) (n int, _ error) {
	for n == 0 && len(p) > 0 && g.err == nil {
		if g.member == nil {
			g.err = g.awaitMember()
			continue
		}
		if n, g.err = g.member.Read(p); errors.Is(g.err, io.EOF) {
			gzipReaders.Put(g.member)
			g.member, g.err = nil, nil
		}
	}
	return n, g.err
}

func (g *gzipMembers) awaitMember() error {
	if _, err := g.compressed.Peek(1); err != nil {
		return err
	}
	g.member = gzipReaders.Get().(*gzip.Reader)
	err := g.member.Reset(g.compressed)
	g.member.Multistream(false)
	return err
}
