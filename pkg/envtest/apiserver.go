package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/localcluster/setup"
	"github.com/vane/vane/internal/pki"
)

// A ListenAddr is the host and port that a server listens on.
type ListenAddr struct {
	Address string
	Port    string
}

// HostPort returns the address as host:port.
func (l *ListenAddr) HostPort() string { return net.JoinHostPort(l.Address, l.Port) }

// URL returns the URL of path at this address.
func (l *ListenAddr) URL(scheme string, path string) *url.URL {
	return &url.URL{Scheme: scheme, Host: l.HostPort(), Path: path}
}

// SecureServing describes the API server's TLS endpoint.
type SecureServing struct {
	// ListenAddr defaults to a free port on loopback.
	ListenAddr
	// CA is set by Start to the certificate that clients should trust, in PEM.
	CA []byte
	// Authn makes users. The default gives them client certificates.
	Authn
}

// DefaultKubeAPIServerFlags is a list to append to, for [APIServer.Args]. Its
// entries repeat defaults that the server has anyway, and Start does not read it.
//
// Deprecated: use [APIServer.Configure].
var DefaultKubeAPIServerFlags = []string{
	"--advertise-address=" + controlplane.Loopback,
	"--allow-privileged=true",
	"--cert-dir={{.CertDir}}",
	"--disable-admission-plugins=ServiceAccount",
	"--etcd-servers={{.EtcdURL}}",
	"--secure-port={{.SecurePort}}",
	"--service-cluster-ip-range=" + setup.ServiceRange,
}

// APIServer runs a kube-apiserver.
type APIServer struct {
	SecureServing

	// URL is set by Start to the server's address. Setting it yourself asks for
	// a port without TLS, and is an error like InsecureServing.
	//
	// Deprecated: use SecureServing.
	URL *url.URL
	// SecurePort overrides SecureServing.Port. Start sets it to the port in use.
	//
	// Deprecated: use SecureServing.
	SecurePort int
	// InsecureServing asks for a port without TLS. Kubernetes has had none since
	// 1.20, so Start fails unless this is nil.
	//
	// Deprecated: use SecureServing.
	InsecureServing *ListenAddr

	// Path is the program. By default it is found or built as the package describes.
	Path string
	// Args are more flags. Each is a text/template that is given this struct.
	//
	// Deprecated: use Configure.
	Args []string
	// CertDir is where Start writes certificates and keys. The default is a
	// temporary directory, which Stop removes.
	CertDir string
	// EtcdURL is the etcd to store objects in. ControlPlane sets it.
	EtcdURL *url.URL
	// StartTimeout and StopTimeout default to one minute.
	StartTimeout, StopTimeout time.Duration
	// Out and Err receive the program's output, which is otherwise discarded.
	Out, Err io.Writer

	args         Arguments
	port         *controlplane.Port
	authority    *pki.CA
	scratch      scratchDir
	otherScratch []string // an Environment's directories, to remove too if this process is killed
	authnRunning bool
	process      *process.Process
	// What Start last put into URL and SecurePort, which is no request of the user's.
	reportedURL  *url.URL
	reportedPort int
	// The users that were added while the server was not running.
	earlyUsers []*rest.Config
}

// Configure returns the flags, to be changed before Start.
func (s *APIServer) Configure() *Arguments { return &s.args }

// Start returns when the server is ready. After Stop, it starts again at the
// same address and accepts the same credentials, so clients see a restart.
func (s *APIServer) Start() error {
	if s.process != nil {
		return errors.New("kube-apiserver is already running")
	}
	if s.EtcdURL == nil {
		return errors.New("start kube-apiserver: EtcdURL is not set")
	}
	if err := s.refuseInsecure(); err != nil {
		return err
	}
	if err := findProgram(&s.Path, controlplane.APIServer, ""); err != nil {
		return err
	}
	server, err := s.prepare()
	if err != nil {
		return errors.Join(fmt.Errorf("start kube-apiserver: %w", err), s.Stop())
	}
	if s.process, err = server.Start(context.Background()); err != nil {
		return errors.Join(err, s.Stop())
	}
	s.URL = s.SecureServing.URL("https", "")
	s.reportedURL = s.URL
	for _, config := range s.earlyUsers {
		s.locate(config)
	}
	s.earlyUsers = nil
	return nil
}

