package config

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// write saves a kubeconfig whose servers, never contacted, are told apart by their paths.
func write(t *testing.T, path, name string) string {
	t.Helper()
	config := api.NewConfig()
	config.CurrentContext = name
	for _, context := range []string{name, "second"} {
		config.Clusters[context] = &api.Cluster{Server: "https://127.0.0.1/" + context}
		config.Contexts[context] = &api.Context{Cluster: context}
	}
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		t.Fatal(err)
	}
	return path
}

func inPod() (*rest.Config, error)     { return &rest.Config{Host: "https://127.0.0.1/pod"}, nil }
func outside() (*rest.Config, error)   { return nil, rest.ErrNotInCluster }
func tokenless() (*rest.Config, error) { return nil, errors.New("no token") }

func TestSourcesAreTriedInOrder(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	write(t, filepath.Join(dir, ".kube", "config"), "home")
	flagged, env := write(t, filepath.Join(dir, "flag"), "flag"), write(t, filepath.Join(dir, "env"), "env")
	for _, test := range []struct {
		flagged, env, context string
		inCluster             func() (*rest.Config, error)
		want                  string
	}{
		{flagged, env, "", inPod, "flag"},
		{flagged, env, "second", inPod, "second"},
		{"", filepath.Join(dir, "absent") + string(os.PathListSeparator) + env, "", inPod, "env"},
		{"", "", "", inPod, "pod"},
		{"", "", "", outside, "home"},
		{"", "", "", tokenless, "home"},
	} {
		t.Setenv("KUBECONFIG", test.env)
		if config, err := load(test.flagged, test.context, test.inCluster); err != nil || filepath.Base(config.Host) != test.want {
			t.Errorf("got %v, %v; want the server of %s", config, err, test.want)
		}
	}
}

func TestARedirectedHomeFileTakesThePlaceOfTheUsersOwn(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("KUBECONFIG", "")
	write(t, filepath.Join(dir, ".kube", "config"), "home")
	before := clientcmd.RecommendedHomeFile
	t.Cleanup(func() { clientcmd.RecommendedHomeFile = before })

	clientcmd.RecommendedHomeFile = filepath.Join(dir, "redirected")
	if config, err := load("", "", outside); err == nil || !strings.Contains(err.Error(), "redirected") {
		t.Errorf("while the file is missing, got %v, %v; want an error that names it", config, err)
	}
	write(t, clientcmd.RecommendedHomeFile, "redirected")
	if config, err := load("", "", outside); err != nil || filepath.Base(config.Host) != "redirected" {
		t.Errorf("got %v, %v; want the redirected server", config, err)
	}
	if config, err := load("", "", inPod); err != nil || filepath.Base(config.Host) != "pod" {
		t.Errorf("got %v, %v; want the Pod's server, which comes first", config, err)
	}
}

func TestAnUnusableSourceIsNamedAndNoOtherClusterIsChosen(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	absent, good := filepath.Join(dir, "absent"), write(t, filepath.Join(dir, "good"), "good")
	for _, test := range []struct {
		flagged, env, context string
		inCluster             func() (*rest.Config, error)
		want                  string
	}{
		{absent, good, "", inPod, absent},
		{"", absent, "", inPod, absent},
		{good, "", "typo", inPod, "typo"},
		{"", "", "", outside, "--kubeconfig"},
		{"", "", "", tokenless, "no token"},
	} {
		t.Setenv("KUBECONFIG", test.env)
		if _, err := load(test.flagged, test.context, test.inCluster); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error that mentions %s", err, test.want)
		}
	}
}

func TestGetConfigFollowsTheGlobalFlagAndDoesNotThrottle(t *testing.T) {
	if err := flag.Set(KubeconfigFlagName, write(t, filepath.Join(t.TempDir(), "config"), "flag")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kubeconfig.path = "" })
	if config, err := GetConfig(); err != nil || filepath.Base(config.Host) != "flag" || config.QPS >= 0 {
		t.Errorf("got %v, %v", config, err)
	}
}
