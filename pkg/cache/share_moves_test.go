package cache_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// These tests have something else happen while slots move, or while the watch is behind.

// stallDuringList is holdList, and also keeps back all that the wider watch brings.
func (f *splitFixture) stallDuringList(gain func()) (releaseList func()) {
	watches := f.requests("configmaps", true)
	open := f.tap.OpenWatches()
	releaseList = f.holdList(gain)
	testenv.Eventually(f, "the wider watch", func() bool { return f.requests("configmaps", true) > watches && f.tap.OpenWatches() == open })
	f.Cleanup(f.tap.Hold("configmaps"))
	return releaseList
}

func (f *splitFixture) keepWhole() { f.hooks.Caches()[0].KeepWhole(&corev1.ConfigMap{}) }

func TestWhatAListFromTheServerLacksStaysGone(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.must(f.other.Create(f.Context(), f.object("a-gone", "1")))
		f.must(f.other.Create(f.Context(), f.object("a-quiet", "1")))
		f.hold("a")
		defer f.tap.Hold()()
		f.must(f.other.Delete(f.Context(), f.object("a-gone", "")))
		f.must(f.other.Update(f.Context(), f.object("a", "2")))
		f.wantListed("a-quiet=1 b=1 c=1", &corev1.ConfigMapList{}, client.MatchingLabels{"value": "1"})
		f.wantValue("a-gone", "", true)
		f.wantValue("a", "2", true)
		f.wantValue("a-quiet", "1", false)
	})
}

func TestADeletionThatWasReadDuringTheListOfNewSlotsIsNotUndone(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		release := f.stallDuringList(func() { f.hooks.Share.Hold(f.slots("a", "b")) })
		f.must(f.other.Delete(f.Context(), f.object("b", "")))
		f.wantValue("b", "", true)
		release()
		f.wantValue("b", "", true)
	})
}

func TestOwnWritesDuringTheListOfNewSlotsCostNoRequest(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		release := f.stallDuringList(func() { f.hooks.Share.Hold(f.slots("a", "b")) })
		f.must(f.client.Create(f.Context(), f.object("b-ours", "1")))
		f.must(f.client.Delete(f.Context(), f.object("b", "")))
		release()
		f.wantValue("b-ours", "1", false)
		f.wantValue("b", "", false)
	})
}

func TestANewLeaderDoesNotTrustTheListOfAKindThatIsBecomingWhole(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		release := f.stallDuringList(f.keepWhole)
		f.must(f.other.Update(f.Context(), f.object("b", "2")))
		f.must(handover.Require([]handover.Cache{f.hooks.Caches()[0]}, nil)(f.Context()))
		release()
		if value, _ := f.value(f.Context(), "b"); value != "2" {
			f.Errorf("the new leader reads b=%s, and its predecessor wrote 2", value)
		}
	})
}

// lagJournal notes the events that a sibling informer has yet to show.
type lagJournal struct{ shardedJournal }

func (j lagJournal) OnChange(e change.Event) {
	if e.Old != nil {
		j.add(map[bool]string{true: "lags", false: "level"}[len(informer.LagsBehind(e)) > 0])
	}
}

func TestASiblingThatIsListingANamespaceLagsBehindItsEvents(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a", "b")
		metadata, events := f.informer(formsOf(configMapKind)[2].object), &journal{}
		_, err := metadata.AddEventHandler(events)
		f.must(err)
		f.informer(formsOf(configMapKind)[2].object) // waits until it is whole
		lags := lagJournal{shardedJournal{&journal{}, f.sourceContext()}}
		_, err = metadata.AddEventHandler(lags)
		f.must(err)

		// Only the typed informer opens a watch, which gets no answer.
		listed, released := make(chan struct{}), make(chan struct{})
		defer close(released)
		taken := sync.OnceFunc(func() { close(listed) })
		f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if req.Method == http.MethodGet {
				taken()
				<-released
			}
			return server.RoundTrip(req)
		})
		f.hooks.Share.Hold(f.slots("a", "b", "c"))
		<-listed
		f.must(f.other.Update(f.Context(), f.object("c", "2")))
		lags.await(f.T, "lags")
	})
}

func TestAHandlerThatJoinsDuringTheListOfNewSlotsGetsTheirObjects(t *testing.T) {
	onBothServers(t, cache.Options{}, func(f *splitFixture) {
		f.hold("a")
		release := f.holdList(func() { f.hooks.Share.Hold(f.slots("a", "b")) })
		events, _ := f.shardedEvents()
		release()
		f.must(f.other.Update(f.Context(), f.object("a", "2")))
		events.await(f.T, "initial a=1", "initial b=1", "update a=2")
	})
}

