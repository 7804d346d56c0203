package inspector

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/inspector/api"
)

func TestATimelineIsOfOneCluster(t *testing.T) {
	in := newInspector()
	site := forKind("", "Site")
	fleet, hub := play(in, "fleet", site), play(in, "hub", site)
	fleet.reconcileIn("eu", "shop", "web", schedule.Report{Err: errors.New("no")})
	fleet.reconcileIn("us/1", "shop", "web", schedule.Report{})
	fleet.reconcileIn("us/1", "blog", "web", schedule.Report{})
	fleet.reconcileIn("eu", "shop", "alone", schedule.Report{})
	hub.reconcile("shop", "web", schedule.Report{})
	var copies []hooks.Write
	for i := range 12 {
		copies = append(copies, hooks.Write{Cluster: fmt.Sprintf("c%02d", i), Kind: site.Kind, Key: named("shop", "copy").NamespacedName})
	}
	hub.reconcile("shop", "original", schedule.Report{Writes: copies})

	for query, want := range map[string]string{
		"name=alone":                             `"eu" shop: 1 entries, 1 keys, also in []`,
		"name=alone&cluster=":                    `"" : 0 entries, 0 keys, also in ["eu"]`,
		"name=web&cluster=eu":                    `"eu" shop: 1 entries, 1 keys, also in ["" "us/1"]`,
		"name=web&cluster=":                      `"" shop: 1 entries, 1 keys, also in ["eu" "us/1"]`,
		"name=web&namespace=blog":                `"us/1" blog: 1 entries, 1 keys, also in []`,
		"name=web&namespace=shop&cluster=us%2F1": `"us/1" shop: 1 entries, 1 keys, also in ["" "eu"]`,
		"name=copy&cluster=c11":                  `"c11" shop: 1 entries, 0 keys`,
	} {
		line := ask[api.Timeline](t, in, "timeline?kind=site&"+query)
		got := fmt.Sprintf("%q %s: %d entries, %d keys, also in %q", line.Object.Cluster, line.Object.Namespace, line.Total, len(line.Keys), line.OtherClusters)
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
	for query, want := range map[string]string{
		"kind=site&name=web":                `"web" is in 3 clusters, so name one: "" (the manager's), eu, us/1`,
		"controller=fleet&name=web":         `in 2 clusters, so name one: eu, us/1`,
		"kind=site&name=web&cluster=us%2F1": `in 2 namespaces, so name one: blog, shop`,
		"kind=site&name=copy":               `c08, c09, and 2 more`,
	} {
		if got := ask[api.Failure](t, in, "timeline?"+query).Message; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	for query, want := range map[string]int{"q=web": 4, "q=web+US/1": 2, "q=web&cluster=eu": 1, "cluster=": 2, "state=failing": 1} {
		if got := ask[api.Keys](t, in, "keys?"+query).Total; got != want {
			t.Errorf("%s finds %d keys, want %d", query, got, want)
		}
	}
}

func TestTheOverviewHasFailingClustersFirst(t *testing.T) {
	in := newInspector()
	in.operator.Members = func() map[string]error {
		return map[string]error{"b": nil, "a": nil, "z": errors.New(`bad token "hunter2"`)}
	}
	play(in, "fleet", forKind("", "Site")).reconcileIn("b", "shop", "web", schedule.Report{Err: errors.New("no")})
	want := []api.Cluster{
		{Name: "z", Error: `bad token "…"`, Keys: map[api.State]int{}},
		{Name: "a", Keys: map[api.State]int{}},
		{Name: "b", Keys: map[api.State]int{api.Failing: 1}},
	}
	if diff := cmp.Diff(want, ask[api.Overview](t, in, "overview").Clusters); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestARemovedClusterIsForgotten(t *testing.T) {
	in := newInspector()
	c, other := play(in, "sites", forKind("", "Site")), play(in, "nodes", forKind("", "Node"))
	c.reconcileIn("stays", "shop", "web", schedule.Report{Err: errors.New("no")})
	other.reconcileIn("c0", "", "n1", schedule.Report{})
	before := in.history.usage()
	for i := range 100 {
		key := named("shop", "web")
		key.Cluster = fmt.Sprint("c", i)
		c.reconcileIn(key.Cluster, key.Namespace, key.Name, schedule.Report{Err: errors.New("no"), Retried: true})
		c.Looping(key, schedule.Loop{Object: key})
		delete(c.pending, key)
		c.ClusterRemoved(key.Cluster)
	}
	if after := in.history.usage(); after != before {
		t.Errorf("the history was %+v, and is %+v", before, after)
	}
	if keys := ask[api.Keys](t, in, "keys").Keys; len(keys) != 2 || keys[0].Cluster != "stays" || keys[1].Controller != "nodes" {
		t.Errorf("the keys are %+v", keys)
	}
}