func (s *APIServer) refuseInsecure() error {
	if s.InsecureServing != nil || s.URL != nil && s.URL != s.reportedURL {
		return errors.New("start kube-apiserver: URL and InsecureServing ask for a port without TLS, which Kubernetes has not had since 1.20; " +
			"choose the address with SecureServing, and connect with the rest.Config of Start or AddUser")
	}
	return nil
}

// Stop stops the server, if it runs, and removes its temporary directory.
func (s *APIServer) Stop() error {
	err := s.process.Stop(cmp.Or(s.StopTimeout, defaultStopTimeout))
	if s.authnRunning {
		err = errors.Join(err, s.Authn.Stop())
	}
	s.process, s.authnRunning = nil, false
	return errors.Join(err, s.scratch.remove())
}

func (s *APIServer) prepare() (_ *controlplane.Server, err error) {
	args := s.args.clone()
	s.URL = nil // templates in Args take a URL as the sign of a port without TLS
	if err := s.chooseAddress(args); err != nil {
		return nil, err
	}
	if err := s.scratch.ensure(&s.CertDir, "vane-apiserver-"); err != nil {
		return nil, err
	}
	if err := appendTemplates(args, s.Args, s); err != nil {
		return nil, err
	}
	if s.authority == nil {
		if s.authority, err = pki.NewCA("vane-apiserver-ca", setup.Validity()); err != nil {
			return nil, err
		}
	}
	s.CA = s.authority.CertPEM
	defaults, ready, err := setup.APIServer(s.SecureServing.URL("https", "/"), s.EtcdURL, s.CertDir, s.authority)
	if err != nil {
		return nil, err
	}
	if err := s.startAuthn(args); err != nil {
		return nil, fmt.Errorf("set up authentication: %w", err)
	}
	config, err := s.configFor(admin, nil)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return &controlplane.Server{
		Program: controlplane.APIServer, Path: s.Path, Args: args.AsStrings(defaults),
		Out: s.Out, Err: s.Err, Scratch: append(s.scratch.paths(), s.otherScratch...),
		ReadyURLs: ready, Client: client, Timeout: cmp.Or(s.StartTimeout, defaultStartTimeout),
	}, nil
}

func (s *APIServer) chooseAddress(args *Arguments) (err error) {
	s.Address = cmp.Or(s.Address, controlplane.Loopback)
	if s.SecurePort != 0 && s.SecurePort != s.reportedPort {
		s.Port = strconv.Itoa(s.SecurePort)
	}
	if s.Port = args.last("secure-port", s.Port); s.Port != "" {
		err = controlplane.CheckFree(s.HostPort())
	} else if s.port, err = controlplane.ReservePort(s.Address); err == nil {
		s.Port = s.port.String()
	}
	if err != nil {
		return err
	}
	s.SecurePort, err = strconv.Atoi(s.Port)
	s.reportedPort = s.SecurePort
	return err
}

func (s *APIServer) startAuthn(args *Arguments) error {
	if s.Authn == nil {
		authority, err := pki.NewCA("vane-client-ca", setup.Validity())
		if err != nil {
			return err
		}
		s.Authn = certificateAuthn{authority}
	}
	if err := s.Authn.Configure(s.CertDir, args); err != nil {
		return err
	}
	if err := s.Authn.Start(); err != nil {
		return err
	}
	s.authnRunning = true
	return nil
}

// configFor returns a copy of base that reaches this server as user.
func (s *APIServer) configFor(user User, base *rest.Config) (*rest.Config, error) {
	config := &rest.Config{}
	if base != nil {
		config = rest.CopyConfig(base)
	}
	s.locate(config)
	config, err := s.AddUser(user, config)
	if err != nil {
		return nil, fmt.Errorf("add user %q: %w", user.Name, err)
	}
	if !s.authnRunning {
		s.earlyUsers = append(s.earlyUsers, config)
	}
	return config, nil
}

// locate points config at this server.
func (s *APIServer) locate(config *rest.Config) {
	config.Host, config.CAData, config.CAFile = s.SecureServing.URL("https", "/").String(), s.CA, ""
}
