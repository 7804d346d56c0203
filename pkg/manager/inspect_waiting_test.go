package manager_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func backOffFor(delay time.Duration) workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](delay, delay)
}

func (in *inspected) createConfigMap(name string) *corev1.ConfigMap {
	in.t.Helper()
	cm := &corev1.ConfigMap{ObjectMeta: in.named(name), Data: map[string]string{"a": "1"}}
	must(in.t, in.user.Create(in.t.Context(), cm))
	return cm
}

// keyIn waits until the one key of a ConfigMap has just these states.
func (in *inspected) keyIn(name string, states ...api.State) api.Key {
	in.t.Helper()
	return inspect(in, "timeline?kind=cm&name="+name, func(line api.Timeline) bool {
		return len(line.Keys) == 1 && slices.Equal(line.Keys[0].States, states)
	}).Keys[0]
}

// notes waits until an object has a note with that reason and phrase.
func (in *inspected) notes(kind, name string, reason api.Reason, phrase string) api.Timeline {
	in.t.Helper()
	return inspect(in, fmt.Sprintf("timeline?kind=%s&name=%s&namespace=%s", kind, name, in.namespace), func(line api.Timeline) bool {
		return slices.ContainsFunc(line.Notes, func(n api.Note) bool { return n.Reason == reason && strings.Contains(n.Message, phrase) })
	})
}

func TestTheInspectorSaysWhenAKeyRunsNext(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).WithOptions(controller.Options{RateLimiter: backOffFor(time.Hour)}).
		Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			switch req.Name {
			case "failing":
				return reconcile.Result{}, errors.New("no disk")
			case "terminal":
				return reconcile.Result{}, reconcile.TerminalError(errors.New("no disk"))
			}
			return reconcile.Result{RequeueAfter: time.Hour}, nil
		})))
	failing, timer := in.createConfigMap("failing"), in.createConfigMap("timer")
	in.createConfigMap("terminal")
	start(t, in)

	for _, key := range []api.Key{in.keyIn("failing", api.Failing, api.BackingOff), in.keyIn("timer", api.Scheduled)} {
		if pause := key.Next.Due.Sub(key.Last); pause < time.Hour || pause > 2*time.Hour || key.Terminal || key.Absent != "" {
			t.Errorf("%+v runs next after %s", key, pause)
		}
	}
	if key := in.keyIn("terminal", api.Failing); !key.Terminal || key.Next != nil {
		t.Errorf("after a terminal error the key is %+v", key)
	}

	edited := time.Now()
	in.patch(failing, `{"data":{"a":"2"}}`)
	run := inspect(in, "timeline?kind=cm&name=failing", func(line api.Timeline) bool { return line.Total == 2 }).Entries[0].Reconcile
	if len(run.Causes) != 1 || run.Causes[0].Trigger != "update" || run.Wait > time.Since(edited).Seconds() {
		t.Errorf("the run after an edit is %+v", run)
	}

	must(t, in.user.Delete(t.Context(), timer))
	in.notes("cm", "timer", api.ObjectDeleted, "deleted")
	inspect(in, "keys?q=timer", func(found api.Keys) bool { return found.Total == 1 && found.Keys[0].Absent == api.Deleted })
	in.createConfigMap("timer")
	inspect(in, "timeline?kind=cm&name=timer", func(line api.Timeline) bool { return line.Keys[0].Absent == "" && len(line.Notes) == 0 })
	in.notes("cm", "absent", api.ObjectNotCached, "not in the cache")
}

