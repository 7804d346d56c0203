package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/pkg/client"
)

const (
	// incidentsPerSecond is how many rollouts and crashes begin in a second. Two cores sustain it with room to spare.
	incidentsPerSecond = 20
	// outage is how long a Pod that has crashed stays unready.
	outage = time.Second
	// patience is how long an owner may wait for its status.
	patience = 10 * time.Minute

	// user is the field manager that writes the owners' specs.
	user = client.FieldOwner("kubectl")
)

// Scenario plays the users, the kubelets and the Deployment controller around the whole operator.
// Each of its phases returns the nanoseconds from each change until the status that follows from it was stored.
type Scenario struct {
	*Owners
	cluster *Cluster
	owners  []*owner // in random order

	mu     sync.Mutex
	delays []float64
}

// owner is touched by one goroutine at a time, and by the watch through awaited and reached.
type owner struct {
	generate.Workload
	generate.Source
	// status is what the operator should report.
	status status

	awaited atomic.Pointer[status]
	reached chan time.Time
}

type status struct{ ObservedGeneration, ReadyReplicas int }

// Play copies the owners to an empty server, and watches their statuses while play runs.
func (o *Owners) Play(ctx context.Context, c *Cluster, play func(context.Context, *Scenario) error) error {
	if err := o.copyTo(ctx, c); err != nil {
		return err
	}
	s, byKey := &Scenario{Owners: o, cluster: c}, map[string]*owner{}
	for _, i := range generate.NewSource(o.seed, 0).Perm(len(o.workloads)) {
		w := o.workloads[i]
		own := &owner{Workload: w, Source: generate.NewSource(o.seed+1, uint64(i)), status: status{1, w.Members}, reached: make(chan time.Time, 1)}
		s.owners, byKey[o.shards.prefix+w.Namespace+"/"+w.Name] = append(s.owners, own), own
	}

	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	changes := c.etcd.Watch(ctx, o.shards.prefix, etcd.WithPrefix())
	watcher.Go(func() { stop(watchStatuses(changes, byKey)) })
	return play(ctx, s)
}

func watchStatuses(changes etcd.WatchChan, owners map[string]*owner) error {
	for change := range changes {
		now := time.Now()
		for _, event := range change.Events {
			var shard struct{ Status status }
			if err := json.Unmarshal(event.Kv.Value, &shard); err != nil {
				return fmt.Errorf("decoding %s: %w", event.Kv.Key, err)
			}
			o := owners[string(event.Kv.Key)]
			if want := o.awaited.Load(); want != nil && *want == shard.Status {
				o.awaited.Store(nil)
				o.reached <- now
			}
		}
	}
	return errors.New("the watch of the owners' statuses has ended")
}

// timed makes a change, and notes how long each of the owners then takes to get its status.
func (s *Scenario) timed(ctx context.Context, change func() error, owners ...*owner) error {
	for _, o := range owners {
		o.awaited.Store(new(o.status))
	}
	began := time.Now()
	if err := change(); err != nil {
		return err
	}
	for _, o := range owners {
		select {
		case at := <-o.reached:
			s.mu.Lock()
			s.delays = append(s.delays, float64(at.Sub(began)))
			s.mu.Unlock()
		case <-time.After(patience):
			return fmt.Errorf("after %v, the status of %s is still not %+v", patience, o.Name, o.status)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *Scenario) takeDelays() (delays []float64) {
	delays, s.delays = s.delays, nil
	return delays
}

// Start times each owner's first status from the call of start. Then each Deployment gets a status.
func (s *Scenario) Start(ctx context.Context, start func() error) ([]float64, error) {
	if err := s.timed(ctx, start, s.owners...); err != nil {
		return nil, err
	}
	return s.takeDelays(), inParallel(ctx, len(s.owners), func(ctx context.Context, i int) error { return s.reportDeployment(ctx, s.owners[i]) })
}

// Stream has an incident befall a quarter of the owners: a rollout for every two crashes.
// They begin at a fixed rate, whether or not the operator keeps up.
func (s *Scenario) Stream(ctx context.Context) ([]float64, error) {
	g, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i, o := range s.owners[:(len(s.owners)+3)/4] {
		if ctx.Err() != nil {
			break
		}
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / incidentsPerSecond)))
		incident := s.crash
		if i%3 == 0 {
			incident = s.rollOut
		}
		g.Go(func() error { return incident(ctx, o) })
	}
	err := g.Wait()
	return s.takeDelays(), err
}

// Restart gives a tenth of the owners a new image while no operator runs, and times their statuses from the call of start.
func (s *Scenario) Restart(ctx context.Context, start func() error) ([]float64, error) {
	changed := s.owners[len(s.owners)*9/10:]
	err := inParallel(ctx, len(changed), func(ctx context.Context, i int) error {
		changed[i].status.ObservedGeneration++
		return s.setImage(ctx, changed[i])
	})
	if err == nil {
		err = s.timed(ctx, start, changed...)
	}
	return s.takeDelays(), err
}

