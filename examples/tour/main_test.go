package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest"
)

// TestMain lets the tests run their own binary as the tour.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_TOUR") != "" {
		main()
		return
	}
	m.Run()
}

var must = testenv.Must

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// runTour runs the tour in an environment that points at a cluster which it must not touch.
func runTour(t *testing.T, args ...string) (string, error) {
	decoy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the tour sent %s %s to the cluster in $KUBECONFIG", r.Method, r.URL)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer decoy.Close()
	kubeconfig := writeFile(t, []byte(`
current-context: decoy
contexts: [{name: decoy, context: {cluster: decoy}}]
clusters: [{name: decoy, cluster: {server: "`+decoy.URL+`"}}]`))

	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "BE_THE_TOUR=1", "USE_EXISTING_CLUSTER=true", "KUBECONFIG="+kubeconfig)
	output, err := cmd.CombinedOutput()
	t.Logf("the tour printed:\n%s", output)
	return string(output), err
}

var story = regexp.MustCompile(`(?s)` + strings.Join([]string{
	`Pod hello-\S+ is ready`, `Pod hello-\S+ is ready`, `Website hello is Ready with revision (\w+)`, `lists it as http://hello\.`,
	`deleted Service hello \(UID (\w+)`, `Service hello is back \(UID (\w+)`,
	`changed index.html`, `Pod hello-\S+ is ready`, `Pod hello-\S+ is ready`, `Website hello is Ready with revision (\w+)`,
	`Website hello is gone`, `Deployment and Service are gone`, `Pods are gone`, `That was the tour`,
}, `.*`))

func completeTour(t *testing.T, args ...string) string {
	output, err := runTour(t, args...)
	must(t, err)
	switch seen := story.FindStringSubmatch(output); {
	case seen == nil:
		t.Error("a step is missing, or out of order")
	case seen[1] == seen[4] || seen[2] == seen[3]:
		t.Error("the revision or the Service did not change")
	}
	return output
}

func TestTourStartsItsOwnCluster(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	webhooks := regexp.MustCompile(`(?s)website-certs holds a new CA.*gets "hello-pages".*refused: .*the operator's own`)
	if !webhooks.MatchString(completeTour(t)) {
		t.Error("the webhooks were not shown")
	}
}

func TestTourLeavesANamedClusterAsItFoundIt(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	env := &envtest.Environment{BuiltInControllers: true, UseExistingCluster: new(false)}
	config, err := env.Start()
	must(t, err)
	t.Cleanup(func() { must(t, env.Stop()) })

	output := completeTour(t, "--kubeconfig", writeFile(t, env.KubeConfig))
	if !strings.Contains(output, "skipped: with --kubeconfig") {
		t.Error("the tour did not say that it skips the webhooks")
	}
	if !strings.Contains(output, strings.TrimSuffix(config.Host, "/")) {
		t.Errorf("the tour did not run on %s", config.Host)
	}

	c, err := client.New(config, client.Options{})
	must(t, err)
	var namespaces corev1.NamespaceList
	must(t, c.List(t.Context(), &namespaces))
	for _, namespace := range namespaces.Items {
		if strings.HasPrefix(namespace.Name, "vane-tour-") || namespace.Name == "website-system" {
			t.Errorf("namespace %s is left", namespace.Name)
		}
	}
	crds := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinitionList"}}
	if must(t, c.List(t.Context(), crds)); len(crds.Items) > 0 {
		t.Errorf("CRD %s is left", crds.Items[0].Name)
	}
}

func TestABadKubeconfigIsNamedAndNotReplaced(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "absent"), writeFile(t, nil)} {
		if output, err := runTour(t, "--kubeconfig", path); err == nil || !regexp.MustCompile(`tour: .*`+regexp.QuoteMeta(path)).MatchString(output) {
			t.Errorf("%s: want a failure that names the file, got %v", path, err)
		}
	}
}
