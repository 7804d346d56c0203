package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector"
	"github.com/vane/vane/internal/observe/inspector/api"
)

func runWhy(args ...string) (string, error) {
	return execute(append([]string{"why"}, args...)...)
}

// serveInspector returns the URL of an inspector in which Site web has failed
// three times, in each of two namespaces.
func serveInspector(t *testing.T) string {
	in := inspector.New(inspector.Operator{
		Informers: func() []*informer.Informer { return nil }, Replica: func() api.Replica { return api.Replica{} }, CatchingUp: func() bool { return false },
	})
	c := in.Observe(schedule.Controller{
		Name: "site", Started: func() bool { return true }, Pending: func(func(schedule.Name, schedule.Pending) bool) {},
		Explain: func(schedule.Name) (none schedule.Explanation) { return none },
		Shard:   func(schedule.Name) (_ schedule.Shard, known bool) { return },
	})
	source := &schedule.Source{Name: "For", Kind: schema.GroupVersionKind{Kind: "Site"}}
	c.SourceStarting(source)
	for i := range 6 {
		c.Finished(schedule.Report{
			Key: schedule.Name{NamespacedName: types.NamespacedName{Namespace: []string{"east", "west"}[i%2], Name: "web"}}, Began: time.Now(),
			Causes: []schedule.Cause{{Trigger: schedule.Resync, Source: source}}, Err: errors.New("no disk"),
		})
	}
	server := httptest.NewServer(in.Handler())
	t.Cleanup(server.Close)
	return server.URL
}

func TestWhyAsksTheInspectorThatTheVariableNames(t *testing.T) {
	url := serveInspector(t)
	t.Setenv("VANE_INSPECT", url[strings.LastIndex(url, ":"):])
	out, err := runWhy("sites/web", "-n", "west", "--limit", "2")
	if err != nil || !strings.HasPrefix(out, "Site west/web\n") || strings.Count(out, "error   no disk") != 2 || !strings.Contains(out, "(1 older") {
		t.Errorf("got %v, and:\n%s", err, out)
	}

	out, err = runWhy("sites/web", "-n", "west", "--before", regexp.MustCompile(`--before (\d+)`).FindStringSubmatch(out)[1])
	if err != nil || strings.Count(out, "error   no disk") != 1 || strings.Contains(out, "older") {
		t.Errorf("got %v, and as the older entries:\n%s", err, out)
	}

	out, err = runWhy("site/web", "-n", "east", "-o", "json")
	var timeline api.Timeline
	if err := errors.Join(err, json.Unmarshal([]byte(out), &timeline)); err != nil || len(timeline.Entries) != 3 || timeline.Keys[0].Failures != 3 {
		t.Errorf("got %v, and:\n%s", err, out)
	}
}

func TestWhyNamesWhatIsWrongInOneLine(t *testing.T) {
	other, gone := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer other.Close()
	t.Setenv("VANE_INSPECT", serveInspector(t))
	gone.Close()
	for args, want := range map[string]string{
		"":                                  "name one object",
		"web":                               "is not KIND/NAME",
		"site/web":                          "name one: east, west",
		"site/web -n north":                 "remembers no reconcile, event or write of Site north/web",
		"pod/web":                           `no kind "pod"; it has Site`,
		"site/web -o yaml":                  "use text or json",
		"site/web --limit 0":                "from 1 to 1000",
		"site/web --inspector :99999":       "no address of an inspector",
		"site/web --inspector 8082":         "no address of an inspector",
		"site/web --inspector " + gone.URL:  "no inspector answers at",
		"site/web --inspector " + other.URL: "is that the inspector's port?",
	} {
		if out, err := runWhy(strings.Fields(args)...); err == nil || out != "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("why %s: got %q and %v, want %q", args, out, err, want)
		}
	}
}

