package webhook_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/metrics"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/admission"
)

// tellProtocol answers with the HTTP version of the request.
var tellProtocol = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })

func serve(t *testing.T, options webhook.Options) (server webhook.Server, stop func()) {
	t.Helper()
	server = webhook.NewServer(options)
	server.Register("/protocol", tellProtocol)
	stop = run(t, server)
	awaitServing(t, server)
	return server, stop
}

// get makes one request on a new connection.
func get(url string, ca *pki.CA, identity ...tls.Certificate) (string, error) {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusting(ca), Certificates: identity}, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestServerPicksUpANewCertificate(t *testing.T) {
	options, first := optionsWithFiles(t)
	serve(t, options)
	url := urlOf(options.Port, "/protocol")

	must(t, os.Remove(filepath.Join(options.CertDir, "tls.crt")))
	if got, err := get(url, first); got != "HTTP/2.0" {
		t.Fatalf("got %q, %v", got, err)
	}
	second := writeServingPair(t, options.CertDir)
	testenv.Eventually(t, "the new certificate", func() bool {
		_, err := get(url, second)
		return err == nil
	})
}

func TestTLSOptsSupplyTheCertificateAndTurnOffHTTP2(t *testing.T) {
	ca := newCA(t)
	pair, err := ca.IssueServing([]string{loopback}, pki.ValidFor(time.Hour))
	must(t, err)
	options := webhook.Options{Host: loopback, Port: freePort(t), CertDir: t.TempDir(), TLSOpts: []func(*tls.Config){
		func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} },
		func(c *tls.Config) {
			c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return new(pair.TLS()), nil }
		},
	}}
	serve(t, options)
	if got, err := get(urlOf(options.Port, "/protocol"), ca); got != "HTTP/1.1" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestClientCAAdmitsOnlyItsClients(t *testing.T) {
	options, serverCA := optionsWithFiles(t)
	clientCA := newCA(t)
	options.ClientCAName = "clients.crt"
	must(t, os.WriteFile(filepath.Join(options.CertDir, options.ClientCAName), clientCA.CertPEM, 0o600))
	serve(t, options)
	url := urlOf(options.Port, "/protocol")

	for issuer, admitted := range map[*pki.CA]bool{clientCA: true, newCA(t): false} {
		pair, err := issuer.IssueClient("kube-apiserver", nil, pki.ValidFor(time.Hour))
		must(t, err)
		if _, err := get(url, serverCA, pair.TLS()); (err == nil) != admitted {
			t.Errorf("want admitted=%t, got %v", admitted, err)
		}
	}
	if _, err := get(url, serverCA); err == nil {
		t.Error("a client without a certificate was admitted")
	}
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	taken, err := net.Listen("tcp", loopback+":0")
	must(t, err)
	defer taken.Close()

	for want, spoil := range map[string]func(*webhook.Options){
		"absent.crt":               func(o *webhook.Options) { o.CertName = "absent.crt" },
		"absent.key":               func(o *webhook.Options) { o.KeyName = "absent.key" },
		"reading the client CA":    func(o *webhook.Options) { o.ClientCAName = "absent" },
		"holds no PEM certificate": func(o *webhook.Options) { o.ClientCAName = "tls.key" },
		taken.Addr().String():      func(o *webhook.Options) { o.Port = taken.Addr().(*net.TCPAddr).Port },
	} {
		options, _ := optionsWithFiles(t)
		spoil(&options)
		if err := webhook.NewServer(options).Start(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestDisabledServerNeedsNoCertificateAndIsReady(t *testing.T) {
	server := webhook.NewServer(webhook.Options{Host: loopback, Port: -1, CertDir: t.TempDir()})
	must(t, server.Start(t.Context()))
	must(t, server.StartedChecker()(nil))
}

func TestRegisteringAPathTwicePanics(t *testing.T) {
	server := &webhook.DefaultServer{}
	server.Register("/twice", tellProtocol)
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "/twice") {
			t.Errorf("recovered %s", cause)
		}
	}()
	server.Register("/twice", tellProtocol)
}

func TestStopLetsARequestFinishAndFailsReadiness(t *testing.T) {
	options, ca := optionsWithFiles(t)
	server, stop := serve(t, options)
	entered, release := make(chan struct{}), make(chan struct{})
	server.Register("/slow", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		close(entered)
		<-release
		fmt.Fprint(w, "cancelled: ", r.Context().Err())
	}))
	answer := make(chan string)
	go func() {
		body, err := get(urlOf(options.Port, "/slow"), ca)
		answer <- fmt.Sprint(body, ", failed: ", err)
	}()

	<-entered
	go stop()
	testenv.Eventually(t, "readiness to fail", func() bool { return server.StartedChecker()(nil) != nil })
	close(release)
	if got := <-answer; got != "cancelled: <nil>, failed: <nil>" {
		t.Error(got)
	}
}

func TestRequestsHaveTheValuesOfTheServersContext(t *testing.T) {
	type tenant struct{}
	options, ca := optionsWithFiles(t)
	server := webhook.NewServer(options)
	server.Register("/tenant", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Context().Value(tenant{})) }))
	run(t, manager.RunnableFunc(func(ctx context.Context) error { return server.Start(context.WithValue(ctx, tenant{}, "shop")) }))
	awaitServing(t, server)
	if got, err := get(urlOf(options.Port, "/tenant"), ca); got != "shop" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOversizedBodyIsRefusedBeforeItIsSentAndTheServerStaysUp(t *testing.T) {
	options, ca := optionsWithFiles(t)
	server, _ := serve(t, options)
	server.Register("/admit", &webhook.Admission{Handler: admission.HandlerFunc(
		func(context.Context, admission.Request) admission.Response { return webhook.Allowed("") })})

	conn, err := tls.Dial("tcp", fmt.Sprint(loopback, ":", options.Port), &tls.Config{RootCAs: trusting(ca)})
	must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /admit HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", 64<<20+1)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); !strings.Contains(string(body), "larger than the limit") {
		t.Errorf("got %s, %v", body, err)
	}
	_, err = get(urlOf(options.Port, "/protocol"), ca)
	must(t, err)
}

func TestRequestsAreMeasuredByPathUnderTheUsualNames(t *testing.T) {
	options, ca := optionsWithFiles(t)
	server, stop := serve(t, options)
	path := fmt.Sprint("/measured-", time.Now().UnixNano())
	server.Register(path, http.NotFoundHandler())
	_, err := get(urlOf(options.Port, path), ca)
	must(t, err)
	stop()

	families, err := metrics.Registry.Gather()
	must(t, err)
	var got []string
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var labels []string
			for _, label := range series.GetLabel() {
				labels = append(labels, label.GetName()+"="+label.GetValue())
			}
			if others, ok := strings.CutSuffix(strings.Join(labels, " "), "webhook="+path); ok {
				value := series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
				got = append(got, fmt.Sprint(family.GetName(), " ", others, value))
			}
		}
	}
	const want = `controller_runtime_webhook_latency_seconds 1
controller_runtime_webhook_requests_in_flight 0
controller_runtime_webhook_requests_total code=200 0
controller_runtime_webhook_requests_total code=404 1
controller_runtime_webhook_requests_total code=500 0`
	if got := strings.Join(got, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func trusting(ca *pki.CA) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Cert)
	return pool
}
