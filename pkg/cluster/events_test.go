package cluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
)

// eventTest is a running cluster, and an object to record events about.
type eventTest struct {
	cluster.Cluster
	t       *testing.T
	tap     *faultproxy.Tap
	subject *corev1.ConfigMap
	stop    func()
}

func newEventTest(t *testing.T, opts ...cluster.Option) *eventTest {
	config := testenv.Config(t)
	tap := faultproxy.New(config)
	c, err := cluster.New(config, opts...)
	must(t, err)
	return &eventTest{Cluster: c, t: t, tap: tap, subject: createConfigMap(t, c), stop: start(t, c)}
}

func (e *eventTest) stored() []eventsv1.Event {
	var events eventsv1.EventList
	must(e.t, e.GetAPIReader().List(e.t.Context(), &events, client.InNamespace(e.subject.Namespace)))
	return events.Items
}

// counts returns how often each stored note is said to have occurred.
func (e *eventTest) counts() map[string]int32 {
	counts := map[string]int32{}
	for _, event := range e.stored() {
		if _, twice := counts[event.Note]; twice {
			e.t.Errorf("two Events have the note %q", event.Note)
		}
		counts[event.Note] = max(1, event.DeprecatedCount)
		if event.Series != nil {
			counts[event.Note] = event.Series.Count
		}
	}
	return counts
}

func (e *eventTest) wantAfterStop(want map[string]int32) {
	e.t.Helper()
	e.stop()
	if diff := cmp.Diff(want, e.counts()); diff != "" {
		e.t.Errorf("the stored events (-want +got):\n%s", diff)
	}
}

// onEventWrites routes the writes of Events through h.
func (e *eventTest) onEventWrites(h faultproxy.Handler) {
	e.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodGet || !strings.Contains(req.URL.Path, "/events") {
			return server.RoundTrip(req)
		}
		return h(req, server)
	})
}

type recordFunc func(obj runtime.Object, annotations map[string]string, format string, args ...any)

// withEachRecorder runs test for each way that an event can take. Its events all have one reason.
func withEachRecorder(t *testing.T, test func(t *testing.T, e *eventTest, record recordFunc)) {
	t.Run("events.k8s.io", func(t *testing.T) {
		e := newEventTest(t)
		r := e.GetEventRecorder("test")
		test(t, e, func(obj runtime.Object, annotations map[string]string, format string, args ...any) {
			r.AnnotatedEventf(obj, nil, annotations, "Warning", "Failed", "Build", format, args...)
		})
	})
	core := func(t *testing.T, opts ...cluster.Option) {
		e := newEventTest(t, opts...)
		r := e.GetEventRecorderFor("test") //nolint:staticcheck // Deprecated, but under test.
		test(t, e, func(obj runtime.Object, annotations map[string]string, format string, args ...any) {
			r.AnnotatedEventf(obj, annotations, "Warning", "Failed", format, args...)
		})
	}
	t.Run("core", func(t *testing.T) { core(t) })
	t.Run("own broadcaster", func(t *testing.T) {
		own := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{MaxEvents: 100}))
		defer own.Shutdown()
		core(t, func(o *cluster.Options) { o.EventBroadcaster = own })
	})
}

func TestEachNoteArrivesAndItsRepeatsAreCountedByTheStop(t *testing.T) {
	withEachRecorder(t, func(_ *testing.T, e *eventTest, record recordFunc) {
		for _, note := range []string{"no disk", "no quota", "no disk", "no image", "no disk", "no quota", "no disk"} {
			record(e.subject, nil, "%s", note)
		}
		e.wantAfterStop(map[string]int32{"no disk": 4, "no quota": 2, "no image": 1})
	})
}

func TestAFloodOfNotesIsLimited(t *testing.T) {
	withEachRecorder(t, func(t *testing.T, e *eventTest, record recordFunc) {
		for i := range 500 {
			record(e.subject, nil, "attempt %d", i)
		}
		e.stop()
		counts := e.counts()
		if len(counts) != 25 || counts["attempt 0"] != 1 || counts["attempt 24"] == 0 {
			t.Errorf("want the first 25 notes, got %v", counts)
		}
	})
}

func TestLongNotesAreCutToFit(t *testing.T) {
	withEachRecorder(t, func(t *testing.T, e *eventTest, record recordFunc) {
		limit := 64 << 10
		if strings.HasSuffix(t.Name(), "events.k8s.io") {
			limit = 1024
		}
		whole := strings.Repeat("x", limit)
		record(e.subject, nil, "%s", whole)
		record(e.subject, nil, "%s", strings.Repeat("é", 1<<20))
		record(e.subject, nil, "%s", strings.Repeat("a\xff", limit/2))
		testenv.Eventually(t, "all three are stored", func() bool { return len(e.stored()) == 3 })
		for note := range e.counts() {
			if len(note) > limit || len(note) < limit-3 || !utf8.ValidString(note) || strings.HasSuffix(note, "...") == (note == whole) {
				t.Errorf("a note has %d bytes, and ends in %q", len(note), note[max(0, len(note)-10):])
			}
		}
	})
}

