// Package operator is the program that the tests of replicas and of upgrades run. It writes a
// journal of its reconciles and renewals.
//
// It is also built against the last release, so it uses only what that release's docs show.
package operator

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
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/webhook"
)

const (
	// SettingsVariable holds a replica's Settings as JSON.
	SettingsVariable = "VANE_TEST_REPLICA"
	// ElectionID names the leader's Lease.
	ElectionID = "operator"

	// watchLag keeps every cache behind, so that a start without a catch-up would be stale.
	watchLag = 300 * time.Millisecond
	workTime = 20 * time.Millisecond
)

// The two controllers. The names of a controller's objects begin with its own.
const (
	Sharded = "sharded"
	Solo    = "solo"
)

// The labels of those objects.
const (
	DeploymentLabel = "deployment" // the namespace of the replicas that it is for
	WantLabel       = "want"
	HaveLabel       = "have"
)

// Mode is how the replicas divide the keys of the controller Sharded.
type Mode string

// The modes.
const (
	ByKey       Mode = ""
	ByNamespace Mode = "by namespace"
	Unsharded   Mode = "unsharded"
)

// The lines that a replica takes on its input.
const (
	HoldCommand   = "hold" // the next reconcile of each controller stops before its write
	ResumeCommand = "resume"
	FreezeCommand = "freeze" // the controllers' open watches bring nothing
	ThawCommand   = "thaw"
)

// The webhook has its certificates in a Secret of the replicas' namespace, and its
// MutatingWebhookConfiguration has that namespace's name.
const (
	CertificatesSecret = "certificates"
	WebhookPath        = "/mutate--v1-configmap"
	// PortAnnotation is where the webhook puts the port of the replica that answered.
	PortAnnotation = "port"
)

// Timing has the election's options.
type Timing struct{ LeaseDuration, RenewDeadline, RetryPeriod time.Duration }

// Settings are what one replica is started with.
type Settings struct {
	Timing
	Mode        Mode
	Kubeconfig  []byte
	Namespace   string
	Proxy       string // all connections go there
	WebhookPort int    // zero for no webhook
}

// Step is what an Entry tells of.
type Step string

// The steps of a reconcile, and two that have no Run.
const (
	Began   Step = "began"
	Read    Step = "read"
	Held    Step = "held"
	Sent    Step = "sent" // At is from before the write was given to the client
	Stored  Step = "stored"
	Refused Step = "refused"
	Ended   Step = "ended"
	Renewed Step = "renewed" // Key is the Lease
	Ready   Step = "ready"   // the caches have synced
)

// Entry is one line of a replica's journal. All replicas read this machine's clock.
type Entry struct {
	Step     Step
	Run      int64
	Key      string
	Version  string
	At       time.Time
	Answered time.Time `json:",omitzero"`
}

// RunIfAsked makes this process a replica if SettingsVariable is set, and then never returns.
// byNamespace sets the option that the last release lacks.
func RunIfAsked(byNamespace func(*ctrl.Options)) {
	text := os.Getenv(SettingsVariable)
	if text == "" {
		return
	}
	if err := run(text, byNamespace); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// replica writes its journal to its output.
type replica struct {
	client client.Client

	mu      sync.Mutex
	journal *json.Encoder
	holds   map[string]bool // by controller
	resumed chan struct{}

	frozen  atomic.Pointer[time.Time] // since when, or nil
	runs    atomic.Int64
	running sync.RWMutex // read-locked by each reconcile
}

func run(text string, byNamespace func(*ctrl.Options)) error {
	var s Settings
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
	config.Wrap(func(server http.RoundTripper) http.RoundTripper { return transport{r, server} })

	ctrl.SetLogger(funcr.New(func(_, line string) { fmt.Fprintln(os.Stderr, line) }, funcr.Options{LogTimestamp: true}))
	options := ctrl.Options{
		Metrics:        server.Options{BindAddress: "0"},
		Cache:          cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{DeploymentLabel: s.Namespace})},
		LeaderElection: true, LeaderElectionNamespace: s.Namespace, LeaderElectionID: ElectionID, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: &s.LeaseDuration, RenewDeadline: &s.RenewDeadline, RetryPeriod: &s.RetryPeriod,
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: s.WebhookPort, SelfManaged: &webhook.SelfManaged{
			Secret:                        types.NamespacedName{Namespace: s.Namespace, Name: CertificatesSecret},
			MutatingWebhookConfigurations: []string{s.Namespace},
		}}),
	}
	if s.Mode == ByNamespace {
		byNamespace(&options)
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	r.client = mgr.GetClient()
	named := func(name string) *builder.Builder {
		return ctrl.NewControllerManagedBy(mgr).Named(name).For(NewObject(name)).
			WithOptions(controller.Options{MaxConcurrentReconciles: 4, DisableLoopDamping: true})
	}
	divided := named(Sharded)
	if s.Mode != Unsharded {
		divided.Sharded()
	}
	if err := errors.Join(divided.Complete(r), named(Solo).Complete(r), mgr.Add(readiness{r, mgr.GetCache()})); err != nil {
		return err
	}
	if s.WebhookPort != 0 {
		if err := ctrl.NewWebhookManagedBy(mgr, &corev1.ConfigMap{}).WithDefaulter(portStamp(s.WebhookPort)).Complete(); err != nil {
			return err
		}
	}
	go r.obey(os.Stdin)
	err = mgr.Start(ctrl.SetupSignalHandler())
	// A careful operator would exit at once. This one gives its reconciles every chance to do harm.
	r.running.Lock()
	return err
}

