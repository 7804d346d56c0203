package kindwatch

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// output is a buffer that can be read while it is written.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the output is:\n%s", o)
		}
	}()
	testenv.Eventually(t, text, func() bool { return strings.Contains(o.String(), text) })
}

var clock = regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d `)

// equals waits for the last line of want, and compares all but the times and the namespace.
func (o *output) equals(t *testing.T, namespace, want string) {
	t.Helper()
	want = strings.ReplaceAll(strings.TrimPrefix(want, "\n"), "NS", namespace)
	lines := strings.Split(strings.TrimSpace(want), "\n")
	o.await(t, lines[len(lines)-1])
	if diff := cmp.Diff(want, clock.ReplaceAllString(o.String(), "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// start returns once the watches run.
func start(t *testing.T, config *rest.Config, opts Options) (events, notices *output) {
	t.Helper()
	events, notices = &output{}, &output{}
	opts.Events, opts.Notices = events, notices
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, config, opts); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	notices.await(t, "Watching ")
	return events, notices
}

// user changes objects under the name of a field manager.
type user struct {
	t      *testing.T
	client client.Client
}

func as(t *testing.T, manager string) user {
	t.Helper()
	c, err := client.New(testenv.Config(t), client.Options{Scheme: testapi.Scheme()})
	if err != nil {
		t.Fatal(err)
	}
	return user{t, client.WithFieldOwner(c, manager)}
}

func (u user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u user) create(obj client.Object) {
	u.t.Helper()
	u.must(u.client.Create(u.t.Context(), obj))
}

func (u user) delete(obj client.Object) {
	u.t.Helper()
	u.must(u.client.Delete(u.t.Context(), obj))
}

func (u user) patch(obj client.Object, patch string) {
	u.t.Helper()
	u.must(u.client.Patch(u.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}
