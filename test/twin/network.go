package twin

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

var errLost = errors.New("the response was lost")

// refusals are the answers of the faults that have one.
var refusals = map[kind]metav1.Status{
	internalError: {Code: http.StatusInternalServerError, Reason: metav1.StatusReasonInternalError},
	unavailable:   {Code: http.StatusServiceUnavailable, Reason: metav1.StatusReasonServiceUnavailable},
	throttled:     {Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests},
	unauthorized:  {Code: http.StatusUnauthorized, Reason: metav1.StatusReasonUnauthorized},
	forbidden:     {Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden},
	timedOut:      {Code: http.StatusGatewayTimeout, Reason: metav1.StatusReasonTimeout},
}

// network is one twin's way to the API server: an HTTP/2 proxy with a tap behind it.
type network struct {
	kubeconfig string
	tap        *faultproxy.Tap

	mu       sync.Mutex
	round    round
	lifted   chan struct{}
	attempts map[attempt]int
	hits     map[kind]int
}

// attempt is what makes two requests the same to a fault.
type attempt struct {
	kind         kind
	method, path string
}

func newNetwork(t *testing.T) *network {
	config := testenv.Config(t)
	n := &network{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), tap: faultproxy.New(config), hits: map[kind]int{}}
	n.tap.Handle(n.answer)
	server, urlErr := url.Parse(config.Host)
	transport, transportErr := rest.TransportFor(config)
	testenv.Must(t, errors.Join(urlErr, transportErr))

	silent := log.New(io.Discard, "", 0)
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: transport, FlushInterval: -1, ErrorLog: silent,
		ModifyResponse: func(resp *http.Response) error {
			resp.Body = cuttable{resp.Body, n}
			return nil
		},
		// This resets the stream, where the default would answer with a 502.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, silent
	proxy.StartTLS()
	t.Cleanup(proxy.Close)

	const name = "twin"
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	testenv.Must(t, clientcmd.WriteToFile(api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name}},
		Clusters:       map[string]*api.Cluster{name: {Server: proxy.URL, CertificateAuthorityData: authority}},
	}, n.kubeconfig))
	return n
}

// cuttable is a response which a cut ends in the way that the round says.
type cuttable struct {
	io.ReadCloser
	network *network
}

func (c cuttable) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if errors.Is(err, faultproxy.ErrCut) && c.network.round.cleanCuts {
		return n, io.EOF
	}
	return n, err
}

// impose makes the faults of a round hold until lift is called.
func (n *network) impose(r round) (lift func()) {
	lifted := make(chan struct{})
	n.mu.Lock()
	n.round, n.lifted, n.attempts = r, lifted, map[attempt]int{}
	n.mu.Unlock()

	release, held := func() {}, n.tap.Held() // a round has one lag at most
	for _, f := range r.faults {
		if f.cuts || f.kind == gap {
			n.tap.Cut(f.resources()...)
		}
		if f.kind == lag {
			release = n.tap.Hold(f.resources()...)
		}
	}
	return sync.OnceFunc(func() {
		n.hit(lag, n.tap.Held()-held)
		release()
		close(lifted)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.round.faults = nil
	})
}

func (f fault) resources() []string { return strings.Fields(f.resource) }

func (f fault) covers(req *http.Request) bool {
	if f.resource != "" && !slices.Contains(strings.Split(req.URL.Path, "/"), f.resource) {
		return false
	}
	if f.kind == gap {
		return faultproxy.IsWatch(req)
	}
	isRead := req.Method == http.MethodGet
	return f.methods == anyMethod || f.methods == reads && isRead || f.methods == writes && !isRead
}

// faultFor returns the first fault that strikes req, or the zero fault.
func (n *network) faultFor(req *http.Request) (_ fault, lifted <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range n.round.faults {
		if !f.covers(req) {
			continue
		}
		this := attempt{f.kind, req.Method, req.URL.Path}
		if n.attempts[this]++; !f.spares || n.attempts[this]%2 == 1 {
			n.hits[f.kind]++
			return f, n.lifted
		}
	}
	return fault{}, nil
}

func (n *network) answer(req *http.Request, server http.RoundTripper) (*http.Response, error) {
	f, lifted := n.faultFor(req)
	switch f.kind {
	case "":
		return server.RoundTrip(req)
	case gap:
		select {
		case <-lifted:
		case <-req.Context().Done():
		}
		if !req.URL.Query().Has("sendInitialEvents") {
			req = faultproxy.WithQuery(req, "resourceVersion", "1") // so the 410 is the server's own
		}
		return server.RoundTrip(req)
	case lost, timedOut:
		resp, err := server.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if _ = resp.Body.Close(); f.kind == lost {
			return nil, errLost
		}
	}
	status := refusals[f.kind]
	status.Status, status.Message = metav1.StatusFailure, "injected: "+f.String()
	if !f.retryAfter {
		return faultproxy.Refuse(req, status)
	}
	status.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	resp, err := faultproxy.Refuse(req, status)
	resp.Header.Set("Retry-After", "1")
	return resp, err
}

func (n *network) hit(k kind, times int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hits[k] += times
}

func (n *network) hitsSoFar() map[kind]int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.hits)
}

// requests counts those so far by what they ask for, as in "PUT widgets".
func (n *network) requests() map[string]int {
	counts := map[string]int{}
	for _, r := range n.tap.Requests() {
		what := "discovery"
		if _, inNamespace, found := strings.Cut(r.Path, "/namespaces/"); found {
			_, rest, _ := strings.Cut(inNamespace, "/")
			what, _, _ = strings.Cut(rest, "/")
		}
		if r.Query.Has("watch") {
			r.Method = "WATCH"
		}
		counts[r.Method+" "+what]++
	}
	return counts
}
