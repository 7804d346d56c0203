package cluster

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// This is what makes the way through etcd honest. For a sibling in each workload,
// the test makes a twin by API requests alone, and compares the two, also after updates.
func TestObjectsPutIntoEtcdEqualThoseWrittenThroughTheAPI(t *testing.T) {
	contents := Contents{Resources: []string{protocol.Pods, protocol.Shards}, Objects: 120, Seed: 3}
	c, err := Start(t.Context(), t.TempDir(), contents)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	workloads := generate.Workloads(generate.NewSource(contents.Seed, 0), contents.Objects, nil)

	for resource, list := range map[string]client.ObjectList{protocol.Pods: &corev1.PodList{}, protocol.Shards: &api.ShardList{}} {
		p, err := c.Population(t.Context(), resource)
		check(t, err)
		if len(p.Keys) != contents.Objects || p.Workloads() != len(workloads) {
			t.Fatalf("%d %s in %d workloads, want %d in %d", len(p.Keys), resource, p.Workloads(), contents.Objects, len(workloads))
		}
		var twins []twin
		for i, w := range workloads {
			check(t, c.client.List(t.Context(), list, client.MatchingLabels{generate.WorkloadLabel: w.Name}))
			members, err := meta.ExtractList(list)
			check(t, err)
			if len(members) != w.Members {
				t.Fatalf("the server lists %d %s of %s, want %d", len(members), resource, w.Name, w.Members)
			}
			draft := p.storage.Draft(generate.NewSource(contents.Seed, uint64(1+i)), w)
			twins = append(twins, createTwin(t, c.client, draft, members[0].DeepCopyObject().(client.Object)))
		}
		for range 3 {
			for _, tw := range twins {
				tw.follow(t, c.client)
			}
			check(t, p.Update(t.Context(), 0, len(p.Keys)))
		}
	}
}

type twin struct{ derived, written client.Object }

func createTwin(t *testing.T, c client.Client, draft, derived client.Object) twin {
	draft.SetName(derived.GetName() + "-twin")
	if shard, ok := draft.(*api.Shard); ok {
		shard.Spec.KeyRange = derived.(*api.Shard).Spec.KeyRange
	}
	check(t, c.Create(t.Context(), draft, creator))
	if pod, ok := derived.(*corev1.Pod); ok {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: draft.GetName()}, Target: corev1.ObjectReference{Name: pod.Spec.NodeName}}
		check(t, c.SubResource("binding").Create(t.Context(), draft, binding))
	}
	derived.SetResourceVersion("")
	return twin{derived, draft}
}

// follow writes to the twin what has changed in the derived one, and compares them.
func (tw twin) follow(t *testing.T, c client.Client) {
	lastVersion := tw.derived.GetResourceVersion()
	for _, obj := range []client.Object{tw.derived, tw.written} {
		check(t, c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	}
	if tw.derived.GetResourceVersion() == lastVersion {
		t.Fatalf("%s was not updated", tw.derived.GetName())
	}
	switch written := tw.written.(type) {
	case *corev1.Pod:
		scheduled := written.Status.Conditions[len(written.Status.Conditions)-1]
		written.Status = *tw.derived.(*corev1.Pod).Status.DeepCopy()
		written.Status.Conditions[len(written.Status.Conditions)-1] = scheduled
		check(t, c.Status().Update(t.Context(), written, client.FieldOwner("kubelet")))
	case *api.Shard:
		derived := tw.derived.(*api.Shard).DeepCopy()
		written.Spec = derived.Spec
		check(t, c.Update(t.Context(), written, creator))
		written.Status = derived.Status
		check(t, c.Status().Update(t.Context(), written, client.FieldOwner("shard-operator")))
	}
	if diff := cmp.Diff(anonymous(t, tw.written), anonymous(t, tw.derived)); diff != "" {
		t.Fatalf("%s (-through the API +through etcd):\n%s", tw.derived.GetName(), diff)
	}
}

var chosenByServer = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z|` + generate.TokenVolumePrefix + `\w{5}`)

// anonymous returns obj as JSON, without what no two objects share.
func anonymous(t *testing.T, obj runtime.Object) string {
	o := obj.DeepCopyObject().(client.Object)
	o.SetName("")
	o.SetUID("")
	o.SetResourceVersion("")
	// Their order follows from the times.
	slices.SortFunc(o.GetManagedFields(), func(a, b metav1.ManagedFieldsEntry) int { return strings.Compare(a.Manager, b.Manager) })
	text, err := json.MarshalIndent(o, "", " ")
	check(t, err)
	return chosenByServer.ReplaceAllString(string(text), "")
}
