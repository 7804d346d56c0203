package testenv

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/localcluster/setup"
	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/pkg/envtest"
)

// A server is all that a process needs to use an API server which another one runs.
type server struct {
	KubeConfig []byte // an administrator's
	// This authority has signed the server's certificate, and the server trusts the users that it signs.
	CACert, CAKey []byte
	Etcd          etcd
	// Initial is what etcd held when the server was new.
	Initial map[string][]byte

	// Only the process that runs the server has these.
	dir     string
	running []*process.Process
}

// programs are the paths of a control plane's executables.
type programs struct{ APIServer, Etcd string }

// findPrograms builds them if it must. It runs in the test's own process, so that the build
// shows its progress, and go test's cache learns which variables chose the programs.
func findPrograms() (found programs, err error) {
	if found.APIServer, err = controlplane.APIServer.Find(context.Background(), ""); err != nil {
		return programs{}, err
	}
	found.Etcd, err = controlplane.Etcd.Find(context.Background(), "")
	return found, err
}

// startServer runs a server until it is stopped or this process ends. A gate is as in "Name=true".
//
// It does without envtest's servers, whose Args are text/templates. A binary that can execute a
// template has to keep every exported method, which makes it larger and slower to link.
func startServer(from programs, gates ...string) (*server, error) {
	dir, err := os.MkdirTemp("", "vane-test-server-")
	if err != nil {
		return nil, err
	}
	s := &server{dir: dir}
	if err := s.start(from, gates); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *server) stop() {
	for _, p := range s.running {
		p.Kill() // the data is of no use afterwards
	}
	_ = os.RemoveAll(s.dir)
}

func (s *server) run(program controlplane.Server, flags setup.Flags) error {
	program.Args, program.Scratch, program.Timeout = envtest.EmptyArguments().AsStrings(flags), []string{s.dir}, 2*patience
	p, err := program.Start(context.Background())
	if err == nil {
		s.running = append(s.running, p)
	}
	return err
}

func (s *server) start(from programs, gates []string) error {
	address := func(scheme string) *url.URL {
		return &url.URL{Scheme: scheme, Host: net.JoinHostPort(controlplane.Loopback, strconv.Itoa(FreePort()))}
	}
	etcdURL, self := address("http"), address("https")
	flags, ready := setup.Etcd(etcdURL, filepath.Join(s.dir, "etcd"), true)
	if err := s.run(controlplane.Server{Program: controlplane.Etcd, Path: from.Etcd, ReadyURLs: ready}, flags); err != nil {
		return err
	}

	authority, err := pki.NewCA("vane-test-ca", setup.Validity())
	if err != nil {
		return err
	}
	s.Etcd, s.CACert, s.CAKey = etcd(etcdURL.String()), authority.CertPEM, authority.KeyPEM
	admin, err := authority.IssueClient("admin", []string{"system:masters"}, setup.Validity())
	if err != nil {
		return err
	}
	const name = "testenv"
	if s.KubeConfig, err = clientcmd.Write(api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*api.Cluster{name: {Server: self.String(), CertificateAuthorityData: s.CACert}},
		AuthInfos:      map[string]*api.AuthInfo{name: {ClientCertificateData: admin.CertPEM, ClientKeyData: admin.KeyPEM}},
	}); err != nil {
		return err
	}
	_, client, err := s.connect()
	if err != nil {
		return err
	}
	flags, ready, err = setup.APIServer(self, etcdURL, s.dir, authority)
	usersCA := filepath.Join(s.dir, "users.crt")
	if err := errors.Join(err, os.WriteFile(usersCA, s.CACert, 0o600)); err != nil {
		return err
	}
	flags["client-ca-file"] = []string{usersCA}
	if len(gates) > 0 {
		flags["feature-gates"] = gates
	}
	if err := s.run(controlplane.Server{Program: controlplane.APIServer, Path: from.APIServer, ReadyURLs: ready, Client: client}, flags); err != nil {
		return err
	}
	return s.rememberInitial()
}

func (s *server) config() (*rest.Config, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(s.KubeConfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = 1000, 2000
	return config, nil
}

// connect returns an administrator's client that shares its connections with no test.
func (s *server) connect() (*rest.Config, *http.Client, error) {
	config, err := s.config()
	if err != nil {
		return nil, nil, err
	}
	config.Dial = new(net.Dialer).DialContext // client-go caches no transport that has a dialer
	client, err := rest.HTTPClientFor(config)
	return config, client, err
}

func (s *server) userConfig(name string) (*rest.Config, error) {
	authority, caErr := pki.ParseCA(s.CACert, s.CAKey)
	config, configErr := s.config()
	if err := errors.Join(caErr, configErr); err != nil {
		return nil, err
	}
	pair, err := authority.IssueClient(name, nil, setup.Validity())
	if err != nil {
		return nil, err
	}
	config.CertData, config.KeyData = pair.CertPEM, pair.KeyPEM
	return config, nil
}
