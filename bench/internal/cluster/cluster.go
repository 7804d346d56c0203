// Package cluster runs the real API server that the contenders watch, and fills it.
//
// A write through the API costs the server several milliseconds, and a full run
// needs a third of a million. So only the first member of each workload goes that
// way, and gets its defaults and managedFields from the server. Its siblings and
// all updates are derived from it and put into etcd, where the server finds them.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest"
)

const stateFile = "cluster.json"

// Cluster is a running API server, with its etcd.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Version is the server's.
	Version string
	// Templates is the name of the file that the objects came from, if any.
	Templates string

	client client.Client
	rest   rest.Interface
	etcd   *etcd.Client
	env    *envtest.Environment // nil if another process owns the server
	dir    string
}

// state is what Attach needs to know.
type state struct{ Etcd, Templates string }

// Start starts a server on loopback, and loads it. Until Close, dir holds the
// files that Attach reads. A feature gate is as in "Name=true".
func Start(ctx context.Context, dir string, contents Contents, gates ...string) (_ *Cluster, err error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(api.CRD, &crd); err != nil {
		return nil, err
	}
	env := &envtest.Environment{CRDs: []*apiextensionsv1.CustomResourceDefinition{&crd}, UseExistingCluster: new(false)}
	// As in a real cluster, Pods get a volume for their service account, and may be privileged.
	env.ControlPlane.GetAPIServer().Configure().Disable("disable-admission-plugins").Set("allow-privileged", "true")
	for _, gate := range gates {
		env.ControlPlane.GetAPIServer().Configure().Append("feature-gates", gate)
	}
	if _, err := env.Start(); err != nil {
		return nil, err
	}
	c := &Cluster{env: env, dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()

	s := state{Etcd: env.ControlPlane.Etcd.URL.String(), Templates: contents.TemplatesName}
	if err := os.WriteFile(c.Kubeconfig, env.KubeConfig, 0o600); err != nil {
		return nil, err
	}
	if err := c.connect(s); err != nil {
		return nil, err
	}
	if err := c.load(ctx, contents); err != nil {
		return nil, err
	}
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	return c, os.WriteFile(filepath.Join(dir, stateFile), text, 0o600)
}

// Attach connects to the server that another process has started in dir.
func Attach(ctx context.Context, dir string) (*Cluster, error) {
	text, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil {
		return nil, fmt.Errorf("no loaded server is kept in %s: %w", dir, err)
	}
	var s state
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("reading %s in %s: %w", stateFile, dir, err)
	}
	c := &Cluster{Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := c.connect(s); err != nil {
		return nil, fmt.Errorf("the server kept in %s: %w", dir, err)
	}
	// Earlier runs' updates would otherwise add up to etcd's quota.
	if err := c.dropHistory(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) connect(s state) error {
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.DisableCompression, config.WarningHandler = -1, true, rest.NoWarnings{}
	d, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	version, err := d.ServerVersion()
	if err != nil {
		return err
	}
	c.Version, c.Templates, c.rest = version.GitVersion, s.Templates, d.RESTClient()
	if c.client, err = client.New(config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	c.etcd, err = etcd.New(etcd.Config{Endpoints: []string{s.Etcd}, DialTimeout: time.Minute, Logger: zap.NewNop()})
	return err
}

// WriteKubeconfig makes an administrator with a certificate of its own, and returns the path of its kubeconfig.
func (c *Cluster) WriteKubeconfig(user string) (string, error) {
	account, err := c.env.AddUser(envtest.User{Name: user, Groups: []string{"system:masters"}}, nil)
	if err != nil {
		return "", err
	}
	text, err := account.KubeConfig()
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.dir, user+".kubeconfig")
	return path, os.WriteFile(path, text, 0o600)
}

func (c *Cluster) dropHistory(ctx context.Context) error {
	now, err := c.etcd.Put(ctx, "/bench/attached", "") // a revision that is not compacted yet
	if err == nil {
		_, err = c.etcd.Compact(ctx, now.Header.Revision, etcd.WithCompactPhysical())
	}
	if err != nil {
		return fmt.Errorf("compacting etcd: %w", err)
	}
	return nil
}

// Close stops the server if Start started it, and else only disconnects.
func (c *Cluster) Close() error {
	var errs []error
	if c.etcd != nil {
		errs = append(errs, c.etcd.Close())
	}
	if c.env != nil {
		errs = append(errs, c.env.Stop(), os.RemoveAll(c.Kubeconfig), os.RemoveAll(filepath.Join(c.dir, stateFile)))
	}
	return errors.Join(errs...)
}
