package informer_test

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

const notCovered = "not covered"

// part is a partition behind a tap of its own, so that its watch can lag alone.
type part struct {
	*informer.Partition
	tap *faultproxy.Tap
}

// startEmpty runs an informer without partitions, with the indexes "value" and "metadata.name".
func (f *fixture) startEmpty() {
	f.startWith()
	f.must(f.view.AddIndexers(toolscache.Indexers{
		"value": func(obj any) ([]string, error) {
			return []string{obj.(metav1.Object).GetLabels()["value"]}, nil
		},
		"metadata.name": func(obj any) ([]string, error) { return []string{obj.(metav1.Object).GetName()}, nil },
	}))
}

func (f *fixture) where(byLabels, byFields string) informer.Selector {
	parsed, err := labels.Parse(byLabels)
	f.must(err)
	return informer.Selector{Namespace: f.namespace, Labels: parsed, Fields: fields.ParseSelectorOrDie(byFields)}
}

// add puts a partition in place of others, and waits for its list and its watch.
func (f *fixture) add(sel informer.Selector, replaced ...*informer.Partition) part {
	f.Helper()
	own := &fixture{T: f.T, example: f.example, resource: f.resource, config: testenv.Config(f.T)}
	tap := faultproxy.New(own.config)
	config := own.partition(streaming)
	config.Selector = sel
	added, err := f.view.Repartition([]informer.PartitionConfig{config}, replaced)
	f.must(err)
	if !f.view.Await(f.Context(), false) {
		f.Fatal("the partition didn't sync")
	}
	return part{added[0], tap}
}

func (f *fixture) remove(p part) {
	f.Helper()
	_, err := f.view.Repartition(nil, []*informer.Partition{p.Partition})
	f.must(err)
	testenv.Eventually(f, "its watch to close", func() bool { return p.tap.OpenWatches() == 0 })
}

func describeError(err error) string {
	switch _, uncovered := errors.AsType[*informer.NotCoveredError](err); {
	case apierrors.IsNotFound(err):
		return "not found"
	case uncovered:
		return notCovered
	}
	return err.Error()
}

func (f *fixture) key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: f.namespace, Name: name}
}

func (f *fixture) wantGet(name, want string) {
	f.Helper()
	obj := f.view.Type.New()
	err := f.view.Get(f.Context(), f.key(name), obj, informer.ReadOptions{Strict: true})
	got := obj.(metav1.Object).GetLabels()["value"]
	if err != nil {
		got = describeError(err)
	}
	if got != want {
		f.Fatalf("Get of %s gave %q, want %q", name, got, want)
	}
}

func (f *fixture) wantList(sel informer.Selector, want string) {
	f.Helper()
	items := reflect.New(reflect.SliceOf(reflect.TypeOf(f.example))).Elem()
	_, err := f.view.List(f.Context(), informer.Selection{Selector: sel}, items, informer.ReadOptions{Strict: true})
	var got []string
	for _, item := range items.Seq2() {
		obj := item.Interface().(metav1.Object)
		got = append(got, obj.GetName()+"="+obj.GetLabels()["value"])
	}
	if err != nil {
		got = append(got, describeError(err))
	}
	if strings.Join(got, " ") != want {
		f.Fatalf("List of %+v gave %q, want %q", sel, got, want)
	}
}

// ownWrite tells the informer of a create or update, as the client does.
func (f *fixture) ownWrite(name, value string) {
	f.Helper()
	write := f.view.BeginWrite(f.key(name))
	written, err := f.server.Update(f.Context(), configMap(name, value), metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		written, err = f.create(name, value), nil
	}
	f.must(err)
	f.view.FinishWrite(write, &change.WriteResult{
		Outcome: change.Updated, Kind: f.view.Kind(), Key: f.key(name), Version: written.ResourceVersion, Item: f.item(written),
	})
}

func (f *fixture) ownDelete(name string) {
	f.Helper()
	old, err := f.server.Get(f.Context(), name, metav1.GetOptions{})
	f.must(err)
	write := f.view.BeginWrite(f.key(name))
	f.delete(name)
	f.view.FinishWrite(write, &change.WriteResult{Outcome: change.Removed, Kind: f.view.Kind(), Key: f.key(name), UID: old.UID})
}

// lostWrite tells the informer of a write to a key, or a namespace, whose response is lost.
func (f *fixture) lostWrite(name string, request func()) {
	write := f.view.BeginWrite(f.key(name))
	request()
	f.view.FinishWrite(write, &change.WriteResult{Outcome: change.Unknown, Kind: f.view.Kind(), Key: f.key(name)})
}