// readiness stands in for a Pod's probe.
type readiness struct {
	replica *replica
	cache   cache.Cache
}

func (readiness) NeedLeaderElection() bool { return false }

func (r readiness) Start(ctx context.Context) error {
	for _, name := range []string{Sharded, Solo} {
		if _, err := r.cache.GetInformer(ctx, NewObject(name)); err != nil {
			return err
		}
	}
	r.replica.write(Entry{Step: Ready, At: time.Now()})
	return nil
}

type portStamp int

func (p portStamp) Default(_ context.Context, cm *corev1.ConfigMap) error {
	cm.Annotations = map[string]string{PortAnnotation: strconv.Itoa(int(p))}
	return nil
}

// NewObject returns an empty object of a controller's kind. Each has its own, since one that Solo
// watches is never divided among the caches.
func NewObject(controller string) client.Object {
	if controller == Solo {
		return &corev1.ServiceAccount{}
	}
	return &corev1.ConfigMap{}
}

// SetLabel returns an unconditional patch.
func SetLabel(name, value string) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, name, value))
}

// ControllerOf returns the controller that has the object of that name.
func ControllerOf(key string) string {
	name, _, _ := strings.Cut(key, "-")
	return name
}

func (r *replica) obey(commands io.Reader) {
	for lines := bufio.NewScanner(commands); lines.Scan(); {
		r.mu.Lock()
		switch lines.Text() {
		case HoldCommand:
			r.holds, r.resumed = map[string]bool{Sharded: true, Solo: true}, make(chan struct{})
		case ResumeCommand:
			r.holds = nil
			close(r.resumed)
		case FreezeCommand:
			r.frozen.Store(new(time.Now()))
		case ThawCommand:
			r.frozen.Store(nil)
		}
		r.mu.Unlock()
	}
	os.Exit(1) // The test is gone.
}

func (r *replica) write(e Entry) {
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
	e := Entry{Run: r.runs.Add(1), Key: req.Name}
	note := func(what Step, at time.Time, version string) {
		e.Step, e.At, e.Version = what, at, version
		r.write(e)
	}
	note(Began, time.Now(), "")
	defer func() { note(Ended, time.Now(), "") }()

	obj := NewObject(ControllerOf(req.Name))
	if err := r.client.Get(ctx, req.NamespacedName, obj); err != nil {
		return reconcile.Result{}, err
	}
	note(Read, time.Now(), obj.GetResourceVersion())
	want := obj.GetLabels()[WantLabel]
	if obj.GetLabels()[HaveLabel] == want {
		return reconcile.Result{}, nil
	}
	if resumed := r.hold(ControllerOf(req.Name)); resumed != nil {
		note(Held, time.Now(), "")
		<-resumed
	} else {
		time.Sleep(workTime)
	}

	asked := time.Now()
	stubborn := context.WithValue(context.WithoutCancel(ctx), onSend{}, func() { note(Sent, asked, "") })
	err := r.client.Patch(stubborn, obj, SetLabel(HaveLabel, want))
	if _, fenced := errors.AsType[*client.FencedError](err); fenced {
		note(Refused, time.Now(), "")
	} else if err == nil {
		note(Stored, time.Now(), obj.GetResourceVersion())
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

// transport notes what really leaves the process, so that the checks trust none of Vane's own bookkeeping.
type transport struct {
	*replica
	server http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if call, ok := req.Context().Value(onSend{}).(func()); ok {
		call()
	}
	at, lease := time.Now(), renewedBy(req)
	resp, err := t.server.RoundTrip(req)
	switch {
	case err != nil:
	case lease != "" && resp.StatusCode < http.StatusMultipleChoices:
		t.write(Entry{Step: Renewed, Key: lease, At: at, Answered: time.Now()})
	case req.URL.Query().Has("watch") && slices.Contains([]string{"configmaps", "serviceaccounts"}, path.Base(req.URL.Path)):
		resp.Body = t.lagging(req.Context(), resp.Body)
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

// lagging returns a body that brings what the given one does, watchLag later or after a freeze.
func (r *replica) lagging(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	type chunk struct {
		data []byte
		err  error
		due  time.Time
	}
	opened, chunks := time.Now(), make(chan chunk, 1<<12)
	go func() {
		defer close(chunks)
		for buffer, err := make([]byte, 32<<10), error(nil); err == nil; {
			var n int
			n, err = body.Read(buffer)
			chunks <- chunk{slices.Clone(buffer[:n]), err, time.Now().Add(watchLag)}
		}
	}()
	delayed, input := io.Pipe()
	context.AfterFunc(ctx, func() { input.CloseWithError(ctx.Err()) })
	go func() {
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			for since := r.frozen.Load(); since != nil && opened.Before(*since); since = r.frozen.Load() {
				time.Sleep(watchLag / 10)
			}
			if _, err := input.Write(c.data); err != nil || c.err != nil {
				input.CloseWithError(c.err)
				body.Close()
			}
		}
	}()
	return delayed
}
