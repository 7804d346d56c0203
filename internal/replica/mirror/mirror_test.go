package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func lease(name, version string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
}

// server lets a test control time. The manager's tests run mirrors against a real one.
type server struct {
	mu       sync.Mutex
	current  *coordinationv1.Lease // the only Lease, or nil while the server is down
	watcher  *watch.FakeWatcher
	requests []string
	failures int
}

func (s *server) set(current *coordinationv1.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = current
}

func (s *server) requested() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *server) config() Config {
	return Config{
		List: func(context.Context) (*coordinationv1.LeaseList, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.requests = append(s.requests, "list"); s.current == nil {
				return nil, errors.New("down")
			}
			return &coordinationv1.LeaseList{
				ListMeta: metav1.ListMeta{ResourceVersion: s.current.ResourceVersion}, Items: []coordinationv1.Lease{*s.current},
			}, nil
		},
		Watch: func(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.requests, s.watcher = append(s.requests, "watch from "+opts.ResourceVersion), watch.NewFake()
			return s.watcher, nil
		},
		Relist: time.Minute,
		Retry:  time.Second,
		Failed: func(context.Context, error) { s.failures++ },
	}
}

func wantChangeTo(t *testing.T, m *Mirror, want ...string) {
	t.Helper()
	synctest.Wait()
	select {
	case <-m.Changed():
	default:
		t.Error("no change was signalled")
	}
	var got []string
	leases, _ := m.Leases()
	for _, l := range leases {
		got = append(got, l.Name+"@"+l.ResourceVersion)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEventsAreAppliedAndEachWatchGoesOnFromWhatIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{current: lease("a", "1")}
		m, stop := Start(t.Context(), s.config())
		defer stop()
		wantChangeTo(t, m, "a@1")
		s.watcher.Add(lease("b", "2"))
		wantChangeTo(t, m, "a@1", "b@2")
		s.watcher.Delete(lease("a", "3"))
		wantChangeTo(t, m, "b@2")

		s.watcher.Stop()
		synctest.Wait()
		if got := s.requested(); len(got) != 2 {
			t.Errorf("the next watch came without a pause: %v", got)
		}
		time.Sleep(time.Second)
		synctest.Wait()
		s.set(lease("c", "9"))
		s.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		time.Sleep(time.Second)
		wantChangeTo(t, m, "c@9")
		if diff := cmp.Diff([]string{"list", "watch from 1", "watch from 3", "list", "watch from 9"}, s.requested()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestASilentWatchIsReplacedByAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{current: lease("a", "1")}
		m, stop := Start(t.Context(), s.config())
		defer stop()
		wantChangeTo(t, m, "a@1")
		s.set(lease("a", "2"))
		time.Sleep(time.Minute)
		if wantChangeTo(t, m, "a@2"); s.failures > 0 {
			t.Errorf("that was reported as %d failures", s.failures)
		}
	})
}

func TestFailuresAreReportedAndPacedEvenAfterTheContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		ctx, cancel := context.WithCancel(t.Context())
		m, stop := Start(ctx, s.config())
		defer stop()
		cancel()
		time.Sleep(2500 * time.Millisecond)
		synctest.Wait()
		if _, listed := m.Leases(); listed || s.failures != 3 {
			t.Errorf("listed is %t after %d failures, want false after 3", listed, s.failures)
		}
		s.set(lease("a", "1"))
		time.Sleep(time.Second)
		wantChangeTo(t, m, "a@1")
	})
}
