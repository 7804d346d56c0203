// Package devcluster runs the cluster of `vane dev`. Unlike one from package envtest, it
// can keep its address and its credentials from one process to the next.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/localcluster/setup"
)

// A Cluster is etcd, an API server and Kubernetes' controllers.
type Cluster struct {
	// Dir holds all its files.
	Dir *Dir
	// Scratch is removed if this process is killed. If it is Dir, nothing is kept.
	Scratch string

	// Start sets the rest.

	// Admin has all rights, and so does the file at the path Kubeconfig.
	Admin      *rest.Config
	Kubeconfig string
	// Webhooks says how an operator is to serve them.
	Webhooks Webhooks

	url       *url.URL
	settings  setup.Settings
	ports     []*controlplane.Port // reserved while they are reachable
	etcd      *process.Process
	stateless []*process.Process
	failed    chan error
	waiting   sync.WaitGroup
}

// Webhooks is an address on loopback, with a certificate for it.
type Webhooks struct {
	Port    int
	CertDir string // has tls.crt and tls.key
	CA      []byte
}

// Start returns when the cluster is ready, or ctx has ended. Stop must be called in either case.
// Progress goes to log.
func (c *Cluster) Start(ctx context.Context, log io.Writer) (err error) {
	if c.settings, err = setup.SettingsFromEnv(); err != nil {
		return err
	}
	// All are found first, since that may take a build.
	paths := map[controlplane.Program]string{}
	for _, program := range []controlplane.Program{controlplane.APIServer, controlplane.Etcd, controlplane.Controllers} {
		if paths[program], err = program.Find(ctx, ""); err != nil {
			return err
		}
	}
	c.failed = make(chan error, len(paths))
	run := func(server controlplane.Server, flags setup.Flags) error {
		for name, values := range flags {
			for _, value := range values {
				server.Args = append(server.Args, "--"+name+"="+value)
			}
		}
		if c.settings.AttachOutput {
			server.Out, server.Err = log, log
		}
		server.Path, server.Scratch, server.Timeout = paths[server.Program], []string{c.Scratch}, c.settings.StartTimeout
		return c.start(ctx, server)
	}

	var etcdPort, readyPort int
	saved := &c.Dir.state
	lastPort := saved.APIPort
	if err := errors.Join(c.reserve(&saved.APIPort), c.reserve(&saved.WebhookPort), c.reserve(&etcdPort), c.reserve(&readyPort)); err != nil {
		return err
	}
	if lastPort != 0 && lastPort != saved.APIPort {
		fmt.Fprintf(log, "vane: port %d is taken, so the cluster moves to %d; the kubeconfig file follows\n", lastPort, saved.APIPort)
	}
	c.url = local("https", saved.APIPort)
	if err := errors.Join(c.Dir.Save(stateFile, saved), c.writeCredentials()); err != nil {
		return err
	}

	etcdURL := local("http", etcdPort)
	flags, ready := setup.Etcd(etcdURL, c.Dir.file("etcd"), c.disposable())
	if err := run(controlplane.Server{Program: controlplane.Etcd, ReadyURLs: ready}, flags); err != nil {
		return err
	}

	if flags, ready, err = setup.APIServer(c.url, etcdURL, c.Scratch, c.Dir.authority); err != nil {
		return err
	}
	flags["client-ca-file"] = []string{c.Dir.file("ca.crt")}
	client, err := rest.HTTPClientFor(c.Admin)
	if err != nil {
		return err
	}
	if err := run(controlplane.Server{Program: controlplane.APIServer, ReadyURLs: ready, Client: client}, flags); err != nil {
		return err
	}

	kubeconfig, _, err := c.AddUser("controllers.kubeconfig", "", "system:kube-controller-manager", masters)
	if err != nil {
		return err
	}
	readyURL := local("http", readyPort)
	return run(controlplane.Server{Program: controlplane.Controllers, ReadyURLs: []string{readyURL.String()}},
		setup.Flags{"kubeconfig": {kubeconfig}, "ready-address": {readyURL.Host}})
}

func (c *Cluster) start(ctx context.Context, server controlplane.Server) error {
	p, err := server.Start(ctx)
	if err != nil {
		return err
	}
	if server.Program == controlplane.Etcd {
		c.etcd = p
	} else {
		c.stateless = append(c.stateless, p)
	}
	c.waiting.Go(func() {
		status := cmp.Or(p.Wait(), errors.New("exit status 0"))
		c.failed <- fmt.Errorf("the cluster's %s has ended (%w); KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT=true shows its log", server.Program, status)
	})
	return nil
}

// Failed receives when a server has ended.
func (c *Cluster) Failed() <-chan error { return c.failed }

// Stop stops what runs. Only an etcd whose data is kept has anything to finish.
func (c *Cluster) Stop() error {
	defer c.waiting.Wait()
	for _, server := range slices.Backward(c.stateless) {
		server.Kill()
	}
	if c.etcd != nil && c.disposable() {
		c.etcd.Kill()
	}
	return c.etcd.Stop(c.settings.StopTimeout)
}

func (c *Cluster) disposable() bool { return c.Dir.Path == c.Scratch }

func local(scheme string, port int) *url.URL {
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(controlplane.Loopback, strconv.Itoa(port))}
}

// reserve keeps *port if it is set and free, and otherwise chooses one.
func (c *Cluster) reserve(port *int) error {
	if *port != 0 && controlplane.CheckFree(local("", *port).Host) == nil {
		return nil
	}
	reserved, err := controlplane.ReservePort(controlplane.Loopback)
	if err == nil {
		*port, c.ports = reserved.Number, append(c.ports, reserved)
	}
	return err
}

const masters = "system:masters"

func (c *Cluster) writeCredentials() (err error) {
	if c.Kubeconfig, c.Admin, err = c.AddUser("kubeconfig", "", "admin", masters); err != nil {
		return err
	}
	authority := c.Dir.authority
	c.Webhooks = Webhooks{Port: c.Dir.state.WebhookPort, CertDir: c.Dir.file("webhook"), CA: authority.CertPEM}
	return errors.Join(
		c.Dir.write("ca.crt", authority.CertPEM),
		os.MkdirAll(c.Webhooks.CertDir, 0o700),
		setup.WriteServingPair(authority, c.Dir.file("webhook/tls.crt"), c.Dir.file("webhook/tls.key")))
}

// AddUser writes a kubeconfig with that file name into Dir, for a user in those groups.
// The namespace is its context's, and may be empty. The credentials last for a year.
func (c *Cluster) AddUser(file, namespace, user string, groups ...string) (path string, config *rest.Config, err error) {
	pair, err := c.Dir.authority.IssueClient(user, groups, setup.Validity())
	if err != nil {
		return "", nil, err
	}
	config = &rest.Config{Host: c.url.String(), QPS: -1}
	config.CAData, config.CertData, config.KeyData = c.Dir.authority.CertPEM, pair.CertPEM, pair.KeyPEM
	content, err := setup.Kubeconfig(config, "vane-dev", namespace)
	if err != nil {
		return "", nil, err
	}
	return c.Dir.file(file), config, c.Dir.write(file, content)
}
