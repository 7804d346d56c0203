//go:build unix

package readtrack_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
)

const (
	keys = 10_000
	// operatorVariable makes the test binary an operator, wired in the way that it names.
	operatorVariable = "VANE_BENCH_OPERATOR"
)

func TestMain(m *testing.M) {
	if wiring := os.Getenv(operatorVariable); wiring != "" {
		if err := operate(wiring, os.Args[1], os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	testenv.Main(m)
}

// progress is what an operator has spent when all its keys have seen a round.
type progress struct {
	CPU        time.Duration
	Reconciles int
}

// operator's keys are ConfigMaps that each name three Secrets. It has one worker.
type operator struct {
	client.Client
	reconciles int
	round      int
	current    map[string]bool // the keys whose Secrets are all of this round
}

func needs(obj client.Object) []string { return strings.Fields(obj.(*corev1.ConfigMap).Data["needs"]) }

func (o *operator) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	o.reconciles++
	var key corev1.ConfigMap
	if err := o.Get(ctx, req.NamespacedName, &key); err != nil {
		return ctrl.Result{}, err
	}
	current := true
	for _, name := range needs(&key) {
		var secret corev1.Secret
		if err := o.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: name}, &secret); err != nil {
			return ctrl.Result{}, err
		}
		current = current && string(secret.Data["round"]) == strconv.Itoa(o.round)
	}
	if current {
		o.current[req.Name] = true
	}
	if len(o.current) < keys {
		return ctrl.Result{}, nil
	}
	o.round++
	clear(o.current)
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return ctrl.Result{}, errors.Join(err, json.NewEncoder(os.Stdout).Encode(progress{time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), o.reconciles}))
}

func (o *operator) keysThatNeed(ctx context.Context, secret client.Object) []ctrl.Request {
	var list corev1.ConfigMapList
	if err := o.List(ctx, &list, client.InNamespace(secret.GetNamespace()), client.MatchingFields{"needs": secret.GetName()}); err != nil {
		panic(err)
	}
	requests := make([]ctrl.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}

func operate(wiring, kubeconfig, namespace string) error {
	ctrl.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	options := ctrl.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}}
	options.Metrics.BindAddress = "0"
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	ctx, o := context.Background(), &operator{Client: mgr.GetClient(), current: map[string]bool{}}
	b := ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{})
	if wiring == "tracked" {
		b.TrackReads()
	} else {
		b.Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(o.keysThatNeed))
		err = mgr.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, "needs", needs)
	}
	if err := errors.Join(err, b.Complete(o)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// startOperator returns a function that waits for the operator's next round.
func startOperator(b *testing.B, wiring, namespace string) (next func() progress) {
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	cmd := exec.CommandContext(b.Context(), os.Args[0], kubeconfig, namespace)
	cmd.Env, cmd.Stderr = append(os.Environ(), operatorVariable+"="+wiring), os.Stderr
	out, err := cmd.StdoutPipe()
	if err := errors.Join(err, os.WriteFile(kubeconfig, testenv.KubeConfig(b), 0o600), cmd.Start()); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() }) // the end of the context has killed it
	rounds := json.NewDecoder(bufio.NewReader(out))
	return func() (p progress) {
		if err := rounds.Decode(&p); err != nil {
			b.Fatalf("the %s operator: %v", wiring, err)
		}
		return p
	}
}

// BenchmarkAgainstIndexedWatches runs two operators side by side on one real server,
// each in its own process, and compares their CPU time. An iteration changes every
// Secret once, and lasts until every key has seen its three change.
func BenchmarkAgainstIndexedWatches(b *testing.B) {
	namespace, config := testenv.Namespace(b), testenv.Config(b)
	config.QPS = -1
	c, err := client.New(config, client.Options{})
	if err != nil {
		b.Fatal(err)
	}
	forAll := func(write func(int, metav1.ObjectMeta) error) {
		var writers errgroup.Group
		writers.SetLimit(16)
		for i := range keys {
			writers.Go(func() error { return write(i, metav1.ObjectMeta{Namespace: namespace, Name: strconv.Itoa(i)}) })
		}
		if err := writers.Wait(); err != nil {
			b.Fatal(err)
		}
	}
	round := 0
	secret := func(name metav1.ObjectMeta) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: name, StringData: map[string]string{"round": strconv.Itoa(round)}}
	}
	forAll(func(i int, name metav1.ObjectMeta) error {
		// A key's Secrets are far apart, so that each change causes a run of its own.
		key := &corev1.ConfigMap{ObjectMeta: name, Data: map[string]string{"needs": fmt.Sprint(i, (i+keys/3)%keys, (i+2*keys/3)%keys)}}
		return errors.Join(c.Create(b.Context(), key), c.Create(b.Context(), secret(name)))
	})

	nextTracked, nextIndexed := startOperator(b, "tracked", namespace), startOperator(b, "indexed", namespace)
	trackedStart, indexedStart := nextTracked(), nextIndexed()
	var tracked, indexed progress
	for b.Loop() {
		round++
		forAll(func(_ int, name metav1.ObjectMeta) error { return c.Update(b.Context(), secret(name)) })
		tracked, indexed = nextTracked(), nextIndexed()
	}

	report := func(phase string, tracked, indexed time.Duration) {
		b.ReportMetric(float64(tracked.Milliseconds()), phase+"-tracked-cpu-ms")
		b.ReportMetric(float64(indexed.Milliseconds()), phase+"-indexed-cpu-ms")
		b.ReportMetric(float64(tracked)/float64(indexed), phase+"-ratio")
	}
	report("start", trackedStart.CPU, indexedStart.CPU)
	report("round", (tracked.CPU-trackedStart.CPU)/time.Duration(round), (indexed.CPU-indexedStart.CPU)/time.Duration(round))
	b.ReportMetric(float64((tracked.Reconciles-trackedStart.Reconciles)/round), "round-tracked-reconciles")
	b.ReportMetric(float64((indexed.Reconciles-indexedStart.Reconciles)/round), "round-indexed-reconciles")
}
