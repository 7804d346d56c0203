package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/cmd/vane/internal/kindwatch"
)

// clusterFlags are kubectl's flags that choose a cluster and a namespace.
type clusterFlags struct {
	kubeconfig    string
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
}

func (c *clusterFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "watch all namespaces, whatever -n says")
	flags.StringVar(&c.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "the kubeconfig `FILE` (default: $KUBECONFIG, or ~/.kube/config)")
	kubectl := clientcmd.RecommendedConfigOverrideFlags("")
	kubectl.Timeout.Default, kubectl.Timeout.Description = "15s", "How long to wait for the server to say which kinds it has"
	clientcmd.BindOverrideFlags(&c.overrides, flags, kubectl)

	for _, name := range []string{clientcmd.RecommendedConfigPathFlag, clientcmd.FlagCAFile, clientcmd.FlagCertFile, clientcmd.FlagKeyFile} {
		completeFlag(cmd, name, completeFiles)
	}
	completeFlag(cmd, clientcmd.FlagContext, completeEntries(c, func(k clientcmdapi.Config) map[string]*clientcmdapi.Context { return k.Contexts }))
	completeFlag(cmd, clientcmd.FlagClusterName, completeEntries(c, func(k clientcmdapi.Config) map[string]*clientcmdapi.Cluster { return k.Clusters }))
	completeFlag(cmd, clientcmd.FlagAuthInfoName, completeEntries(c, func(k clientcmdapi.Config) map[string]*clientcmdapi.AuthInfo { return k.AuthInfos }))
	completeFlag(cmd, clientcmd.FlagNamespace, c.completeNamespaces)
}

func (c *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil // it only reads
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
}

// load returns an empty namespace for all of them.
func (c *clusterFlags) load() (config *rest.Config, namespace string, err error) {
	loader := c.loader()
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; set KUBECONFIG or --kubeconfig, or start one with 'vane dev'")
	}
	if err == nil && !c.allNamespaces {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, namespace, nil
}

// completeEntries offers the names in one section of the kubeconfig.
func completeEntries[T any](c *clusterFlags, section func(clientcmdapi.Config) map[string]T) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
		kubeconfig, _ := c.loader().RawConfig()
		return offer(word, slices.Collect(maps.Keys(section(kubeconfig))))
	}
}

func (c *clusterFlags) completeKinds(cmd *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
	return offer(word, c.suggest(cmd.Context(), word))
}

func (c *clusterFlags) completeNamespaces(cmd *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
	const kind = "namespaces/"
	names := c.suggest(cmd.Context(), kind)
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, kind)
	}
	return offer(word, names)
}

func (c *clusterFlags) suggest(ctx context.Context, word string) []string {
	config, namespace, err := c.load()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	words, _ := kindwatch.Suggest(ctx, config, namespace, word)
	return words
}