func TestPartitionsOfSingleNamesComeAndGo(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		f.create("a", "1")
		f.create("c", "1")
		f.startEmpty()
		f.wantGet("a", notCovered)

		a, b := f.add(f.where("", "metadata.name=a")), f.add(f.where("", "metadata.name=b"))
		f.expect("add a=1")
		f.wantGet("a", "1")
		f.wantGet("b", "not found")
		f.wantGet("c", notCovered)
		f.wantList(f.where("", ""), notCovered)
		f.wantList(f.where("", "value=1"), notCovered)
		f.wantList(informer.Selector{}, notCovered)
		f.wantList(f.where("", "metadata.name=a,value=1"), "a=1")
		f.wantList(f.where("", "metadata.name=a,value=2"), "")

		releaseA, releaseB := a.tap.Hold(), b.tap.Hold()
		asked := len(a.tap.Requests())
		f.ownWrite("b", "2")
		f.ownWrite("c", "2")
		f.wantList(f.where("", "metadata.name=b,value=2"), "b=2")
		f.wantGet("c", notCovered)
		f.lostWrite("b", func() { f.update("b", "3") })
		f.wantGet("b", "3")
		if f.wantGet("a", "1"); len(a.tap.Requests()) != asked {
			f.Errorf("writes to other names have cost %v", a.tap.Requests()[asked:])
		}
		f.lostWrite("", func() { f.delete("a") })
		f.wantGet("a", "not found")
		releaseA()
		releaseB()
		f.expect("delete a=1", "add b=2", "update b=3")

		f.remove(b)
		f.wantGet("b", notCovered)
		f.update("b", "4")
		f.create("a", "5")
		f.expect("add a=5")

		// The whole namespace takes the place of a name.
		f.add(f.where("", ""), a.Partition)
		f.expect("add a=5", "add b=4", "add c=2")
		f.wantList(f.where("", "value=4"), "b=4")
		f.wantGet("d", "not found")
	})
}

func TestPartitionsByLabelComeAndGo(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		f.create("a", "1")
		f.create("b", "3")
		f.create("c", "5")
		f.startEmpty()
		low := f.add(f.where("value in (1,2)", ""))
		f.expect("add a=1")
		f.wantGet("b", notCovered)

		high := f.add(f.where("value in (3,4)", ""))
		f.expect("add b=3")
		f.wantGet("a", "1")
		f.wantGet("b", "3")
		f.wantGet("c", notCovered)
		f.wantList(f.where("value in (1,2)", ""), "a=1")
		f.wantList(f.where("value=3,!other", "value=3"), "b=3")
		f.wantList(f.where("value=4", ""), "")
		for _, wider := range []string{"", "value", "value in (1,5)", "value in (1,3)", "value!=3"} {
			f.wantList(f.where(wider, ""), notCovered)
		}

		f.remove(low)
		f.wantGet("a", notCovered)
		f.wantList(f.where("value=1", ""), notCovered)
		f.update("a", "4")
		f.expect("add a=4")
		f.update("a", "1")
		f.expect("delete a=4")
		f.wantGet("a", notCovered)

		f.remove(high)
		f.add(f.where("value in (1,2)", ""))
		f.expect("add a=1")
	})
}

// lowAndHigh returns the partitions of the values 1 and 2, which holds a=1, and of 3 and 4.
func (f *fixture) lowAndHigh() (low, high part) {
	f.create("a", "1")
	f.startEmpty()
	low, high = f.add(f.where("value in (1,2)", "")), f.add(f.where("value in (3,4)", ""))
	f.expect("add a=1")
	return low, high
}

func TestAnObjectMovesBetweenPartitionsWhicheverWatchIsFirst(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		low, high := f.lowAndHigh()

		// The new partition is first. What the old one then delivers is old news.
		release := low.tap.Hold()
		f.update("a", "2")
		f.update("a", "3")
		f.expect("update a=3")
		f.wantGet("a", "3")
		f.wantList(f.where("value in (1,2)", ""), "")
		f.wantList(f.where("value in (3,4)", "value=3"), "a=3")
		release()
		f.create("y", "1")
		f.expect("add y=1")
		f.wantGet("a", "3")

		// The old partition is first.
		release = low.tap.Hold()
		f.update("a", "1")
		f.expect("delete a=3")
		f.wantGet("a", notCovered)
		release()
		f.expect("add a=1")
		f.wantList(f.where("value in (1,2)", "value=1"), "a=1 y=1")

		// It has been there and back before the other watch delivers anything.
		release = high.tap.Hold()
		f.update("a", "4")
		f.update("a", "2")
		f.expect("delete a=1", "add a=2")
		release()
		f.create("z", "3")
		f.expect("add z=3")
		f.wantGet("a", "2")
		f.wantList(f.where("value in (3,4)", ""), "z=3")

		// Its move is found by a relist.
		low.tap.Hold()
		high.tap.Hold()
		f.update("a", "4")
		high.tap.Handle(once(faultproxy.IsWatch, expire))
		high.tap.Cut()
		f.expect("update a=4")
		low.tap.Handle(once(faultproxy.IsWatch, expire))
		low.tap.Cut()
		f.update("y", "2")
		f.expect("update y=2")
		f.wantGet("a", "4")
	})
}

