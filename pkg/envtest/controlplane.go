package envtest

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"runtime"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
)

// A ControlPlane is an etcd and a kube-apiserver that uses it.
type ControlPlane struct {
	// APIServer and Etcd are given their defaults if nil.
	APIServer *APIServer
	Etcd      *Etcd
	// KubectlPath is the program for AuthenticatedUser.Kubectl. If it is empty,
	// Start sets it to the one that it finds, if any.
	KubectlPath string

	assetsDir   string
	controllers *process.Process
	// The administrator behind RESTClientConfig and KubeCtl, from Start on.
	defaultUser    *AuthenticatedUser
	defaultKubectl *KubeCtl
}

// GetAPIServer returns the API server, which it makes if there is none yet.
func (f *ControlPlane) GetAPIServer() *APIServer {
	if f.APIServer == nil {
		f.APIServer = &APIServer{}
	}
	return f.APIServer
}

func (f *ControlPlane) getEtcd() *Etcd {
	if f.Etcd == nil {
		f.Etcd = &Etcd{}
	}
	return f.Etcd
}

// Start returns when both servers are ready. After an error, neither runs.
func (f *ControlPlane) Start() error {
	etcd, server := f.getEtcd(), f.GetAPIServer()
	if err := server.refuseInsecure(); err != nil {
		return err
	}
	if err := findProgram(&server.Path, controlplane.APIServer, f.assetsDir); err != nil {
		return err
	}
	if err := findProgram(&etcd.Path, controlplane.Etcd, f.assetsDir); err != nil {
		return err
	}
	// Few tests need kubectl. If it is missing, KubeCtl.Run says so.
	_ = findProgram(&f.KubectlPath, controlplane.Kubectl, f.assetsDir)
	if err := etcd.Start(); err != nil {
		return err
	}
	server.EtcdURL = etcd.URL
	if err := server.Start(); err != nil {
		return errors.Join(err, etcd.Stop())
	}
	if err := f.addDefaultUser(); err != nil {
		return errors.Join(err, f.Stop())
	}
	return nil
}

func (f *ControlPlane) addDefaultUser() (err error) {
	if f.defaultUser, err = f.AddUser(User{Name: "default", Groups: admin.Groups}, nil); err != nil {
		return err
	}
	f.defaultKubectl, err = f.defaultUser.Kubectl()
	return err
}

// APIURL returns the API server's address, or nil before Start.
//
// Deprecated: use the Config of a user from [ControlPlane.AddUser].
func (f *ControlPlane) APIURL() *url.URL { return f.GetAPIServer().URL }

// RESTClientConfig returns an administrator's configuration, after Start.
//
// Deprecated: use the Config of a user from [ControlPlane.AddUser].
func (f *ControlPlane) RESTClientConfig() (*rest.Config, error) {
	if f.defaultUser == nil {
		return nil, errors.New("the local control plane has not been started")
	}
	return f.defaultUser.Config(), nil
}

// KubeCtl returns a kubectl that acts as an administrator, or nil before Start.
//
// Deprecated: use the Kubectl of a user from [ControlPlane.AddUser].
func (f *ControlPlane) KubeCtl() *KubeCtl { return f.defaultKubectl }

// Stop stops whatever runs, and removes the temporary directories.
func (f *ControlPlane) Stop() error {
	if f.controllers != nil {
		f.controllers.Kill() // they keep no state of their own
		f.controllers = nil
	}
	var errs []error
	if f.APIServer != nil {
		errs = append(errs, f.APIServer.Stop())
	}
	if f.Etcd != nil {
		errs = append(errs, f.Etcd.Stop())
	}
	return errors.Join(errs...)
}

// AddUser makes credentials for user. Other settings, such as QPS, are copied
// from baseConfig, which may be nil. An Authn of your own may be given users
// before Start, which then completes their configurations.
func (f *ControlPlane) AddUser(user User, baseConfig *rest.Config) (*AuthenticatedUser, error) {
	if f.APIServer == nil || f.APIServer.Authn == nil {
		return nil, errors.New("users can be added only to a local control plane that is running")
	}
	config, err := f.APIServer.configFor(user, baseConfig)
	if err != nil {
		return nil, err
	}
	return &AuthenticatedUser{config: config, plane: f}, nil
}

// startControllers runs Kubernetes' controllers and the stand-in node, with the
// API server's timeout and output.
func (f *ControlPlane) startControllers() error {
	var path string
	if err := findProgram(&path, controlplane.Controllers, f.assetsDir); err != nil {
		return err
	}
	user, err := f.AddUser(User{Name: "system:kube-controller-manager", Groups: admin.Groups}, nil)
	if err != nil {
		return err
	}
	kubeconfig, err := user.writeKubeConfig()
	if err != nil {
		return err
	}
	port, err := controlplane.ReservePort(controlplane.Loopback)
	if err != nil {
		return err
	}
	address := net.JoinHostPort(controlplane.Loopback, port.String())
	f.controllers, err = controlplane.Server{
		Program: controlplane.Controllers, Path: path,
		Args: []string{"--kubeconfig=" + kubeconfig, "--ready-address=" + address},
		Out:  f.APIServer.Out, Err: f.APIServer.Err,
		ReadyURLs: []string{"http://" + address},
		Timeout:   cmp.Or(f.APIServer.StartTimeout, defaultStartTimeout),
	}.Start(context.Background())
	runtime.KeepAlive(port)
	return err
}

// A scratchDir is the temporary directory, if any, that stands in for one the
// user did not name. Only such a directory is ever removed.
type scratchDir struct{ path string }

// ensure makes *dir an existing directory: a temporary one, if it is empty or
// still names the last temporary one.
func (s *scratchDir) ensure(dir *string, prefix string) (err error) {
	if *dir != "" && *dir != s.path {
		s.path = ""
		return os.MkdirAll(*dir, 0o700)
	}
	s.path, err = os.MkdirTemp("", prefix)
	*dir = s.path
	return err
}

func (s *scratchDir) paths() []string {
	if s.path == "" {
		return nil
	}
	return []string{s.path}
}

func (s *scratchDir) remove() error { return os.RemoveAll(s.path) }
