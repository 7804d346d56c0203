//go:build unix

package docs

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

var must = testenv.Must

func TestTheReadmesOperator(t *testing.T) {
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	c, ctx := client.NewNamespacedClient(c, testenv.Namespace(t)), t.Context()
	theirs := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "taken"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	must(t, c.Create(ctx, theirs))

	web := map[string]string{"app": "web"}
	inWeb := []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{"web", "shop"}}}
	served := map[string]metav1.LabelSelector{"web": {MatchLabels: web}}
	refused := map[string]metav1.LabelSelector{
		"example.org":           {MatchLabels: web},
		strings.Repeat("a", 64): {MatchLabels: web},
		theirs.Name:             {MatchLabels: web},
		"expression":            {MatchExpressions: inWeb},
	}
	for _, selectors := range []map[string]metav1.LabelSelector{served, refused} {
		for name, selector := range selectors {
			d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{Selector: &selector}}
			d.Spec.Template.Labels = map[string]string{"app": "web", "version": "1"}
			d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "web"}}
			must(t, c.Create(ctx, d))
		}
	}

	logged := startReadmesOperator(t)
	for name := range served {
		service := &corev1.Service{}
		selects := func() bool {
			return c.Get(ctx, client.ObjectKey{Name: name}, service) == nil && maps.Equal(service.Spec.Selector, web)
		}
		testenv.Eventually(t, "the Service "+name, selects)
		service.Spec.Selector = nil
		must(t, c.Update(ctx, service))
		testenv.Eventually(t, "its repair", selects)
		must(t, c.Delete(ctx, service))
		testenv.Eventually(t, "its return", selects)
	}

	for name := range refused {
		givenUp := regexp.MustCompile(`"controller":"exposer".*"name":"` + name + `".*"error":"terminal error: `)
		testenv.Eventually(t, "an error that isn't retried for "+name, func() bool { return givenUp.Match(logged()) })
	}
	var services corev1.ServiceList
	must(t, c.List(ctx, &services))
	for _, service := range services.Items {
		if _, ours := served[service.Name]; !ours && service.ResourceVersion != theirs.ResourceVersion {
			t.Errorf("it has written %+v", service)
		}
	}
}

// startReadmesOperator runs the program until the test ends. Only its metrics' port differs from the page.
func startReadmesOperator(t *testing.T) (logged func() []byte) {
	page, err := os.ReadFile("../../README.md")
	must(t, err)
	dir := t.TempDir()
	source, program, kubeconfig := filepath.Join(dir, "main.go"), filepath.Join(dir, "exposer"), filepath.Join(dir, "kubeconfig")
	must(t, os.WriteFile(source, bytes.Replace(fenced.FindSubmatch(page)[1], []byte("localhost:8080"), []byte("localhost:0"), 1), 0o600))
	must(t, os.WriteFile(kubeconfig, testenv.KubeConfig(t), 0o600))
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	logged = func() []byte {
		text, err := os.ReadFile(log.Name())
		must(t, err)
		return text
	}
	cmd := exec.Command(program)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+kubeconfig), log
	operator, err := process.Start(cmd)
	must(t, err)
	t.Cleanup(func() {
		operator.Kill()
		t.Logf("the operator has logged:\n%s", logged())
	})
	return logged
}
