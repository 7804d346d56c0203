package recording

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
)

// These tests are about time and bounds. Those of pkg/cluster show that the real server takes the requests.

// hang is the status of a request that gets no answer.
const hang = -1

// script stands in for the transport. It notes each request as "time method count".
type script struct {
	t     *testing.T
	began time.Time
	*Recorders

	mu       sync.Mutex
	status   func(note string) int
	requests []string
	logged   []string
}

func inBubble(t *testing.T, test func(s *script)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{t: t, began: time.Now()}
		s.answer(func(string) int { return http.StatusOK })
		log := funcr.New(func(_, line string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.logged = append(s.logged, line)
		}, funcr.Options{})
		config := &rest.Config{Host: "http://127.0.0.1", QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
		var err error
		if s.Recorders, err = New(config, &http.Client{Transport: s}, nil, nil, log); err != nil {
			t.Fatal(err)
		}
		test(s)
	})
}

func (s *script) answer(status func(note string) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = status
}

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	event := eventsv1.Event{Series: &eventsv1.EventSeries{Count: 1}}
	if err := json.NewDecoder(req.Body).Decode(&event); err != nil {
		s.t.Error(err)
	}
	s.mu.Lock()
	s.requests = append(s.requests, fmt.Sprint(time.Since(s.began), " ", req.Method, " ", event.Series.Count))
	status := s.status(event.Note)
	s.mu.Unlock()
	if status == hang {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewBufferString("{}"))}, nil
}

func (s *script) record(object, note string) {
	s.Recorder("test").Eventf(&corev1.ObjectReference{Name: object}, nil, "Normal", "Seen", "Look", "%s", note)
}

// take returns the requests since its last call.
func (s *script) take() []string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *script) want(requests ...string) {
	s.t.Helper()
	if got := s.take(); !slices.Equal(got, requests) {
		s.t.Errorf("the requests are %q, want %q", got, requests)
	}
}

func (s *script) wantLoggedOnce(part string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if all := strings.Join(s.logged, "\n"); strings.Count(all, part) != 1 {
		s.t.Errorf("want %q once in the log:\n%s", part, all)
	}
}

func (s *script) wantStopToTake(want time.Duration) {
	s.t.Helper()
	began := time.Now()
	s.Stop(s.t.Context())
	if took := time.Since(began); took != want {
		s.t.Errorf("the stop took %s, want %s", took, want)
	}
}

