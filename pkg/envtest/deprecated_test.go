package envtest_test

import (
	"net/url"
	"strconv"
	"testing"

	"github.com/vane/vane/pkg/envtest"
)

func TestAPortWithoutTLSIsRefused(t *testing.T) {
	for _, server := range []*envtest.APIServer{
		{InsecureServing: &envtest.ListenAddr{}},
		{URL: &url.URL{Scheme: "http", Host: "127.0.0.1:8080"}},
	} {
		plane := envtest.ControlPlane{APIServer: server}
		wantError(t, plane.Start(), "InsecureServing", "without TLS", "SecureServing")
		server.EtcdURL = &url.URL{}
		wantError(t, server.Start(), "without TLS")
	}
}

func TestThereIsNoAdministratorBeforeStart(t *testing.T) {
	var plane envtest.ControlPlane
	_, err := plane.RESTClientConfig()
	wantError(t, err, "not been started")
	if plane.APIURL() != nil || plane.KubeCtl() != nil {
		t.Errorf("got %v and %v, want nil", plane.APIURL(), plane.KubeCtl())
	}
}

// askForPort sets up server as old suites do.
func askForPort(server *envtest.APIServer, port int) {
	server.SecurePort, server.Port = port, "1"
	server.Args = append(server.Args, envtest.DefaultKubeAPIServerFlags...)
	server.Args = append(server.Args, "{{ if .URL }}--insecure-bind-address={{ .URL.Hostname }}{{ end }}")
}

func wantServingAt(t *testing.T, plane *envtest.ControlPlane, port int) {
	t.Helper()
	config, err := plane.RESTClientConfig()
	check(t, err)
	want := "https://127.0.0.1:" + strconv.Itoa(port)
	if plane.APIURL().String() != want || config.Host != want+"/" || plane.APIServer.SecurePort != port {
		t.Errorf("APIURL is %s, the host %s and SecurePort %d; want %s", plane.APIURL(), config.Host, plane.APIServer.SecurePort, want)
	}
}