func TestAPercentSignInANoteStays(t *testing.T) {
	withEachRecorder(t, func(_ *testing.T, e *eventTest, record recordFunc) {
		record(e.subject, nil, "GET /a%2Fb: 95% done")
		record(e.subject, nil, "100%% done")
		record(e.subject, nil, "%d%% of %s", 5, "50%d")
		e.wantAfterStop(map[string]int32{"GET /a%2Fb: 95% done": 1, "100% done": 1, "5% of 50%d": 1})
	})
}

func TestEventsKeepTheAnnotationsOfTheirMomentAndOutliveInvalidOnes(t *testing.T) {
	withEachRecorder(t, func(t *testing.T, e *eventTest, record recordFunc) {
		annotations := map[string]string{"step": "1"}
		record(e.subject, annotations, "valid")
		annotations["not a key"] = "2"
		record(e.subject, annotations, "invalid")
		e.wantAfterStop(map[string]int32{"valid": 1, "invalid": 1})
		for _, event := range e.stored() {
			if event.Note == "valid" && event.Annotations["step"] != "1" {
				t.Errorf("the annotations are %v", event.Annotations)
			}
		}
	})
}

func TestEventsArriveAboutObjectsOfAnyNameAndScope(t *testing.T) {
	withEachRecorder(t, func(t *testing.T, e *eventTest, record recordFunc) {
		ns := e.subject.Namespace
		record(&corev1.ObjectReference{Kind: "Role", Namespace: ns, Name: "system:Reader"}, nil, "colon")
		record(&corev1.ObjectReference{Kind: "Pod", Namespace: ns, Name: strings.Repeat("n", 253)}, nil, "long")
		record(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns}}, nil, "no name")
		record(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}}, nil, "no namespace")
		record((*corev1.Pod)(nil), nil, "no object")
		e.wantAfterStop(map[string]int32{"colon": 1, "long": 1, "no name": 1})

		var events corev1.EventList
		must(t, e.GetAPIReader().List(t.Context(), &events, client.InNamespace("default"), client.MatchingFields{"involvedObject.name": ns}))
		if len(events.Items) != 1 {
			t.Errorf("%d events are about the namespace", len(events.Items))
		}
	})
}

func TestFieldsThatTheServerWouldRefuseAreMadeToFit(t *testing.T) {
	e := newEventTest(t)
	long := strings.Repeat("x", 200)
	cut := long[:125] + "..."
	prefixed := strings.Repeat("group.", 25) + "example.com/builder"
	want := map[string][3]string{}
	for note, c := range map[string]struct{ given, want [3]string }{ // controller, reason and action
		"no action":       {[3]string{"a", "Built", ""}, [3]string{"a", "Built", "Built"}},
		"no reason":       {[3]string{"b", "", "Build"}, [3]string{"b", "Build", "Build"}},
		"nothing":         {[3]string{"", "", ""}, [3]string{"Unknown", "Unknown", "Unknown"}},
		"all long":        {[3]string{long, long, long}, [3]string{long[:63], cut, cut}},
		"spaces":          {[3]string{"My Builder (v2)", "R", "A"}, [3]string{"My-Builder--v2", "R", "A"}},
		"a long instance": {[3]string{prefixed, "R", "A"}, [3]string{prefixed, "R", "A"}},
	} {
		e.GetEventRecorder(c.given[0]).Eventf(e.subject, (*corev1.Pod)(nil), "Normal", c.given[1], c.given[2], "%s", note)
		want[note] = c.want
	}
	e.stop()
	got := map[string][3]string{}
	for _, event := range e.stored() {
		got[event.Note] = [3]string{event.ReportingController, event.Reason, event.Action}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEventsOutlastAServerThatIsBrieflyDown(t *testing.T) {
	faults := map[string]faultproxy.Handler{
		"unavailable": func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
			return faultproxy.Refuse(req, metav1.Status{Code: http.StatusServiceUnavailable, Reason: metav1.StatusReasonServiceUnavailable})
		},
		"response lost": func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if resp, err := server.RoundTrip(req); err == nil {
				resp.Body.Close()
			}
			return nil, errors.New("the connection broke")
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			withEachRecorder(t, func(t *testing.T, e *eventTest, record recordFunc) {
				var failed atomic.Int32
				e.onEventWrites(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
					defer failed.Add(1)
					return fault(req, server)
				})
				record(e.subject, nil, "once")
				record(e.subject, nil, "twice")
				testenv.Eventually(t, "both have failed", func() bool { return failed.Load() >= 2 })
				record(e.subject, nil, "twice")
				e.tap.Handle(nil)
				testenv.Eventually(t, "both are stored", func() bool { return cmp.Equal(e.counts(), map[string]int32{"once": 1, "twice": 2}) })
			})
		})
	}
}