func TestASeriesIsWrittenAtItsStartEveryHalfHourAndAtItsEnd(t *testing.T) {
	inBubble(t, func(s *script) {
		for range 10 {
			s.record("a", "again")
			time.Sleep(3*time.Minute + 50*time.Second)
		}
		time.Sleep(time.Hour)
		s.want("0s POST 1", "3m50s PATCH 2", "36m0s PATCH 10")
		s.record("a", "anew")
		s.want("1h38m20s POST 1")
		for range 3 {
			s.record("a", "anew")
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		s.want("1h38m20s PATCH 2", "1h50m20s PATCH 4")
		if s.series.size != 0 || len(s.series.topics) != 0 {
			s.t.Errorf("%d series are left", s.series.size)
		}
		s.wantStopToTake(0)
		s.want()
	})
}

func TestNotesThatAlwaysDifferMakeAnEventEveryFiveMinutes(t *testing.T) {
	inBubble(t, func(s *script) {
		for i := range 3601 {
			s.record("a", fmt.Sprint(i))
			time.Sleep(time.Second + time.Millisecond)
		}
		if creates := strings.Count(fmt.Sprint(s.take()), "POST"); creates != burst+12 {
			s.t.Errorf("%d Events were created in an hour", creates)
		}
	})
}

func TestEventsOfOneInstantGetNamesOfTheirOwn(t *testing.T) {
	inBubble(t, func(s *script) {
		s.answer(func(string) int { return hang })
		s.record("a", "first")
		s.record("a", "second")
		s.want("0s POST 1", "0s POST 1")
		s.wantStopToTake(flushTimeout)
		s.wantLoggedOnce(`"dropped"=2`)
	})
}

func TestOnlyFailuresThatMayPassAreRetriedAndForAnHour(t *testing.T) {
	for status, retried := range map[int]bool{hang: true, 429: true, 500: true, 503: true, 403: false, 404: false, 422: false} {
		inBubble(t, func(s *script) {
			s.answer(func(string) int { return status })
			s.record("a", "x")
			time.Sleep(retryFor + 2*time.Minute)
			if n := len(s.take()); retried && (n < 50 || n > 130) || !retried && n != 1 {
				s.t.Errorf("status %d: %d requests", status, n)
			}
			s.wantLoggedOnce("dropping it")
			s.wantStopToTake(0)
		})
	}
}

func TestEventsThatAlwaysFailHoldUpNoOther(t *testing.T) {
	inBubble(t, func(s *script) {
		s.answer(func(note string) int { return map[string]int{"bad": 500, "good": 200}[note] })
		for i := range 2 * maxSenders {
			s.record(fmt.Sprint(i), "bad")
		}
		s.take()
		s.record("a", "good")
		s.want("0s POST 1")
		s.wantStopToTake(flushTimeout)
	})
}

func TestRetriesDoNotGrowWithTheEventsThatWait(t *testing.T) {
	const events = 2000
	inBubble(t, func(s *script) {
		failAll := func(note string) {
			s.answer(func(string) int { return 503 })
			for i := range events {
				s.record(fmt.Sprint(i), note)
			}
			s.take()
			time.Sleep(10 * time.Minute)
			if n := len(s.take()); n > 500 {
				s.t.Errorf("%d retries in ten minutes", n)
			}
		}
		failAll("first outage")
		s.answer(func(string) int { return 200 })
		time.Sleep(2 * retryDelay.Limit)
		if n := len(s.take()); n != events {
			s.t.Errorf("%d events were sent once the server was back, want %d", n, events)
		}
		failAll("second outage")
		s.wantStopToTake(flushTimeout)
		if n := len(s.take()); n > 100 {
			s.t.Errorf("%d retries during the stop", n)
		}
	})
}

func TestARetryGetsItsTurnAmongEventsThatAlwaysFail(t *testing.T) {
	inBubble(t, func(s *script) {
		s.answer(func(string) int { return 500 })
		for i := range 100 {
			s.record(fmt.Sprint(i), "bad")
		}
		time.Sleep(10 * time.Minute)
		s.record("a", "good")
		s.take()
		arrived := false
		s.answer(func(note string) int {
			arrived = arrived || note == "good"
			return map[string]int{"bad": 500, "good": 200}[note]
		})
		time.Sleep(5 * time.Minute)
		if s.take(); !arrived {
			s.t.Error("the event was not tried again")
		}
		s.wantStopToTake(flushTimeout)
	})
}

func TestAStopDoesNotWaitOutTheBackOff(t *testing.T) {
	inBubble(t, func(s *script) {
		s.answer(func(string) int { return 503 })
		s.record("a", "x")
		time.Sleep(10 * time.Minute)
		s.take()
		s.answer(func(string) int { return 200 })
		s.wantStopToTake(0)
		s.want("10m0s POST 1")
	})
}

func TestAStopDoesNotWaitForABroadcasterThatHasEnded(t *testing.T) {
	inBubble(t, func(s *script) {
		ctx, end := context.WithCancel(s.t.Context())
		own := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
			SpamKeyFunc: func(*corev1.Event) string {
				<-ctx.Done() // so that it ends with a backlog
				return ""
			},
		}))
		s.borrowed = &borrowed{broadcaster: own, writer: s.core}
		for i := range 100 {
			s.Core("test").Event(&corev1.ObjectReference{Name: "a"}, "Normal", "Seen", fmt.Sprint(i))
		}
		synctest.Wait()
		end()
		synctest.Wait()
		s.wantStopToTake(settleTime)
	})
}

func TestMemoryIsBoundedWhileTheServerHangs(t *testing.T) {
	inBubble(t, func(s *script) {
		s.answer(func(string) int { return hang })
		for i := range 2 * maxSeries {
			s.record(fmt.Sprint(i), "x")
		}
		if n := len(s.take()); n != maxSenders {
			s.t.Errorf("%d requests are under way", n)
		}
		if n := len(s.series.topics); n != maxSeries {
			s.t.Errorf("%d topics are remembered", n)
		}
		if n := len(s.series.outbox.entries); n < 20_000 || n > maxBytes/entryBytes-1 {
			s.t.Errorf("%d events wait", n)
		}
		s.wantLoggedOnce("Dropping events")
		s.wantStopToTake(flushTimeout)
	})
}

func TestAnEventThatCannotBeIsLoggedWithItsNote(t *testing.T) {
	inBubble(t, func(s *script) {
		s.Core("test").Event(&corev1.ObjectReference{}, "Error", "Failed", "no disk")
		s.Recorder("test").Eventf(&corev1.Pod{}, nil, "Normal", "Built", "Build", "no kind")
		s.want()
		for _, part := range []string{`use \"Normal\" or \"Warning\"`, "no disk", "*v1.Pod", "no kind"} {
			s.wantLoggedOnce(part)
		}
	})
}

func FuzzTextIsMadeToFit(f *testing.F) {
	for _, seed := range []string{"", "example.com/a", "a/b/c", "-", "\xff\xfe", strings.Repeat("日", 50), strings.Repeat("a\x80", 64)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fits := len(text) <= maxField && utf8.ValidString(text)
		if got := fit(text, maxField); len(got) > maxField || !utf8.ValidString(got) || (got == text) != fits {
			t.Errorf("fit gives %q", got)
		}
		if problems := validation.IsQualifiedName(qualified(text)); len(problems) > 0 {
			t.Errorf("qualified gives %q: %v", qualified(text), problems)
		}
		if got := instanceOf(qualified(text), text); got == "" || len(got) > maxField {
			t.Errorf("instanceOf gives %q", got)
		}
	})
}
