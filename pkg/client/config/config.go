// Package config finds the cluster that a program should talk to.
//
// Importing it registers the --kubeconfig flag on flag.CommandLine.
package config

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/homedir"

	"github.com/vane/vane/pkg/log"
)

// GetConfig returns the connection settings from the first of these that is given:
//
//  1. the file named by --kubeconfig
//  2. the files named by $KUBECONFIG
//  3. the Pod's service account, inside a cluster
//  4. ~/.kube/config, or the file that was assigned to [clientcmd.RecommendedHomeFile]
//
// Client-side rate limiting is off, because the server has priority and fairness.
// Set QPS to turn it on.
func GetConfig() (*rest.Config, error) {
	return GetConfigWithContext("")
}

// GetConfigWithContext is like [GetConfig], but uses the named context of the
// kubeconfig in place of its current one. A service account has no contexts.
func GetConfigWithContext(context string) (*rest.Config, error) {
	config, err := load(kubeconfig.get(), context, rest.InClusterConfig)
	if err != nil {
		return nil, err
	}
	if config.QPS == 0 {
		config.QPS = -1
	}
	return config, nil
}

// GetConfigOrDie is like [GetConfig], but reports an error and exits with status 1.
func GetConfigOrDie() *rest.Config {
	config, err := GetConfig()
	if err != nil {
		if log.Log.Enabled() {
			log.Log.WithName("config").Error(err, "Can't configure the connection to the cluster")
		} else {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
	return config
}

func load(flagged, context string, inCluster func() (*rest.Config, error)) (*rest.Config, error) {
	if flagged != "" {
		return loadFiles("--kubeconfig", &clientcmd.ClientConfigLoadingRules{ExplicitPath: flagged}, context)
	}
	if paths := os.Getenv(clientcmd.RecommendedConfigPathEnvVar); paths != "" {
		return loadFiles("$KUBECONFIG", &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(paths)}, context)
	}
	config, podErr := inCluster()
	if podErr == nil {
		return config, nil
	}
	config, err := loadFiles("the default kubeconfig", &clientcmd.ClientConfigLoadingRules{Precedence: []string{homeFile()}}, context)
	switch {
	case err == nil:
		return config, nil
	case errors.Is(podErr, rest.ErrNotInCluster):
		return nil, fmt.Errorf("%w; name another with --kubeconfig or $KUBECONFIG", err)
	}
	return nil, fmt.Errorf("read the Pod's service account: %w; and %w", podErr, err)
}

// loadFiles never falls back to the surrounding cluster, as client-go's deferred
// loader does: whoever names a file means no other cluster.
func loadFiles(source string, rules *clientcmd.ClientConfigLoadingRules, context string) (*rest.Config, error) {
	merged, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", source, err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*merged, context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("load %s %q: missing, or no current context: %w", source, rules.GetLoadingPrecedence(), err)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s %q: %w", source, rules.GetLoadingPrecedence(), err)
	}
	return config, nil
}

// unassignedHomeFile is what client-go puts into RecommendedHomeFile. It is worked out
// again, because a package that was initialised earlier may have assigned that already.
var unassignedHomeFile = fileIn(homedir.HomeDir())

// homeFile follows a test that hides the user's kubeconfig in either way: through
// client-go's variable, or through $HOME, which client-go reads only once.
func homeFile() string {
	if clientcmd.RecommendedHomeFile != unassignedHomeFile {
		return clientcmd.RecommendedHomeFile
	}
	home := homedir.HomeDir()
	if home == "" {
		if account, err := user.Current(); err == nil {
			home = account.HomeDir
		}
	}
	return fileIn(home)
}

func fileIn(home string) string {
	return filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
}
