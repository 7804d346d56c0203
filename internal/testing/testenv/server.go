package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/pkg/envtest"
)

// A server is all that a process needs to use an API server which another one runs.
type server struct {
	KubeConfig []byte // an administrator's
	// The server trusts the client certificates that this authority signs.
	UserCACert, UserCAKey []byte
	Etcd                  etcd
	// Initial is what etcd held when the server was new.
	Initial map[string][]byte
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

// startServer runs a server until stop is called or this process ends.
func startServer(from programs) (_ *server, stop func(), err error) {
	// The data is of no use afterwards, so the programs get no time to shut down.
	plane := &envtest.ControlPlane{
		APIServer: &envtest.APIServer{Path: from.APIServer, StartTimeout: 2 * patience, StopTimeout: time.Nanosecond},
		Etcd:      &envtest.Etcd{Path: from.Etcd, StartTimeout: 2 * patience, StopTimeout: time.Nanosecond},
	}
	users, err := pki.NewCA("vane-test-users", validity())
	if err != nil {
		return nil, nil, err
	}
	plane.APIServer.Authn = userAuthority{users}
	if err := plane.Start(); err != nil {
		return nil, nil, err
	}
	stop = func() { _ = plane.Stop() } // it reports the kill
	s := &server{UserCACert: users.CertPEM, UserCAKey: users.KeyPEM, Etcd: etcd(plane.Etcd.URL.String())}
	admin, err := plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, nil)
	if err == nil {
		s.KubeConfig, err = admin.KubeConfig()
	}
	if err == nil {
		err = s.rememberInitial()
	}
	if err != nil {
		stop()
		return nil, nil, err
	}
	return s, stop, nil
}

func (s *server) config() (*rest.Config, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(s.KubeConfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = 1000, 2000
	return config, nil
}

func (s *server) userConfig(name string) (*rest.Config, error) {
	users, caErr := pki.ParseCA(s.UserCACert, s.UserCAKey)
	config, configErr := s.config()
	if err := errors.Join(caErr, configErr); err != nil {
		return nil, err
	}
	return userAuthority{users}.AddUser(envtest.User{Name: name}, config)
}

func validity() pki.Validity { return pki.ValidFor(365 * 24 * time.Hour) }

// userAuthority is an envtest.Authn whose key can be handed to other processes.
type userAuthority struct{ *pki.CA }

func (a userAuthority) Configure(dir string, args *envtest.Arguments) error {
	file := filepath.Join(dir, "users.crt")
	args.Set("client-ca-file", file)
	return os.WriteFile(file, a.CertPEM, 0o600)
}

func (a userAuthority) AddUser(user envtest.User, base *rest.Config) (*rest.Config, error) {
	pair, err := a.IssueClient(user.Name, user.Groups, validity())
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.CertData, config.KeyData = pair.CertPEM, pair.KeyPEM
	return config, nil
}

func (userAuthority) Start() error { return nil }
func (userAuthority) Stop() error  { return nil }
