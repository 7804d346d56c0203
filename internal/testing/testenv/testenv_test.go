package testenv_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/slots"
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

func TestOnlyTheShardingServerFollowsAShardSelector(t *testing.T) {
	both, slot := []string{"tenant-0000", "tenant-0010"}, slots.OfNamespace("tenant-0010")
	selected := func(config *rest.Config) (namespaces []string) {
		client := corev1client.NewForConfigOrDie(config)
		for _, name := range both {
			_, err := client.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			if !apierrors.IsAlreadyExists(err) {
				testenv.Must(t, err)
				_, err = client.ConfigMaps(name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "sharded"}}, metav1.CreateOptions{})
				testenv.Must(t, err)
			}
		}
		list, err := client.ConfigMaps("").List(t.Context(), metav1.ListOptions{
			FieldSelector: "metadata.name=sharded", ShardSelector: slots.Of(slots.Range{First: slot, Last: slot}).Selector(),
		})
		testenv.Must(t, err)
		for _, item := range list.Items {
			namespaces = append(namespaces, item.Namespace)
		}
		return namespaces
	}
	if got := selected(testenv.ShardingServer(t)); !slices.Equal(got, both[1:]) {
		t.Errorf("the sharding server lists objects in %v, want %v", got, both[1:])
	}
	if got := selected(testenv.Config(t)); !slices.Equal(got, both) {
		t.Errorf("the usual server lists objects in %v, want %v", got, both)
	}
}
