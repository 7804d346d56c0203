package browser

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
)

var elected = ctrl.Options{LeaderElection: true, LeaderElectionID: "shop", LeaderElectionReleaseOnCancel: true}

// identity returns the name by which the open overview's replica is known to others.
func (b *browser) identity() string {
	b.t.Helper()
	b.sees("This one is")
	return evaluate[string](b, `document.body.innerText.match(/This one is\s+(\S+)/)[1]`)
}

func TestAStandbySaysWhoLeadsUntilItTakesOver(t *testing.T) {
	leader := startConfigMapOperator(t, testenv.Namespace(t), elected)
	leader.create(t, "settings")
	b := open(t, leader.url)
	b.sees("/shop This replica", "configmap OK")
	b.seesNo("is a standby")
	name := b.identity()

	// With warm-up, a standby has controllers to show, though they reconcile nothing.
	options := elected
	options.Controller.EnableWarmup = new(true)
	warm := startConfigMapOperator(t, leader.namespace, options)
	b = open(t, warm.url)
	b.sees("This replica is a standby", "configmap Not started", "Queued 1")
	b.looksRight("standby-warm")
	warm.stop()

	options.Controller.EnableWarmup, options.InspectBindAddress = nil, warm.address
	startConfigMapOperator(t, leader.namespace, options)
	b.sees("This replica is a standby", "the leader, "+name, "No controller is running here", "/shop Another replica "+name, "Cached objects 1")
	b.looksRight("standby-overview")
	b.click("Objects")
	b.sees("No reconciled object was found", "is a standby; ask the leader, "+name)
	b.looksRight("standby-objects")
	b.click("Overview")

	leader.stop()
	b.sees("/shop This replica", "configmap OK")
	b.seesNo("is a standby")
}

func TestEachShardShowsItsOwnKeysAndTheOthersShares(t *testing.T) {
	namespace := testenv.Namespace(t)
	start := func() *operator {
		o := startIn(t, namespace, testenv.Config(t), elected)
		must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Sharded().Complete(succeed))
		must(t, ctrl.NewControllerManagedBy(o).For(&corev1.Secret{}).Complete(succeed))
		return o
	}
	first := start()
	<-first.Elected()
	b := open(t, start().url)
	b.sees("512 slots of configmap This replica "+b.identity(), "512 slots of configmap Another replica")
	for i := range 20 {
		first.create(t, fmt.Sprintf("site-%02d", i))
	}
	b.sees("Cached objects 20", "only its own share of the keys", "not sharded run on the leader")
	b.seesNo("is a standby", "secret OK")
	b.looksRight("shards-overview")
	b.click("Objects")
	b.sees("/site-", "only its own share of the keys")
	if own := strings.Count(b.text(), "/site-"); own == 20 {
		t.Error("one of two shards lists all keys")
	}
	b.looksRight("shards-objects")
	b.click("Overview")
	first.stop()
	b.sees("1,024 slots of configmap This replica", "Slots 0-1023", "secret OK")
	b.seesNo("its own share")
	b.click("Objects")
	testenv.Eventually(t, "the last shard lists all keys", func() bool { return strings.Count(b.text(), "/site-") == 20 })
}

func TestShardsByNamespaceAreNamedSo(t *testing.T) {
	namespace, options := testenv.Namespace(t), elected
	options.ShardByNamespace = true
	start := func() *operator {
		o := startIn(t, namespace, testenv.Config(t), options)
		must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Sharded().Complete(succeed))
		return o
	}
	first := start()
	first.create(t, "settings")
	open(t, first.url).sees("Namespaces of configmap This replica", "Cached objects 1")

	// The only namespace stays where it is.
	b := open(t, start().url)
	b.sees("Cached objects 0", "only its own share", "Namespaces of configmap Another replica", "Hashes 0-")
	b.looksRight("namespaces-overview")
}
