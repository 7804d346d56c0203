package testenv_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vane/vane/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestOnlyTheAdministratorSeesAFreshNamespace(t *testing.T) {
	name := testenv.Namespace(t)
	if name == testenv.Namespace(t) {
		t.Errorf("got the namespace %s twice", name)
	}
	if _, err := corev1client.NewForConfigOrDie(testenv.Config(t)).Namespaces().Get(t.Context(), name, metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
	_, err := corev1client.NewForConfigOrDie(testenv.User(t, "nobody")).Namespaces().Get(t.Context(), name, metav1.GetOptions{})
	if !apierrors.IsForbidden(err) {
		t.Errorf("a new user got %v, want Forbidden", err)
	}
}
