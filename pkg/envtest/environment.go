// Package envtest runs tests against real Kubernetes: an etcd and a
// kube-apiserver on loopback, with fresh credentials, or an existing cluster.
// It installs CRDs and webhooks, and can run Kubernetes' own controllers.
//
// Each program is taken from the first of these that is set: its Path field,
// TEST_ASSET_ETCD or TEST_ASSET_KUBE_APISERVER, the directory
// KUBEBUILDER_ASSETS, and a BinaryAssetsDirectory that holds it. Otherwise it is
// built from Go modules, which takes a few minutes once, and kept in the user's
// cache directory or in VANE_CACHE_DIR. The servers die with the test's process.
//
// [Environment.DownloadBinaryAssets] takes the place of all these.
package envtest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/setup"
	"github.com/vane/vane/pkg/client/config"
)

// An Environment is a cluster for tests. Its zero value is ready to Start.
type Environment struct {
	// ControlPlane holds the local servers and their settings.
	ControlPlane ControlPlane
	// BuiltInControllers also runs Kubernetes' garbage collector and its
	// namespace, service account, Deployment, ReplicaSet, StatefulSet and Job
	// controllers. A stand-in node takes Pods and reports them ready, but no
	// container runs. An existing cluster is expected to have its own.
	BuiltInControllers bool

	// Config is set by Start to an administrator's. For an existing cluster it
	// may be given; the default is that of config.GetConfig.
	Config *rest.Config
	// KubeConfig is set by Start to the same, as the content of a kubeconfig file.
	KubeConfig []byte

	// Scheme is the default of CRDInstallOptions.Scheme.
	Scheme *runtime.Scheme
	// CRDs and CRDDirectoryPaths add to those of CRDInstallOptions. Start sets
	// both lists of CRDs to all that it installed.
	CRDs              []*apiextensionsv1.CustomResourceDefinition
	CRDDirectoryPaths []string
	// ErrorIfCRDPathMissing makes Start fail on a path that does not exist.
	ErrorIfCRDPathMissing bool
	// CRDInstallOptions has the other settings for CRDs.
	CRDInstallOptions CRDInstallOptions
	// WebhookInstallOptions lists the webhooks to install. After Start, it says
	// where and with which certificate to serve them.
	WebhookInstallOptions WebhookInstallOptions

	// BinaryAssetsDirectory is a directory that may hold etcd and kube-apiserver.
	// With DownloadBinaryAssets it keeps the downloads, each version in a
	// directory of its own, as setup-envtest does.
	BinaryAssetsDirectory string
	// DownloadBinaryAssets runs a release of etcd, kube-apiserver and kubectl,
	// whatever their paths and the environment variables say. Without a
	// BinaryAssetsDirectory it goes to a temporary one, which Stop removes.
	DownloadBinaryAssets bool
	// DownloadBinaryAssetsVersion is the version to download, such as 1.37.0, or
	// a series such as 1.37 for its latest stable version. The default is the
	// latest stable version of all.
	DownloadBinaryAssetsVersion string
	// DownloadBinaryAssetsIndexURL is where the versions to download are listed.
	// The default is [DefaultBinaryAssetsIndexURL].
	DownloadBinaryAssetsIndexURL string

	// UseExistingCluster starts no servers. If nil, USE_EXISTING_CLUSTER decides.
	UseExistingCluster *bool
	// ControlPlaneStartTimeout and ControlPlaneStopTimeout limit each server;
	// time spent building does not count. They default to
	// KUBEBUILDER_CONTROLPLANE_START_TIMEOUT and _STOP_TIMEOUT, or to one minute.
	ControlPlaneStartTimeout time.Duration
	ControlPlaneStopTimeout  time.Duration
	// AttachControlPlaneOutput sends the servers' logs to this process's own
	// output, as does KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT=true.
	AttachControlPlaneOutput bool

	started   bool
	existing  bool
	downloads scratchDir
}

// Start starts the cluster, installs the CRDs and webhooks, and returns an
// administrator's configuration. After an error, nothing is left running.
func (te *Environment) Start() (*rest.Config, error) {
	if te.started {
		return nil, errors.New("the environment is already started")
	}
	if err := te.start(); err != nil {
		return nil, errors.Join(err, te.release())
	}
	te.started = true
	return te.Config, nil
}