func TestALossCallsNoIndexFunction(t *testing.T) {
	t.Parallel()
	f := newSplitFixture(t, testenv.Config(t), cache.Options{})
	f.hold("a", "b", "c")
	var calls atomic.Int32
	f.must(f.cache.IndexField(f.Context(), &corev1.ConfigMap{}, "value", func(o client.Object) []string {
		calls.Add(1)
		return byValue(o)
	}))
	f.hold("b")
	f.wantListed("b=1", &corev1.ConfigMapList{}, client.MatchingFields{"value": "1"}, client.InNamespace(f.prefix+"b"))
	if calls.Load() != 3 {
		t.Errorf("it was called %d times for 3 objects", calls.Load())
	}
}

func TestAnIndexFunctionCanStartAnotherKindWhileSlotsMove(t *testing.T) {
	t.Parallel()
	f := newSplitFixture(t, testenv.Config(t), cache.Options{})
	indexing, read := make(chan struct{}), make(chan error, 1)
	f.must(f.cache.IndexField(f.Context(), &corev1.ConfigMap{}, "secret", func(o client.Object) []string {
		if o.GetName() == "a" {
			close(indexing)
			testenv.Eventually(f, "the next Hold", func() bool { return f.hooks.Share.Slots() == f.slots("a", "b") })
			ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
			defer cancel()
			read <- f.cache.Get(ctx, client.ObjectKeyFromObject(o), &corev1.Secret{})
		}
		return nil
	}))
	f.hooks.Share.Hold(f.slots("a"))
	<-indexing
	f.hold("a", "b")
	if err := <-read; !apierrors.IsNotFound(err) {
		t.Errorf("its read gave %v", err)
	}
}

func TestAListAsksForSeveralNamespacesAtOnce(t *testing.T) {
	t.Parallel()
	f := newSplitFixture(t, testenv.Config(t), cache.Options{DefaultNamespaces: map[string]cache.Config{"a": {}, "b": {}}})
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	second := make(chan struct{})
	asked := sync.OnceFunc(func() { close(second) })
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if !faultproxy.IsWatch(req) && strings.Contains(req.URL.Path, f.prefix+"b/") {
			asked()
		}
		select {
		case <-second:
			return server.RoundTrip(req)
		case <-ctx.Done():
			return nil, errors.New("the first namespace has held up the second")
		}
	})
	f.wantListed("a=1 b=1", &corev1.ConfigMapList{})
}

func TestANameIsNoOlderThanANewLeadersReadOfIt(t *testing.T) {
	onBothServers(t, cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {ByName: true}}}, func(f *splitFixture) {
		unselected := f.object("a", "2")
		delete(unselected.Labels, "test")
		f.must(f.other.Update(f.Context(), unselected))
		f.hold("a")
		f.value(f.sourceContext(), "a")
		defer f.tap.Hold()()
		f.must(f.other.Update(f.Context(), f.object("b", "2")))
		f.must(handover.Require([]handover.Cache{f.hooks.Caches()[0]}, nil)(f.Context()))
		f.value(f.sourceContext(), "a")

		f.must(f.other.Delete(f.Context(), unselected))
		f.wantValue("a", "", true)
		if value, _ := f.value(f.sourceContext(), "a"); value != "" {
			f.Errorf("a sharded controller then reads a=%s", value)
		}
	})
}

func TestAKindBecomesWholeWithoutANamespaceThatHasLostItsRole(t *testing.T) {
	t.Parallel()
	f := newSplitFixture(t, testenv.Config(t), cache.Options{NamespaceSelector: labels.Everything()})
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.Contains(req.URL.Path, f.prefix+"b/") {
			return faultproxy.Refuse(req, apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no Role")).ErrStatus)
		}
		return server.RoundTrip(req)
	})
	inf := f.informer(&corev1.ConfigMap{})
	f.keepWhole()
	testenv.Eventually(t, "the sync", inf.HasSynced)
	if err := f.client.Get(t.Context(), client.ObjectKeyFromObject(f.object("b", "")), &corev1.ConfigMap{}); !apierrors.IsForbidden(err) {
		t.Errorf("a read there gives %v", err)
	}
}

func TestAnObjectFromTheServerCanAddressItsCopy(t *testing.T) {
	t.Parallel()
	f := newSplitFixture(t, testenv.Config(t), cache.Options{})
	for _, form := range formsOf(configMapKind) {
		obj, copied := form.new(), f.object("b", "1")
		copied.Namespace = f.prefix + "a"
		f.must(f.other.Create(t.Context(), copied))
		f.must(f.client.Get(t.Context(), client.ObjectKeyFromObject(f.object("b", "")), obj))
		obj.SetNamespace(copied.Namespace)
		if err := f.client.Delete(t.Context(), obj); err != nil {
			t.Fatalf("%s: %v", form, err)
		}
	}
}