func TestARepeatOfAnExpiredEventStoresItAgain(t *testing.T) {
	withEachRecorder(t, func(t *testing.T, e *eventTest, record recordFunc) {
		record(e.subject, nil, "again")
		testenv.Eventually(t, "the event is stored", func() bool { return len(e.stored()) == 1 })
		record(e.subject, nil, "again")
		testenv.Eventually(t, "the repeat is counted", func() bool { return e.counts()["again"] == 2 })
		must(t, e.GetClient().Delete(t.Context(), &e.stored()[0]))
		record(e.subject, nil, "again")
		e.wantAfterStop(map[string]int32{"again": 3})
	})
}

func TestCoreEventsOfABurstAllArriveInOrder(t *testing.T) {
	const n = 2500 // more than client-go's broadcaster holds
	e := newEventTest(t)
	recorded := make(chan struct{})
	var sent []string
	e.onEventWrites(func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		<-recorded
		sent = append(sent, req.URL.Path)
		if len(sent) == n {
			defer e.tap.Handle(nil)
		}
		return faultproxy.Refuse(req, metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound})
	})
	r := e.GetEventRecorderFor("test") //nolint:staticcheck // Deprecated, but under test.
	for i := range n {
		r.Event(&corev1.ObjectReference{Namespace: fmt.Sprintf("n%04d", i), Name: "x"}, "Normal", "Seen", "")
	}
	r.Event(e.subject, "Normal", "Seen", "last")
	close(recorded)
	testenv.Eventually(t, "the last is stored", func() bool { return len(e.stored()) == 1 })
	e.stop()
	if len(sent) != n || !slices.IsSorted(sent) {
		t.Errorf("%d of %d were sent; in order: %t", len(sent), n, slices.IsSorted(sent))
	}
}

func TestBothRecordersWriteEventsEvenBeforeStart(t *testing.T) {
	c, err := cluster.New(testenv.Config(t))
	must(t, err)
	cm := createConfigMap(t, c)
	notes := map[string]string{"trace": "7"}
	c.GetEventRecorder("example.com/new").AnnotatedEventf(cm, nil, notes, "Normal", "Built", "Build", "took %d s", 3)
	old := c.GetEventRecorderFor("old") //nolint:staticcheck // Deprecated, but under test.
	old.AnnotatedEventf(cm, notes, "Warning", "Slow", "took %d s", 9)
	old.AnnotatedEventf(cm, notes, "Warning", "Slow", "took %d s", 9)

	testenv.Eventually(t, "both events are stored, and the repeat is counted", func() bool {
		var events eventsv1.EventList
		must(t, c.GetAPIReader().List(t.Context(), &events, client.InNamespace(cm.Namespace)))
		found := map[string]eventsv1.Event{}
		for _, e := range events.Items {
			if e.Regarding.UID == cm.UID && e.Annotations["trace"] == "7" {
				found[e.ReportingController] = e
			}
		}
		return found["example.com/new"].Note == "took 3 s" && found["old"].Note == "took 9 s" && found["old"].DeprecatedCount == 2
	})
	start(t, c)
}

func TestRecordersStartNothingUntilUsedNorAfterTheStop(t *testing.T) {
	config, subject := testenv.Config(t), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "x"}}
	before := goleak.IgnoreCurrent()
	c, err := cluster.New(config)
	must(t, err)
	current, old := c.GetEventRecorder("new"), c.GetEventRecorderFor("old") //nolint:staticcheck // Deprecated, but under test.
	goleak.VerifyNone(t, before)

	start(t, c)()
	current.Eventf(subject, nil, "Normal", "Late", "Look", "late")
	old.Event(subject, "Normal", "Late", "late")
	goleak.VerifyNone(t, before)
}

func TestOwnBroadcasterCarriesEventsAndIsLeftRunning(t *testing.T) {
	own := record.NewBroadcaster()
	defer own.Shutdown()
	seen := make(chan string, 2)
	own.StartEventWatcher(func(e *corev1.Event) { seen <- e.Reason })
	c, err := cluster.New(testenv.Config(t), func(o *cluster.Options) { o.EventBroadcaster = own })
	must(t, err)
	cm := createConfigMap(t, c)
	stop := start(t, c)
	c.GetEventRecorderFor("old").Event(cm, "Normal", "Running", "") //nolint:staticcheck // Deprecated, but under test.
	stop()
	own.NewRecorder(c.GetScheme(), corev1.EventSource{}).Event(cm, "Normal", "Stopped", "")
	testenv.Eventually(t, "the broadcaster has carried both events", func() bool { return len(seen) == 2 })
}
