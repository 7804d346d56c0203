// Package testenv gives the tests of one package one real API server, started
// on first use. It runs no controllers, so nothing is garbage collected.
package testenv

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/envtest"
)

// patience is generous because tests share the machine with compilers.
const patience = 2 * time.Minute

var (
	environment = &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * patience,
		ControlPlaneStopTimeout:  patience,
	}
	start = sync.OnceValues(environment.Start)
)

// Main is the body of TestMain. It runs the tests, stops the server, fails if a
// goroutine is left that no option excuses, and exits.
func Main(m *testing.M, excuses ...goleak.Option) {
	code := m.Run()
	err := environment.Stop()
	if err == nil && code == 0 {
		err = findLeaks(excuses)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// findLeaks allows more time than goleak's half second for goroutines to end.
func findLeaks(excuses []goleak.Option) error {
	for deadline := time.Now().Add(10 * time.Second); ; {
		// The fuzzer leaves the runtime's signal goroutine, and a context of its own.
		err := goleak.Find(append(excuses, goleak.IgnoreTopFunction("os/signal.NotifyContext.func1"))...)
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Environment returns the running environment.
func Environment(t testing.TB) *envtest.Environment {
	t.Helper()
	if _, err := start(); err != nil {
		t.Fatal(err)
	}
	return environment
}

// Config returns an administrator's configuration, which the caller may change.
func Config(t testing.TB) *rest.Config {
	t.Helper()
	return rest.CopyConfig(Environment(t).Config)
}

// User returns the configuration of an account with no permissions.
func User(t testing.TB, name string) *rest.Config {
	t.Helper()
	user, err := Environment(t).AddUser(envtest.User{Name: name}, Config(t))
	if err != nil {
		t.Fatal(err)
	}
	return user.Config()
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a namespace named after the test.
func Namespace(t testing.TB) string {
	t.Helper()
	client, err := corev1client.NewForConfig(Config(t))
	if err != nil {
		t.Fatal(err)
	}
	prefix := fmt.Sprintf("%.40s-", notInName.ReplaceAllString(strings.ToLower(t.Name()), "-"))
	namespace, err := client.Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return namespace.Name
}

// InstallCRD creates or replaces crd as it is, and waits until it is served.
func InstallCRD(t testing.TB, crd *apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	options := envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: patience}
	if _, err := envtest.InstallCRDs(Config(t), options); err != nil {
		t.Fatal(err)
	}
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until cond holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %s waiting for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}
