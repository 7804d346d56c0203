package envtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/setup"
	"github.com/vane/vane/internal/pki"
)

// A User is an identity. It has no permissions but those bound to it or its groups.
type User struct {
	Name   string
	Groups []string
}

var admin = User{Name: "admin", Groups: []string{"system:masters"}}

// Authn is a way for the API server to recognise users. Its methods are called
// in the order given here, AddUser any number of times.
type Authn interface {
	// Configure may write files to workDir and set the API server's flags.
	Configure(workDir string, args *Arguments) error
	// Start is called just before the API server starts.
	Start() error
	// AddUser returns a copy of baseCfg with credentials for user.
	AddUser(user User, baseCfg *rest.Config) (*rest.Config, error)
	// Stop is called after the API server has stopped.
	Stop() error
}

// certificateAuthn gives each user a client certificate.
type certificateAuthn struct{ authority *pki.CA }

func (c certificateAuthn) Configure(workDir string, args *Arguments) error {
	// The flag takes one file, so an authority of the user's own joins ours.
	var bundle []byte
	if theirs := args.last("client-ca-file", ""); theirs != "" {
		data, err := os.ReadFile(theirs)
		if err != nil {
			return fmt.Errorf("--client-ca-file: %w", err)
		}
		bundle = append(data, '\n')
	}
	file := filepath.Join(workDir, "client-ca.crt")
	args.Set("client-ca-file", file)
	return os.WriteFile(file, append(bundle, c.authority.CertPEM...), 0o600)
}

func (c certificateAuthn) AddUser(user User, baseCfg *rest.Config) (*rest.Config, error) {
	if user.Name == "" {
		return nil, errors.New("a user needs a name")
	}
	pair, err := c.authority.IssueClient(user.Name, user.Groups, setup.Validity())
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(baseCfg)
	config.CertData, config.KeyData, config.CertFile, config.KeyFile = pair.CertPEM, pair.KeyPEM, "", ""
	return config, nil
}

func (certificateAuthn) Start() error { return nil }
func (certificateAuthn) Stop() error  { return nil }

// An AuthenticatedUser holds a user's credentials.
type AuthenticatedUser struct {
	config *rest.Config
	plane  *ControlPlane
}

// Config returns the client configuration that acts as this user.
func (u *AuthenticatedUser) Config() *rest.Config { return u.config }

// KubeConfig returns the content of a kubeconfig file that acts as this user.
func (u AuthenticatedUser) KubeConfig() ([]byte, error) { return kubeConfig(u.config) }

// Kubectl returns a kubectl that acts as this user until the control plane stops.
func (u *AuthenticatedUser) Kubectl() (*KubeCtl, error) {
	if !u.plane.APIServer.authnRunning {
		return nil, errors.New("kubectl needs a local control plane that is running")
	}
	file, err := u.writeKubeConfig()
	if err != nil {
		return nil, err
	}
	return &KubeCtl{Path: u.plane.KubectlPath, Opts: []string{"--kubeconfig=" + file}}, nil
}

func (u *AuthenticatedUser) writeKubeConfig() (string, error) {
	content, err := u.KubeConfig()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(u.plane.APIServer.CertDir, "*.kubeconfig")
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	return file.Name(), errors.Join(err, file.Close())
}

func kubeConfig(c *rest.Config) ([]byte, error) { return setup.Kubeconfig(c, "envtest", "") }

// KubeCtl runs kubectl, which must be installed or downloaded: Vane does not build it.
type KubeCtl struct {
	// Path is the program. By default it comes from TEST_ASSET_KUBECTL,
	// KUBEBUILDER_ASSETS or PATH.
	Path string
	// Opts go before the arguments of every Run.
	Opts []string
}

// Run runs kubectl to its end. The output is returned with an error too.
func (k *KubeCtl) Run(args ...string) (stdout, stderr io.Reader, err error) {
	var out, errOut bytes.Buffer
	path := k.Path
	if err := findProgram(&path, controlplane.Kubectl, ""); err != nil {
		return &out, &errOut, err
	}
	cmd := exec.Command(path, slices.Concat(k.Opts, args)...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	return &out, &errOut, cmd.Run()
}
