package chart

import (
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func site() *websitev1.Website {
	return &websitev1.Website{ObjectMeta: metav1.ObjectMeta{Namespace: sites, Name: "blog"}}
}

func pages(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sites, Name: "blog-pages"}, Data: map[string]string{"index.html": text}}
}

// publish changes the site's content, and waits until the leader has rolled it out.
func (c *cluster) publish(t *testing.T) {
	t.Helper()
	s := site()
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(s), s))
	old := s.Status.Revision
	must(t, c.Update(t.Context(), pages(t.Name())))
	testenv.Eventually(t, "the site to serve new content", func() bool {
		must(t, c.Get(t.Context(), client.ObjectKeyFromObject(s), s))
		return s.Status.Revision != old && meta.IsStatusConditionTrue(s.Status.Conditions, websitev1.Ready)
	})
	testenv.Eventually(t, "the leader's metrics to count reconciles", func() bool {
		const series = `controller_runtime_reconcile_total{controller="website",result="success"} `
		_, count, found := strings.Cut(c.metrics(t, c.leader(t)), series)
		return found && !strings.HasPrefix(count, "0")
	})
}

// leader waits until the metrics of one replica say that it leads, and those of the others that they don't.
func (c *cluster) leader(t *testing.T) (leader *replica) {
	t.Helper()
	const series = `leader_election_master_status{name="website-operator"} `
	testenv.Eventually(t, "one leader", func() bool {
		leader = nil
		standbys := 0
		for _, r := range c.replicas {
			if metrics := c.metrics(t, r); strings.Contains(metrics, series+"1") {
				leader = r
			} else if strings.Contains(metrics, series+"0") {
				standbys++
			}
		}
		return leader != nil && standbys == len(c.replicas)-1
	})
	return leader
}

func (c *cluster) holder(t *testing.T) string {
	var lease coordinationv1.Lease
	c.get(t, &lease)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func (c *cluster) awaitRemoval(t *testing.T, key client.ObjectKey, kinds ...client.Object) {
	t.Helper()
	testenv.Eventually(t, "the removal of "+key.String(), func() bool {
		return !slices.ContainsFunc(kinds, func(obj client.Object) bool { return !apierrors.IsNotFound(c.Get(t.Context(), key, obj)) })
	})
}