func TestTheInspectorFindsAKeyThatWaitsBehindThousands(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	queues, failed := make(chan requestQueue, 1), false
	request := func(name string) reconcile.Request {
		return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: in.namespace, Name: name}}
	}
	must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).WithOptions(controller.Options{RateLimiter: backOffFor(time.Millisecond)}).
		WatchesRawSource(source.Func(func(_ context.Context, q requestQueue) error {
			queues <- q
			return nil
		})).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if req.Name != "retried" || failed {
				<-ctx.Done()
				return reconcile.Result{}, nil
			}
			q := <-queues
			q.Add(request("slow"))
			for i := range 1999 {
				q.Add(request(fmt.Sprint("filler-", i)))
			}
			failed = true
			return reconcile.Result{}, errors.New("no disk")
		})))
	start(t, in)
	inspect(in, "controller?name=configmap", func(c api.Controller) bool { return c.Started })
	in.createConfigMap("retried")
	if next := in.keyIn("retried", api.Failing, api.Queued).Next; next.Causes[0].Trigger != "retry" {
		t.Errorf("the retry that is due is %+v", next)
	}

	created := time.Now()
	in.createConfigMap("late")
	next := in.keyIn("late", api.Queued).Next
	if c := next.Causes[0]; c.Trigger != "create" || c.Manager != "the-user" || next.Due.Before(created) || *next.Position != (api.Position{Ahead: 2000, Workers: 1}) {
		t.Errorf("the key at the end of the line is %+v, at %+v", next, next.Position)
	}

	in.keyIn("slow", api.Running)
	in.patch(in.createConfigMap("slow"), `{"data":{"a":"`+secretValue+`"}}`)
	inspect(in, "timeline?kind=cm&name=slow", func(line api.Timeline) bool {
		next := line.Keys[0].Next
		return slices.Equal(line.Keys[0].States, []api.State{api.Running, api.Queued}) && len(next.Causes) == 2 && slices.Equal(next.Causes[1].Paths, []string{"data.a"})
	})
	inspect(in, "controller?name=configmap", func(c api.Controller) bool { return c.Keys[api.Queued] == 2002 && c.Keys[api.BackingOff] == 0 })
	inspect(in, "keys?state=queued&limit=2", func(found api.Keys) bool {
		return found.Total == 2002 && len(found.Keys) == 2 && found.Keys[0].Name == "retried" && found.Keys[1].Name == "filler-0"
	})
}

func TestTheInspectorSaysWhatItCantKnowOfACustomQueue(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	options := controller.Options{NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) requestQueue {
		return workqueue.NewTypedRateLimitingQueue(backOffFor(time.Hour))
	}}
	must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).WithOptions(options).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if req.Name == "slow" {
				<-ctx.Done()
			}
			return reconcile.Result{}, errors.New("no disk")
		})))
	failing := in.createConfigMap("failing")
	start(t, in)
	if next := in.keyIn("failing", api.Failing, api.BackingOff).Next; !next.CustomQueue || !next.Due.IsZero() {
		t.Errorf("the retry is %+v", next)
	}
	in.createConfigMap("slow")
	in.keyIn("slow", api.Running)
	in.patch(failing, `{"data":{"a":"2"}}`)
	if next := in.keyIn("failing", api.Failing, api.Queued).Next; !next.CustomQueue || next.Position != nil || next.Causes[0].Trigger != "update" {
		t.Errorf("the run for an edit is %+v", next)
	}
}

func TestTheInspectorExplainsAKeyOfTheProgramsOwnType(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	c, err := controller.NewTyped("numbers", in, controller.TypedOptions[int]{
		Reconciler: reconcile.TypedFunc[int](func(context.Context, int) (reconcile.Result, error) { return reconcile.Result{}, nil }),
	})
	must(t, err)
	must(t, c.Watch(source.TypedFunc[int](func(_ context.Context, q workqueue.TypedRateLimitingInterface[int]) error {
		q.AddAfter(7, time.Hour)
		return nil
	})))
	start(t, in)
	inspect(in, "timeline?kind=numbers&name=7", func(line api.Timeline) bool {
		return len(line.Keys) == 1 && line.Keys[0].Next != nil && line.Keys[0].Next.Causes[0].Trigger == "timer"
	})
}

