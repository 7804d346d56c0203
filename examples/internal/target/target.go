// Package target keeps the examples out of clusters that nobody pointed them at.
package target

import (
	"errors"
	"flag"
	"os"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/client/config"
)

// Config is config.GetConfig without its last resort, ~/.kube/config. An
// operator of your own would call config.GetConfig directly.
func Config() (*rest.Config, error) {
	if flag.Lookup(config.KubeconfigFlagName).Value.String() != "" || os.Getenv("KUBECONFIG") != "" {
		return config.GetConfig()
	}
	cfg, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("no cluster was named: pass --kubeconfig, set KUBECONFIG, or run this under `vane dev`")
	}
	return cfg, err
}
