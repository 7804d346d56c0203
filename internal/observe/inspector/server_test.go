package inspector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// The tests here play the controllers' part. Those of pkg/manager use real ones.

func newInspector() *Inspector {
	return New(Operator{
		Informers:  func() []*informer.Informer { return nil },
		Members:    func() map[string]error { return nil },
		CatchingUp: func() bool { return false },
		Replica:    func() api.Replica { return api.Replica{} },
		Resources: func(context.Context, string, schema.GroupVersion) ([]metav1.APIResource, error) {
			return nil, errors.New("there is no server")
		},
	})
}

// played is a controller with one source, and seven keys in its queue.
type played struct {
	schedule.ControllerObserver
	source  *schedule.Source
	pending map[schedule.Name]schedule.Pending
}

func play(in *Inspector, name string, source schedule.Source) played {
	p := played{source: &source, pending: map[schedule.Name]schedule.Pending{}}
	p.ControllerObserver = in.Observe(schedule.Controller{
		Name: name, Workers: 1, Queued: func() int { return 7 }, Started: func() bool { return true }, Pending: maps.All(p.pending),
		Explain:     func(key schedule.Name) schedule.Explanation { return schedule.Explanation{Pending: p.pending[key]} },
		Shard:       func(schedule.Name) (_ schedule.Shard, known bool) { return },
		LostWakeUps: func() map[string]uint64 { return nil },
	})
	p.SourceStarting(p.source)
	return p
}

func forKind(group, kind string) schedule.Source {
	return schedule.Source{Name: "For", Kind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind}}
}