func TestWhyPrintsTheOldestFirstAndEscapesControlCharacters(t *testing.T) {
	at := time.Date(2026, 1, 2, 15, 4, 5, 0, time.Local)
	site := api.Object{Kind: api.Kind{Kind: "Site"}, Namespace: "shop", Name: "web"}
	pages := api.Object{Kind: api.Kind{Kind: "ConfigMap"}, Namespace: "shop", Name: "pages"}
	got := timelineText(api.Timeline{
		Now: at, Object: site, Total: 3,
		Keys: []api.Key{{
			Controller: "site", States: []api.State{api.Looping, api.Failing, api.BackingOff}, Failures: 2, Error: "a\nb",
			Loop: &api.Loop{Rewrites: pages, Paths: []string{"data.a"}, Contested: true, Rival: "helm"},
		}},
		Entries: []api.Entry{
			{Time: at, Controller: "site", Reconcile: &api.Reconcile{
				Key: site, ID: "1234", Result: api.Error, Error: "\x1b[2J\u202e", Wait: 0.0000123, Duration: 0.12345,
				Causes: []api.Cause{{Trigger: "retry"}, {Trigger: "take_over"}, {Trigger: "echo", Object: &site, Via: "For", Others: 2}},
				Writes: []api.Write{{Verb: "patch", Object: site, Subresource: "status", Error: "Conflict"}, {Verb: "update", Object: site, Outcome: api.ChangedNothing}},
			}},
			{Time: at.Add(-time.Second), Controller: "site", Filtered: &api.Filtered{Predicate: 1, Cause: api.Cause{
				Trigger: "update", Object: &pages, Via: "Owns", Change: api.Change{Manager: "helm", Paths: []string{"data.a", "data.b"}, MorePaths: 3},
			}}},
			{Time: at.Add(-24 * time.Hour), Controller: "backup", Reconcile: &api.Reconcile{
				Key: pages, Result: api.RequeueAfter, RequeueAfter: 90, Causes: []api.Cause{{Trigger: "create", Object: &site, Via: "Watches"}},
			}},
		},
	})
	const want = `Site shop/web
  site: hot loop: it fights with helm over data.a of ConfigMap shop/pages
  site: failing, 2 in a row: a\nb
  site: backing off

Jan 1 15:04:05.000  backup, for ConfigMap shop/pages: succeeded, again in 1m30s (waited 0s, ran 0s)
  why     create of this Site via Watches

15:04:04.000  site: filtered out by predicate 1
  event   update of ConfigMap shop/pages by helm via Owns
            data.a, data.b, and 3 more

15:04:05.000  site: failed (waited 12µs, ran 120ms)
  why     retry
  why     take over
  why     echo of this Site via For, and 2 more
  tried   patch status of this Site, which failed: Conflict
  no-op   update this Site (changed nothing)
  error   \u001b[2J\u202e
  log     reconcileID 1234
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhySaysWhatAKeyWaitsFor(t *testing.T) {
	now := time.Date(2026, 1, 2, 15, 4, 5, 0, time.Local)
	site := api.Object{Kind: api.Kind{Kind: "Site"}, Namespace: "shop", Name: "web"}
	key := func(controller string, next api.NextRun, states ...api.State) api.Key {
		return api.Key{Controller: controller, States: states, Next: &next}
	}
	edit, before := []api.Cause{{Trigger: "update", Object: &site, Via: "For", Change: api.Change{Paths: []string{"spec.size"}}}}, now.Add(-12*time.Second)
	got := timelineText(api.Timeline{Now: now, Object: site, Notes: []api.Note{{Controller: "a", Message: "it has\x1b not started"}}, Keys: []api.Key{
		key("b", api.NextRun{Due: now.Add(41 * time.Second), Causes: edit}, api.BackingOff),
		key("c", api.NextRun{Due: now.Add(24 * time.Hour)}, api.Scheduled),
		key("d", api.NextRun{Due: now.Add(time.Second), Slowed: true}, api.Scheduled),
		key("e", api.NextRun{Due: before, Causes: edit, Position: &api.Position{Ahead: 2000, OtherNamespaces: 1, Workers: 4}}, api.Queued),
		key("f", api.NextRun{Due: before, Priority: -100, Position: &api.Position{Higher: 3, Workers: 4, ClusterWorkers: new(0)}}, api.Queued),
		key("g", api.NextRun{Due: before}, api.Running, api.Queued),
		key("h", api.NextRun{CustomQueue: true}, api.BackingOff),
		{Controller: "i", States: []api.State{api.Failing}, Failures: 1, Error: "no disk", Terminal: true},
		{Controller: "j"},
	}})
	const want = `Site shop/web
  a: it has\u001b not started
  b: backing off; runs next in 41s, at 15:04:46
  c: waiting for a timer; runs next in 24h0m0s, at Jan 3 15:04:05
  d: slowed down; runs next in 1s, at 15:04:06
  e: queued since 15:03:53 (12s), behind about 2000 keys, taking turns with 1 other namespace; the controller has 4 workers
    for   update of this Site via For
            spec.size
  f: queued since 15:03:53 (12s) at priority -100, behind 3 keys of a higher priority; its cluster is slow or not ready, and may have 0 of 4 workers
  g: running for 0s
  g: queued again since 15:03:53 (12s), for when this run ends
  h: backing off
  h: the program's own queue (NewQueue) has the key; Vane can't see its order or its delays
  i: failing, 1 in a row: no disk
  i: the error is terminal, so there is no retry; only an event runs it again
  j: nothing is queued
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := timelineText(api.Timeline{Object: site, Keys: []api.Key{{Controller: "j"}}}); got != "Site shop/web\n  j: nothing is queued; it runs at its next event\n" {
		t.Errorf("with nothing in its way, an idle key is %q", got)
	}
}

func TestWhyNamesTheClusterOfWhatIsElsewhere(t *testing.T) {
	at := time.Date(2026, 1, 2, 15, 4, 5, 0, time.Local)
	in := func(cluster, kind string) api.Object {
		return api.Object{Kind: api.Kind{Kind: kind}, Cluster: cluster, Namespace: "shop", Name: "web"}
	}
	got := timelineText(api.Timeline{Now: at, Object: in("eu\x1b", "Site"), ClusterError: "it is slow", Total: 1, Entries: []api.Entry{{
		Time: at, Controller: "hub", Reconcile: &api.Reconcile{
			Key: in("", "Site"), Result: api.Cancelled,
			Causes: []api.Cause{{Trigger: "update", Object: new(in("eu\x1b", "Site"))}},
			Writes: []api.Write{{Verb: "patch", Object: in("eu\x1b", "Secret")}, {Verb: "patch", Object: in("us", "Site")}},
		},
	}}})
	const want = `Site shop/web in cluster eu\u001b
  its cluster is not ready: it is slow

15:04:05.000  hub, for Site shop/web in the manager's cluster: cancelled (waited 0s, ran 0s)
  why     update of this Site
  wrote   patch Secret shop/web
  wrote   patch Site shop/web in cluster us
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
