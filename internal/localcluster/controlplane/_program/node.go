package main

import (
	"context"
	"runtime"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	nodeName = "vane"
	loopback = "127.0.0.1"
)

// A node stands in for the scheduler and for one kubelet. It takes Pods
// through the states that a healthy cluster would, but runs no container.
type node struct {
	client kubernetes.Interface
	pods   corelisters.PodLister
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func newNode(ctx context.Context, client kubernetes.Interface, pods coreinformers.PodInformer) (*node, error) {
	if err := registerNode(ctx, client); err != nil {
		return nil, err
	}
	n := &node{
		client: client,
		pods:   pods.Lister(),
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]()),
	}
	enqueue := func(pod any) {
		if name, err := cache.ObjectToName(pod); err == nil {
			n.queue.Add(name)
		}
	}
	_, err := pods.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, pod any) { enqueue(pod) },
	})
	return n, err
}

func registerNode(ctx context.Context, client kubernetes.Interface) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1k"),
		corev1.ResourceMemory: resource.MustParse("4Ti"),
		corev1.ResourcePods:   resource.MustParse("100k"),
	}
	now := metav1.Now()
	created, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: map[string]string{
			corev1.LabelHostname:   nodeName,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now,
				Reason: "StandIn", Message: "This node runs no containers.",
			}},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if err != nil {
		return err
	}
	// Admission taints a new node as not ready, and no controller here would lift that.
	created.Spec.Taints = nil
	_, err = client.CoreV1().Nodes().Update(ctx, created, metav1.UpdateOptions{})
	return err
}

func (n *node) Run(ctx context.Context, workers int) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() { n.work(ctx) })
	}
	<-ctx.Done()
	n.queue.ShutDown()
	running.Wait()
}

func (n *node) work(ctx context.Context) {
	for {
		name, stopped := n.queue.Get()
		if stopped {
			return
		}
		// A conflict means that a newer event for this Pod is on its way.
		if err := n.advance(ctx, name); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "Could not advance Pod", "pod", name)
			n.queue.AddRateLimited(name)
		} else {
			n.queue.Forget(name)
		}
		n.queue.Done(name)
	}
}

// advance takes one step of a Pod's life. The event of that write brings the next.
func (n *node) advance(ctx context.Context, name cache.ObjectName) error {
	pod, err := n.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	pods := n.client.CoreV1().Pods(pod.Namespace)
	if schedulable(pod) {
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
		}, metav1.CreateOptions{})
	}
	if pod.Spec.NodeName != nodeName {
		return nil
	}
	if next := pod.DeepCopy(); advanceStatus(next, metav1.Now()) {
		_, err := pods.UpdateStatus(ctx, next, metav1.UpdateOptions{})
		return err
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
		return pods.Delete(ctx, pod.Name, *options)
	}
	return nil
}

func schedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 &&
		slices.Contains([]string{"", corev1.DefaultSchedulerName}, pod.Spec.SchedulerName)
}