func TestTheInspectorSaysWhichReplicaToAsk(t *testing.T) {
	t.Parallel()
	options := manager.Options{LeaderElection: true, LeaderElectionID: "asked"}
	leader := newInspected(t, options)
	other := leader.replica(options)
	for _, in := range []*inspected{leader, other} {
		must(t, builder.ControllerManagedBy(in).For(&corev1.Secret{}).Complete(reconcileNothing))
		must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).Sharded().Complete(reconcileNothing))
	}
	must(t, leader.user.Create(t.Context(), &corev1.Secret{ObjectMeta: leader.named("s")}))
	start(t, leader)
	identity := inspect(leader, "overview", func(o api.Overview) bool { return o.Replica.Holder != "" }).Replica.Identity
	start(t, other)
	inspect(other, "timeline?kind=secret&name=s", func(line api.Timeline) bool {
		return line.Object.Namespace == other.namespace && len(line.Notes) == 1 && line.Notes[0].Message == "this replica is a standby; ask the leader, "+identity
	})
	inspect(leader, "timeline?kind=secret&name=s", func(line api.Timeline) bool { return line.Total == 1 && len(line.Notes) == 0 })

	inspect(other, "overview", func(o api.Overview) bool {
		return len(o.Replica.Shards) == 2 && o.Replica.Shards[0].Count == o.Replica.Shards[1].Count
	})
	elsewhere := 0
	const objects = 20
	for i := range objects {
		name := leader.createConfigMap(fmt.Sprint("c", i)).Name
		line := inspect(other, "timeline?kind=cm&name="+name, func(line api.Timeline) bool {
			return len(line.Notes) == 0 && line.Total > 0 || len(line.Notes) == 1 && line.Notes[0].Message == "another replica holds its shard; ask "+identity
		})
		if line.Total == 0 {
			elsewhere++
			leader.told("cm", name, "success: ")
		}
	}
	if elsewhere == 0 || elsewhere == objects {
		t.Errorf("%d of %d objects are said to be with the other replica", elsewhere, objects)
	}
}

func TestTheInspectorSaysWhyAControllerHasNotStarted(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	missing := &unstructured.Unstructured{}
	missing.SetAPIVersion("absent.example/v1")
	missing.SetKind("Gizmo")
	must(t, builder.ControllerManagedBy(in).For(&corev1.ConfigMap{}).Owns(missing).Complete(reconcileNothing))
	in.createConfigMap("waiting")
	start(t, in)
	in.notes("cm", "waiting", api.NotStarted, `no matches for kind "Gizmo"`)
	in.notes("gizmo", "any", api.NotStarted, `no matches for kind "Gizmo"`)
	if next := in.keyIn("waiting", api.Queued).Next; next.Priority >= 0 || next.Causes[0].Trigger != "initial_list" {
		t.Errorf("the key of the first list is %+v", next)
	}

	denied := &inspected{t: t, address: freeAddress(), namespace: in.namespace}
	denied.Manager = newManager(t, testenv.User(t, "uninspected"), manager.Options{
		InspectBindAddress: denied.address, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{in.namespace: {}}},
	})
	must(t, builder.ControllerManagedBy(denied).Named("denied").For(&corev1.Secret{}).Complete(reconcileNothing))
	start(t, denied)
	denied.notes("secret", "any", api.NotStarted, "")
	denied.notes("secret", "any", api.WatchFailing,
		`secrets in namespace "`+in.namespace+`"; grant this rule in a Role there: {apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"]}`)
}