func (te *Environment) start() error {
	// Files come first: a mistake in one should not wait for a build.
	crdOptions := te.crdOptions()
	crds, err := crdOptions.load()
	if err != nil {
		return err
	}
	if err := te.WebhookInstallOptions.PrepWithoutInstalling(); err != nil {
		return err
	}
	if len(crdOptions.WebhookOptions.LocalServingCAData) == 0 {
		crdOptions.WebhookOptions = te.WebhookInstallOptions
	}

	if te.UseExistingCluster != nil {
		te.existing = *te.UseExistingCluster
	} else if te.existing, err = existingClusterVariable(); err != nil {
		return err
	}
	if te.existing {
		err = te.joinExisting()
	} else {
		err = te.startLocal()
	}
	if err != nil {
		return err
	}

	if err := crds.install(te.Config, crdOptions); err != nil {
		return err
	}
	crdOptions.CRDs = crds.objects
	te.CRDs, te.CRDInstallOptions, te.Scheme = crds.objects, crdOptions, cmp.Or(te.Scheme, scheme.Scheme)
	// After the CRDs, so that the garbage collector knows them from its start,
	// and before the webhooks, which nobody serves yet.
	if te.BuiltInControllers && !te.existing {
		if err := te.ControlPlane.startControllers(); err != nil {
			return err
		}
	}
	return te.WebhookInstallOptions.Install(te.Config)
}

func (te *Environment) crdOptions() CRDInstallOptions {
	options := te.CRDInstallOptions
	options.Scheme = cmp.Or(options.Scheme, te.Scheme, scheme.Scheme)
	options.CRDs = slices.Concat(options.CRDs, te.CRDs)
	options.Paths = slices.Concat(options.Paths, te.CRDDirectoryPaths)
	options.ErrorIfPathMissing = options.ErrorIfPathMissing || te.ErrorIfCRDPathMissing
	return options
}

func (te *Environment) joinExisting() (err error) {
	if te.Config == nil {
		if te.Config, err = config.GetConfig(); err != nil {
			return fmt.Errorf("find the existing cluster: %w", err)
		}
	}
	if len(te.KubeConfig) == 0 {
		te.KubeConfig, err = kubeConfig(te.Config)
	}
	return err
}

func (te *Environment) startLocal() error {
	if err := te.configureServers(); err != nil {
		return err
	}
	if te.DownloadBinaryAssets {
		if err := te.download(); err != nil {
			return err
		}
	}
	te.ControlPlane.APIServer.otherScratch = append(te.downloads.paths(), te.WebhookInstallOptions.certDir)
	if err := te.ControlPlane.Start(); err != nil {
		return err
	}
	user, err := te.AddUser(admin, &rest.Config{QPS: 1000, Burst: 2000})
	if err != nil {
		return err
	}
	te.Config = user.Config()
	te.KubeConfig, err = user.KubeConfig()
	return err
}

// configureServers gives the servers those settings that they lack.
func (te *Environment) configureServers() error {
	settings, err := setup.SettingsFromEnv()
	if err != nil {
		return err
	}
	start, stop := cmp.Or(te.ControlPlaneStartTimeout, settings.StartTimeout), cmp.Or(te.ControlPlaneStopTimeout, settings.StopTimeout)

	te.ControlPlane.assetsDir = te.BinaryAssetsDirectory
	etcd, server := te.ControlPlane.getEtcd(), te.ControlPlane.GetAPIServer()
	etcd.StartTimeout, etcd.StopTimeout = cmp.Or(etcd.StartTimeout, start), cmp.Or(etcd.StopTimeout, stop)
	server.StartTimeout, server.StopTimeout = cmp.Or(server.StartTimeout, start), cmp.Or(server.StopTimeout, stop)
	if settings.AttachOutput || te.AttachControlPlaneOutput {
		etcd.Out, etcd.Err = cmp.Or[io.Writer](etcd.Out, os.Stdout), cmp.Or[io.Writer](etcd.Err, os.Stderr)
		server.Out, server.Err = cmp.Or[io.Writer](server.Out, os.Stdout), cmp.Or[io.Writer](server.Err, os.Stderr)
	}
	return nil
}

// Stop stops the local servers and removes their files. It first uninstalls the
// CRDs if CRDInstallOptions.CleanUpAfterUse is set. It is safe to call at any time.
func (te *Environment) Stop() error {
	var err error
	if te.started && te.CRDInstallOptions.CleanUpAfterUse {
		err = UninstallCRDs(te.Config, CRDInstallOptions{CRDs: te.CRDs})
	}
	te.started = false
	return errors.Join(err, te.release())
}

func (te *Environment) release() error {
	return errors.Join(te.ControlPlane.Stop(), te.WebhookInstallOptions.Cleanup(), te.downloads.remove())
}

// AddUser makes credentials for user on the local cluster. Other settings, such
// as QPS, are copied from baseConfig, which may be nil.
func (te *Environment) AddUser(user User, baseConfig *rest.Config) (*AuthenticatedUser, error) {
	return te.ControlPlane.AddUser(user, baseConfig)
}