func named(namespace, name string) schedule.Name {
	return schedule.Name{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
}

func (p played) reconcile(namespace, name string, r schedule.Report) {
	p.reconcileIn("", namespace, name, r)
}

func (p played) reconcileIn(cluster, namespace, name string, r schedule.Report) {
	r.Key, r.Began = named(namespace, name), time.Now()
	r.Key.Cluster = cluster
	r.Causes = []schedule.Cause{{Trigger: schedule.InitialList, Source: p.source}}
	p.Woke(r.Key, r.Causes[0])
	p.Began(r.Key, r.Began)
	if delete(p.pending, r.Key); r.Retried {
		p.pending[r.Key] = schedule.Pending{Awaits: schedule.ForBackOff}
	}
	p.Finished(r)
}

func request(in *Inspector, method, host, path string) *httptest.ResponseRecorder {
	req, resp := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	req.Host = host
	in.Handler().ServeHTTP(resp, req)
	return resp
}

func ask[T any](t *testing.T, in *Inspector, path string) (answer T) {
	t.Helper()
	resp := request(in, http.MethodGet, "localhost", api.Root+path)
	if _, failure := any(answer).(api.Failure); failure == (resp.Code == http.StatusOK) {
		t.Fatalf("%s: status %d: %s", path, resp.Code, resp.Body)
	}
	if err := json.Unmarshal(resp.Body.Bytes(), &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOtherHostsAndMethodsAreRefused(t *testing.T) {
	in := newInspector()
	for _, path := range []string{"/", "/app.js", api.Root + "overview"} {
		for host, allowed := range map[string]bool{
			"localhost": true, "LocalHost:9000": true, "127.0.0.1:8082": true, "[::1]": true, "[::1]:8082": true,
			"": false, "example.com": false, "localhost.example.com:8082": false, "127.0.0.1.example.com": false, "0.0.0.0:8082": false,
		} {
			resp := request(in, http.MethodGet, host, path)
			if allowed && resp.Code != http.StatusOK || !allowed && resp.Code != http.StatusForbidden {
				t.Errorf("%s for the host %q: status %d", path, host, resp.Code)
			}
			equal(t, resp.Header().Get("Cross-Origin-Resource-Policy"), "same-origin")
			if policy := resp.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
				t.Errorf("%s has the policy %q", path, policy)
			}
		}
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
			equal(t, request(in, method, "localhost", path).Code, http.StatusMethodNotAllowed)
		}
	}
}

func TestThePageIsWholeAndNamesNoOtherSite(t *testing.T) {
	in := newInspector()
	files, err := fs.ReadDir(page, "page")
	if err != nil || len(files) == 0 {
		t.Fatalf("the page has no files: %v", err)
	}
	reference := regexp.MustCompile(`(?:from "\./|(?:href|src)=")([\w.]+)"`)
	for _, file := range files {
		resp := request(in, http.MethodGet, "localhost", "/"+file.Name())
		text := strings.ReplaceAll(resp.Body.String(), "http://www.w3.org/2000/svg", "")
		if resp.Header().Get("Content-Type") == "" || strings.Contains(text, "://") {
			t.Errorf("%s has no type, or has a URL", file.Name())
		}
		for _, match := range reference.FindAllStringSubmatch(text, -1) {
			if request(in, http.MethodGet, "localhost", "/"+match[1]).Code != http.StatusOK {
				t.Errorf("%s needs %s, which is missing", file.Name(), match[1])
			}
		}
	}
}

func TestBadRequestsAreExplained(t *testing.T) {
	in := newInspector()
	standby := newInspector()
	standby.operator.Replica = func() api.Replica { return api.Replica{Lease: "l", Identity: "a", Holder: "b"} }
	equal(t, ask[api.Failure](t, standby, "timeline?kind=pod&name=a").Message, `no kind "pod" is watched here, and this replica is a standby; ask the leader, b`)
	for _, group := range []string{"a.example", "b.example"} {
		c := play(in, group, forKind(group, "Policy"))
		c.reconcile("east", "x", schedule.Report{})
		c.reconcile("west", "x", schedule.Report{})
	}
	for path, want := range map[string]string{
		"nothing":                               "nothing at this path",
		"keys?limit=0":                          "from 1 to 1000",
		"keys?state=sad":                        "one of [looping failing backingOff running queued scheduled]",
		"timeline?kind=policy&name=x&before=-1": "the number of an entry",
		"controller?name=c":                     `no controller named "c"`,
		"timeline?name=x":                       "either a kind or a controller",
		"timeline?kind=pod&name=x":              "it has Policy.a.example, Policy.b.example",
		"timeline?kind=policies&name=x":         "add the group",
		"timeline?kind=policy.a.example&name=x": "name one: east, west",
	} {
		if got := ask[api.Failure](t, in, path).Message; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestTimelinesAreFoundByKindOrController(t *testing.T) {
	in := newInspector()
	play(in, "nodes", forKind("", "Node")).reconcile("", "n1", schedule.Report{})
	play(in, "sites", forKind("a.example", "Site")).reconcile("shop", "web", schedule.Report{RequeueAfter: time.Minute})
	play(in, "sites", schedule.Source{Name: "source.Channel"}).reconcile("", "{a 1}", schedule.Report{Retried: true})
	play(in, "manual", schedule.Source{Name: "source.Kind", Kind: forKind("", "Pod").Kind}).reconcile("shop", "web", schedule.Report{Err: errors.New("no")})
	play(in, "jobs", forKind("batch", "Job")).reconcile("shop", "web", schedule.Report{Cancelled: true})
	for query, want := range map[string]string{
		"kind=job&name=web":                     "jobs cancelled",
		"kind=Node&name=n1&namespace=ignored":   "nodes success",
		"kind=sites.a.example&name=web":         "sites requeueAfter",
		"kind=site&name=web&namespace=other":    "",
		"kind=sites%232&name=%7Ba+1%7D":         "sites#2 requeue",
		"controller=sites%232&name=%7Ba+1%7D":   "sites#2 requeue",
		"kind=pod&name=web&namespace=shop":      "manual terminalError",
		"controller=manual&name=web&limit=1000": "manual terminalError",
	} {
		var got []string
		for _, e := range ask[api.Timeline](t, in, "timeline?"+query).Entries {
			got = append(got, e.Controller, string(e.Reconcile.Result))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestKeysComeAndGoWithTheirStates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInspector()
		c := play(in, "sites", forKind("", "Site"))
		listed := func(keys []api.Key) (lines []string) {
			for _, key := range keys {
				lines = append(lines, fmt.Sprint(key.Name, key.States, key.Failures))
			}
			return lines
		}
		keys := func(query string) []string { return listed(ask[api.Keys](t, in, "keys?"+query).Keys) }

		c.reconcile("shop", "calm", schedule.Report{})
		c.reconcile("shop", "flaky", schedule.Report{Err: errors.New("no"), Retried: true})
		c.reconcile("shop", "flaky", schedule.Report{Err: errors.New("no"), Retried: true})
		c.reconcile("shop", "given-up", schedule.Report{Err: errors.New("no")})
		c.reconcile("shop", "hot", schedule.Report{})
		c.Looping(named("shop", "hot"), schedule.Loop{Paths: []string{"status.time"}})
		c.Began(named("shop", "slow"), time.Now())
		equal(t, keys(""), []string{"hot[looping] 0", "flaky[failing backingOff] 2", "given-up[failing] 1", "calm[] 0", "slow[running] 0"})
		equal(t, keys("state=backingOff"), []string{"flaky[failing backingOff] 2"})
		equal(t, keys("q=site/shop/CAL"), []string{"calm[] 0"})
		equal(t, keys("controller=other"), nil)
		equal(t, ask[api.Controller](t, in, "controller?name=sites").Keys, map[api.State]int{api.Looping: 1, api.Failing: 2, api.BackingOff: 1, api.Running: 1, api.Queued: 0, api.Scheduled: 0})

		time.Sleep(stuckAfter)
		c.reconcile("shop", "flaky", schedule.Report{})
		equal(t, listed(ask[api.Overview](t, in, "overview").Attention), []string{"slow[running] 0", "given-up[failing] 1"})

		c.Looping(named("shop", "hot"), schedule.Loop{Suspected: true})
		equal(t, ask[api.Overview](t, in, "overview").Attention[0].Loop.Suspected, true)
		c.Looping(named("shop", "hot"), schedule.Loop{Paths: []string{"status.time"}})
		time.Sleep(loopEnds)
		c.Slowed(named("shop", "hot"), time.Second)
		equal(t, ask[api.Overview](t, in, "overview").Attention[0].Loop.Paths, []string{"status.time"})

		in.controllers[0].Dropped(named("shop", "given-up"))
		equal(t, keys("state=failing"), nil)

		c.Stopped()
		equal(t, len(ask[api.Overview](t, in, "overview").Controllers), 0)
		equal(t, ask[api.Timeline](t, in, "timeline?kind=site&name=flaky").Total, 3)
	})
}

func TestChartsAndRatesFollowTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInspector()
		c := play(in, "sites", forKind("", "Site"))
		go in.Sample(t.Context())
		time.Sleep(time.Second / 2)
		for range chartSamples + 20 {
			c.reconcile("", "a", schedule.Report{Took: time.Second / 4, Wait: time.Second})
			c.reconcile("", "b", schedule.Report{Took: 3 * time.Second / 4, Err: errors.New("no")})
			time.Sleep(time.Second)
		}
		got := ask[api.Controller](t, in, "controller?name=sites")
		equal(t, len(got.Samples), chartSamples)
		equal(t, got.Samples[0], api.Sample{Depth: 7, Reconciles: 2, Errors: 1, MeanSeconds: 0.5, MaxSeconds: 0.75, MeanWait: 0.5})
		equal(t, []float64{got.Rate, got.ErrorRate, got.Sources[0].Rate}, []float64{2, 1, 2})

		time.Sleep(rateSamples / 2 * time.Second)
		equal(t, ask[api.Controller](t, in, "controller?name=sites").Rate, 1)
	})
}