func TestOwnWritesThatMoveAnObjectAreReadAtOnce(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		low, high := f.lowAndHigh()
		wantIn := func(inLow, inHigh string) {
			f.Helper()
			f.wantList(f.where("value in (1,2)", ""), inLow)
			f.wantList(f.where("value in (3,4)", ""), inHigh)
		}
		releaseLow, releaseHigh := low.tap.Hold(), high.tap.Hold()
		f.ownWrite("a", "3")
		f.wantGet("a", "3")
		wantIn("", "a=3")
		f.wantList(f.where("value in (3,4)", "value=3"), "a=3")
		f.lostWrite("a", func() { f.update("a", "2") })
		f.wantGet("a", "2")
		wantIn("a=2", "")

		// The watches bring versions that reads have got past.
		releaseHigh()
		f.expect("update a=3", "delete a=3")
		f.wantGet("a", "2")
		wantIn("a=2", "")
		f.ownDelete("a")
		f.wantGet("a", notCovered)
		releaseLow()
		f.expect("add a=2", "delete a=2")
		wantIn("", "")
	})
}

func TestAShareOfTheNamespacesIsNoListOfAll(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t, &corev1.ConfigMap{}), newFixture(t, &corev1.ConfigMap{})
	value := fields.OneTermEqualSelector("value", "s")
	f.create("a", "s")
	other.create("b", "s")
	f.startEmpty()
	f.add(f.where("", ""))
	f.wantList(informer.Selector{Namespace: f.namespace, Fields: value}, "a=s")
	f.wantList(informer.Selector{Namespace: other.namespace}, notCovered)
	f.wantList(informer.Selector{Fields: value}, notCovered)

	f.add(informer.Selector{Fields: fields.ParseSelectorOrDie(fmt.Sprintf("metadata.namespace!=%s,metadata.namespace!=%s", f.namespace, other.namespace))})
	f.wantList(informer.Selector{Fields: value}, notCovered)
	f.add(other.where("", ""))
	if f.namespace < other.namespace {
		f.wantList(informer.Selector{Fields: value}, "a=s b=s")
	} else {
		f.wantList(informer.Selector{Fields: value}, "b=s a=s")
	}
}

func TestAPartitionThatJoinsIsWaitedForAndResynced(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.create("a", "1")
	f.startEmpty()
	resynced := make(chan struct{}, 1)
	_, err := f.view.AddHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) {
		select {
		case resynced <- struct{}{}:
		default:
		}
	}}, toolscache.HandlerOptions{})
	f.must(err)

	open := make(chan struct{})
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		<-open
		return server.RoundTrip(req)
	})
	config := f.partition(streaming)
	config.Resync = time.Second
	_, err = f.view.Repartition([]informer.PartitionConfig{config}, nil)
	f.must(err)
	got := make(chan string)
	go func() { got <- f.cached("a") }()
	testenv.Eventually(t, "its list", func() bool { return len(f.tap.Requests()) > 0 })
	close(open)
	if value := <-got; value != "1" {
		t.Errorf("a read before its list gave %q", value)
	}
	testenv.Eventually(t, "a resync", func() bool { return len(resynced) > 0 })
}

func TestAnObjectMovesBetweenPartitionsByAFieldOfTheServers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &metav1.PartialObjectMetadata{})
	f.resource = "pods"
	pods := corev1client.NewForConfigOrDie(testenv.Config(t)).Pods(f.namespace)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: configMap("a", "1").ObjectMeta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	}, metav1.CreateOptions{})
	f.must(err)
	f.startEmpty()
	pending, others := f.add(f.where("", "status.phase=Pending")), f.add(f.where("", "status.phase!=Pending"))
	f.expect("add a=1")

	pending.tap.Hold()
	release := others.tap.Hold()
	f.lostWrite("a", func() {
		pod.Status.Phase, pod.Labels["value"] = corev1.PodRunning, "2"
		_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		f.must(err)
	})
	f.wantGet("a", "2")
	release()
	f.expect("update a=2")
	f.remove(others)
	f.wantGet("a", notCovered)
}