func TestTheInspectorExplainsAnObjectThatIsFilteredOrUndecodable(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	none := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
	must(t, builder.ControllerManagedBy(in).For(&testapi.Widget{}, builder.WithPredicates(predicate.Funcs{}, none)).Complete(reconcileNothing))
	odd := &unstructured.Unstructured{}
	must(t, odd.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"test.vane.dev/v1","kind":"Widget","metadata":{"namespace":%q,"name":"odd"},"spec":{"size":%q}}`, in.namespace, secretValue)))
	must(t, errors.Join(in.user.Create(t.Context(), odd), in.user.Create(t.Context(), &testapi.Widget{ObjectMeta: in.named("ignored")})))
	start(t, in)
	in.notes("widget", "ignored", api.FilteredOut, "predicate 2")
	in.notes("widget", "odd", api.Undecodable, "its Go type")
}

func TestTheInspectorTellsNothingAsNewsThatIsNone(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	c := client.WithFieldOwner(in.GetClient(), "the-operator")
	owner := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: in.namespace, Name: "w"}}
	twice := handler.Funcs{UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q requestQueue) {
		q.Add(owner)
		q.Add(owner)
	}}
	must(t, builder.ControllerManagedBy(in).For(&testapi.Widget{}).TrackReads().
		Watches(&corev1.ConfigMap{}, twice).WatchesMetadata(&corev1.ConfigMap{}, twice).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, errors.Join(
				c.Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: "pages"}, &corev1.ConfigMap{}),
				c.Apply(ctx, corev1ac.ConfigMap("cached", in.namespace).WithData(map[string]string{"a": "1"})),
				c.Apply(ctx, corev1ac.ServiceAccount("uncached", in.namespace)))
		})))
	pages := in.createConfigMap("pages")
	must(t, c.Apply(t.Context(), corev1ac.ConfigMap("cached", in.namespace).WithData(map[string]string{"a": "1"})))
	must(t, in.user.Create(t.Context(), &testapi.Widget{ObjectMeta: in.named("w")}))
	start(t, in)
	in.told("widget", "w", "success: ")
	in.patch(pages, `{"data":{"a":"2"}}`)

	var news, sources []string
	inspect(in, "timeline?kind=widget&name=w", func(line api.Timeline) bool {
		news, sources = nil, nil
		for _, e := range slices.Backward(line.Entries) {
			for _, c := range e.Reconcile.Causes {
				if sources = append(sources, strings.Split(c.Via, " and ")...); c.SameAs.IsZero() {
					news = append(news, fmt.Sprint(c.Trigger, " ", c.Others))
				}
			}
			for _, w := range e.Reconcile.Writes {
				if w.Outcome != api.ChangedNothing {
					news = append(news, w.Object.Name)
				}
			}
		}
		return slices.Contains(sources, "TrackReads") && slices.Contains(sources, "Watches")
	})
	if want := []string{"initial_list 0", "uncached", "update 0"}; !slices.Equal(news, want) {
		t.Errorf("the news are %q, want %q", news, want)
	}

	for query, want := range map[string]string{"cm/pages": "pages", "sa+unc": "uncached", "configmaps+cache": "cached"} {
		inspect(in, "keys?q="+query, func(found api.Keys) bool {
			return found.Total == 0 && found.OthersTotal == 1 && found.Others[0].Name == want
		})
	}
	inspect(in, "keys?q=widgets.test.vane.dev/w", func(found api.Keys) bool { return found.Total == 1 && found.OthersTotal == 0 })
}

func TestAHotLoopThroughChildrenNamesOnlyTheProgramsField(t *testing.T) {
	t.Parallel()
	in := newInspected(t, manager.Options{})
	must(t, builder.ControllerManagedBy(in).For(&corev1.Secret{}).
		Complete(reconcile.AsReconciler(in.GetClient(), ownerFunc(func(ctx context.Context, owner *corev1.Secret) error {
			child := &corev1.ConfigMap{ObjectMeta: in.named("child"), Data: map[string]string{"now": time.Now().String()}}
			return children.For(in.GetClient(), owner, &corev1.ConfigMap{}).Apply(ctx, child)
		}))))
	must(t, in.user.Create(t.Context(), &corev1.Secret{ObjectMeta: in.named("owner")}))
	start(t, in)
	line := inspect(in, "timeline?kind=secret&name=owner", func(line api.Timeline) bool {
		return len(line.Keys) == 1 && line.Keys[0].Loop != nil && len(line.Keys[0].Loop.Paths) > 0
	})
	loop, echo := line.Keys[0].Loop.Paths, line.Entries[0].Reconcile.Causes[0].Paths
	if want := []string{"data.now"}; !slices.Equal(loop, want) || !slices.Equal(echo, want) {
		t.Errorf("the loop rewrites %q and its last event has changed %q, want %q", loop, echo, want)
	}
}

type ownerFunc func(context.Context, *corev1.Secret) error

func (f ownerFunc) Reconcile(ctx context.Context, owner *corev1.Secret) (reconcile.Result, error) {
	return reconcile.Result{}, f(ctx, owner)
}
