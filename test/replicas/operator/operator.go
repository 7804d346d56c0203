//go:build unix

package replicas

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

const (
	// replicaVariable makes the test's binary a replica. It holds the settings.
	replicaVariable = "VANE_TEST_REPLICA"

	electionID    = "operator"
	leaseDuration = 6 * time.Second
	renewDeadline = 5 * time.Second
	retryPeriod   = time.Second

	// watchLag keeps every cache behind, so that a start without a catch-up would be stale.
	watchLag = 300 * time.Millisecond
	workTime = 20 * time.Millisecond
)

// The two controllers. Each has the ConfigMaps whose names begin with its own.
const (
	sharded = "sharded"
	solo    = "solo"
)

// The lines that a replica takes on its input.
const (
	holdCommand   = "hold" // the next reconcile of each controller stops before its write
	resumeCommand = "resume"
)

type settings struct {
	Kubeconfig []byte
	Namespace  string
	Proxy      string // all connections go there
}

// replica is the operator under test. It writes its journal to its output.
type replica struct {
	client client.Client

	mu      sync.Mutex
	journal *json.Encoder
	holds   map[string]bool // by controller
	resumed chan struct{}

	runs    atomic.Int64
	running sync.RWMutex // read-locked by each reconcile
}

func runReplica(text string) error {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(s.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.Proxy)
	}
	r := &replica{journal: json.NewEncoder(os.Stdout)}
	faultproxy.New(config).Handle(r.roundTrip)

	ctrl.SetLogger(funcr.New(func(_, line string) { fmt.Fprintln(os.Stderr, line) }, funcr.Options{LogTimestamp: true}))
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:        server.Options{BindAddress: "0"},
		Cache:          cache.Options{DefaultNamespaces: map[string]cache.Config{s.Namespace: {}}},
		LeaderElection: true, LeaderElectionNamespace: s.Namespace, LeaderElectionID: electionID, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: new(leaseDuration), RenewDeadline: new(renewDeadline), RetryPeriod: new(retryPeriod),
	})
	if err != nil {
		return err
	}
	r.client = mgr.GetClient()
	named := func(name string) *builder.Builder {
		return ctrl.NewControllerManagedBy(mgr).Named(name).For(&corev1.ConfigMap{}).
			WithEventFilter(predicate.NewPredicateFuncs(func(obj client.Object) bool { return controllerOf(obj.GetName()) == name })).
			WithOptions(controller.Options{MaxConcurrentReconciles: 4, DisableLoopDamping: true})
	}
	if err := errors.Join(named(sharded).Sharded().Complete(r), named(solo).Complete(r)); err != nil {
		return err
	}
	go r.obey(os.Stdin)
	err = mgr.Start(ctrl.SetupSignalHandler())
	// A careful operator would exit at once. This one gives its reconciles every chance to do harm.
	r.running.Lock()
	return err
}

func controllerOf(key string) string {
	name, _, _ := strings.Cut(key, "-")
	return name
}

func (r *replica) obey(commands io.Reader) {
	for lines := bufio.NewScanner(commands); lines.Scan(); {
		r.mu.Lock()
		if lines.Text() == holdCommand {
			r.holds, r.resumed = map[string]bool{sharded: true, solo: true}, make(chan struct{})
		} else {
			r.holds = nil
			close(r.resumed)
		}
		r.mu.Unlock()
	}
	os.Exit(1) // The test is gone.
}

func (r *replica) record(e entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.journal.Encode(e); err != nil {
		os.Exit(1)
	}
}

// Reconcile copies "want" to "have". Its write is unconditional and ignores the end of
// its context, so that nothing but the fence stops it.
func (r *replica) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	r.running.RLock()
	defer r.running.RUnlock()
	e := entry{Run: r.runs.Add(1), Key: req.Name}
	note := func(what step, at time.Time, version string) {
		e.Step, e.At, e.Version = what, at, version
		r.record(e)
	}
	note(began, time.Now(), "")
	defer func() { note(ended, time.Now(), "") }()

	var cm corev1.ConfigMap
	if err := r.client.Get(ctx, req.NamespacedName, &cm); err != nil {
		return reconcile.Result{}, err
	}
	note(read, time.Now(), cm.ResourceVersion)
	if cm.Data["have"] == cm.Data["want"] {
		return reconcile.Result{}, nil
	}
	if resumed := r.hold(controllerOf(req.Name)); resumed != nil {
		note(held, time.Now(), "")
		<-resumed
	} else {
		time.Sleep(workTime)
	}

	asked := time.Now()
	stubborn := context.WithValue(context.WithoutCancel(ctx), onSend{}, func() { note(sent, asked, "") })
	err := r.client.Patch(stubborn, &cm, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"have":%q}}`, cm.Data["want"])))
	if _, fenced := errors.AsType[*client.FencedError](err); fenced {
		note(refused, time.Now(), "")
	} else if err == nil {
		note(stored, time.Now(), cm.ResourceVersion)
	}
	return reconcile.Result{}, err
}

func (r *replica) hold(controller string) (resumed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.holds[controller] {
		return nil
	}
	delete(r.holds, controller)
	return r.resumed
}

// onSend is the context key of a function to call when a request has passed the client.
type onSend struct{}

// roundTrip notes what really leaves the process, so that the checks trust none of Vane's own bookkeeping.
func (r *replica) roundTrip(req *http.Request, server http.RoundTripper) (*http.Response, error) {
	if call, ok := req.Context().Value(onSend{}).(func()); ok {
		call()
	}
	at, lease := time.Now(), renewedBy(req)
	resp, err := server.RoundTrip(req)
	switch {
	case err != nil:
	case lease != "" && resp.StatusCode < http.StatusMultipleChoices:
		r.record(entry{Step: renewed, Key: lease, At: at, Answered: time.Now()})
	case faultproxy.IsWatch(req) && path.Base(req.URL.Path) == "configmaps":
		resp.Body = lagging(resp.Body)
	}
	return resp, err
}

// renewedBy returns the name of the Lease that req makes or keeps ours, if any.
func renewedBy(req *http.Request) string {
	if !strings.Contains(req.URL.Path, "/leases") || req.GetBody == nil || req.URL.Query().Has("dryRun") {
		return ""
	}
	if req.Method == http.MethodPatch {
		return path.Base(req.URL.Path)
	}
	body, err := req.GetBody()
	if err != nil {
		return ""
	}
	data, _ := io.ReadAll(body) // It is in memory.
	obj, _, _ := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if l, ok := obj.(*coordinationv1.Lease); ok && l.Spec.HolderIdentity != nil && *l.Spec.HolderIdentity != "" {
		return l.Name
	}
	return ""
}

// lagging returns a body that brings what the given one does, watchLag later.
func lagging(body io.ReadCloser) io.ReadCloser {
	type chunk struct {
		data []byte
		err  error
		due  time.Time
	}
	chunks := make(chan chunk, 1<<12)
	go func() {
		defer close(chunks)
		for buffer, err := make([]byte, 32<<10), error(nil); err == nil; {
			var n int
			n, err = body.Read(buffer)
			chunks <- chunk{slices.Clone(buffer[:n]), err, time.Now().Add(watchLag)}
		}
	}()
	delayed, input := io.Pipe()
	go func() {
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if _, err := input.Write(c.data); err != nil || c.err != nil {
				input.CloseWithError(c.err)
				body.Close()
			}
		}
	}()
	return delayed
}