// crash has a container exit, and its Pod become ready again a little later.
func (s *Scenario) crash(ctx context.Context, o *owner) error {
	pods, err := s.podsOf(ctx, o)
	if err != nil {
		return err
	}
	pod := pods[o.IntN(len(pods))]
	become := func(ready bool, readyReplicas int) error {
		o.status.ReadyReplicas = readyReplicas
		if err := s.timed(ctx, func() error { return s.putPod(ctx, pod, ready) }, o); err != nil {
			return err
		}
		return s.reportDeployment(ctx, o)
	}
	if err := become(false, o.Members-1); err != nil {
		return err
	}
	time.Sleep(outage)
	s.pods.Change(o.Source, pod)
	return become(true, o.Members)
}

// rollOut gives an owner a new image. Each of its Pods then goes, once a successor has become ready.
func (s *Scenario) rollOut(ctx context.Context, o *owner) error {
	pods, err := s.podsOf(ctx, o)
	if err != nil {
		return err
	}
	o.status.ObservedGeneration++
	if err := s.timed(ctx, func() error { return s.setImage(ctx, o) }, o); err != nil {
		return err
	}
	for _, old := range pods {
		pod := old.DeepCopy()
		pod.Spec.Containers[0].Image = o.image()
		s.pods.Member(o.Source, pod)
		if err := s.putPod(ctx, pod, false); err != nil {
			return err
		}
		time.Sleep(outage)
		if err := s.putPod(ctx, pod, true); err != nil {
			return err
		}
		if _, err := s.cluster.etcd.Delete(ctx, s.pods.key(old)); err != nil {
			return fmt.Errorf("deleting the Pod %s: %w", old.Name, err)
		}
	}
	return s.reportDeployment(ctx, o)
}

func (o *owner) image() string {
	return fmt.Sprintf("%s-%d", o.Template.Spec.Containers[0].Image, o.status.ObservedGeneration)
}

func (o *owner) metadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name}
}

func (s *Scenario) setImage(ctx context.Context, o *owner) error {
	patch := fmt.Appendf(nil, `{"spec":{"image":%q}}`, o.image())
	return s.cluster.client.Patch(ctx, &api.Shard{ObjectMeta: o.metadata()}, client.RawPatch(types.MergePatchType, patch), user)
}

func (s *Scenario) podsOf(ctx context.Context, o *owner) ([]*corev1.Pod, error) {
	all, err := s.cluster.etcd.Get(ctx, s.pods.prefix+o.Namespace+"/"+o.Name+"-", etcd.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("reading the Pods of %s: %w", o.Name, err)
	}
	var pods []*corev1.Pod
	for _, kv := range all.Kvs {
		pod, err := s.pods.decode(kv.Value)
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod.(*corev1.Pod))
	}
	return pods, nil
}

func (s *Scenario) putPod(ctx context.Context, pod *corev1.Pod, ready bool) error {
	generate.SetReady(pod, ready)
	_, err := s.cluster.put(ctx, s.pods, pod)
	return err
}

// reportDeployment writes what the Deployment controller would.
func (s *Scenario) reportDeployment(ctx context.Context, o *owner) error {
	now, all, ready := metav1.Now(), int32(o.Members), int32(o.status.ReadyReplicas)
	available := appsv1.DeploymentCondition{
		Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, LastUpdateTime: now, LastTransitionTime: now,
		Reason: "MinimumReplicasAvailable", Message: "Deployment has minimum availability.",
	}
	progressing := available
	progressing.Type, progressing.Reason = appsv1.DeploymentProgressing, "NewReplicaSetAvailable"
	progressing.Message = fmt.Sprintf("ReplicaSet %q has successfully progressed.", o.Name)
	if ready < all {
		available.Status, available.Reason, available.Message = corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability."
	}
	deployment := &appsv1.Deployment{ObjectMeta: o.metadata()}
	// The patch must name these counts even if they are zero.
	before := deployment.DeepCopy()
	before.Status.ReadyReplicas, before.Status.AvailableReplicas, before.Status.UnavailableReplicas = -1, -1, -1
	deployment.Annotations = map[string]string{"deployment.kubernetes.io/revision": strconv.Itoa(o.status.ObservedGeneration)}
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: int64(o.status.ObservedGeneration), Replicas: all, UpdatedReplicas: all,
		ReadyReplicas: ready, AvailableReplicas: ready, UnavailableReplicas: all - ready,
		Conditions: []appsv1.DeploymentCondition{available, progressing},
	}
	return s.cluster.client.Status().Patch(ctx, deployment, client.MergeFrom(before), creator)
}