func TestEverythingThatGrowsWithKeysIsBounded(t *testing.T) {
	in := newInspector()
	c := play(in, "sites", forKind("", "Site"))
	for i := range maxKeyStates + 10 {
		c.reconcile("", fmt.Sprint(i), schedule.Report{Err: errors.New("no")})
	}
	equal(t, ask[api.Keys](t, in, "keys?state=failing").Total, maxKeyStates)

	const runs = 10_000 // whose writes are twice what fits
	for range runs {
		c.reconcile("", "busy", schedule.Report{Writes: make([]hooks.Write, maxWrites+5)})
	}
	busy := ask[api.Timeline](t, in, "timeline?kind=site&name=busy&limit=2")
	if busy.Total > runs/2 || len(busy.Entries) != 2 || busy.Entries[0].Reconcile.MoreWrites != 5 {
		t.Errorf("the busy key has %d entries, the newest of which are %+v", busy.Total, busy.Entries)
	}
	equal(t, ask[api.Timeline](t, in, "timeline?kind=site&name=0").Total, 1)
}

func TestAWriteTellsItsOutcomeWhereThatIsNotPlain(t *testing.T) {
	in := newInspector()
	play(in, "sites", forKind("", "Site")).reconcile("", "a", schedule.Report{Writes: []hooks.Write{
		{Outcome: change.Updated}, {Outcome: change.Unchanged}, {Outcome: change.NotStored}, {Outcome: change.Unknown},
	}})
	var got []api.WriteOutcome
	for _, w := range ask[api.Timeline](t, in, "timeline?kind=site&name=a").Entries[0].Reconcile.Writes {
		got = append(got, w.Outcome)
	}
	equal(t, got, []api.WriteOutcome{"", api.ChangedNothing, "", api.MayHaveBeenStored})
}
