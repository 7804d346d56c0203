package faulttest

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
)

// This file holds what is known of Kubernetes' own controllers. Their queues are out of
// sight, but the objects show when they have work left.

// An object that makes no progress for this many times Patience is taken to be stuck.
const workloadPatience = 8

var (
	deployments  = appsv1.Resource("deployments")
	replicaSets  = appsv1.Resource("replicasets")
	statefulSets = appsv1.Resource("statefulsets")
	jobs         = batchv1.Resource("jobs")

	workloads = []schema.GroupResource{deployments, replicaSets, statefulSets, jobs}

	builtInFinalizers = []string{
		metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, batchv1.JobTrackingFinalizer, "kubernetes.io/pvc-protection",
	}
)

// isWorkload reports whether o's conditions tell the history of its rollouts.
func isWorkload(o object) bool { return slices.Contains(workloads, o.resource) }

// isHistory reports whether o holds an earlier template, which an operator may skip.
func isHistory(o object) bool {
	return o.resource == appsv1.Resource("controllerrevisions") && metav1.GetControllerOfNoCopy(o) != nil ||
		o.resource == replicaSets && metav1.GetControllerOfNoCopy(o) != nil && o.number("spec", "replicas") == 0
}

// unfinished returns a test for the objects on which a built-in controller has yet to act.
func (s snapshot) unfinished() func(object) bool {
	exists := map[types.UID]bool{}
	for _, o := range s.objects {
		exists[o.GetUID()] = true
	}
	gone := func(owner metav1.OwnerReference) bool {
		return !exists[owner.UID] && s.listed[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()]
	}
	return func(o object) bool {
		if o.GetDeletionTimestamp() != nil {
			finalizers := o.GetFinalizers()
			return len(finalizers) == 0 && o.resource == pods ||
				slices.ContainsFunc(finalizers, func(f string) bool { return slices.Contains(builtInFinalizers, f) })
		}
		return o.GetNamespace() == s.namespace && slices.ContainsFunc(o.GetOwnerReferences(), gone) || underWay(o)
	}
}

// awaitKubernetes waits for one of the unfinished objects of s, and reports whether
// there was one. Objects that have stood still for too long are taken to be stuck.
func (r *run) awaitKubernetes(ctx context.Context, s snapshot) bool {
	limit := workloadPatience * r.Patience
	if r.holding() {
		limit = r.Patience
	}
	unfinished := s.unfinished()
	i, left := slices.IndexFunc(s.objects, unfinished), limit-time.Since(r.progress.since)
	// What is stuck in clean runs too needn't be waited for again.
	if !r.server.hasControllers || i < 0 || left <= 0 || r.baseline != nil && r.baseline.judge(r.step, s) == nil {
		return false
	}
	o := s.objects[i]
	r.progress.noteBusy("Kubernetes' own controllers have not finished with %s", o.GetKind()+" "+quoteName(o.ref(), s.namespace))

	// It may be waiting for the operator, whose next move only a new snapshot shows.
	ctx, cancel := context.WithTimeout(ctx, min(left, r.Patience))
	defer cancel()
	changes, err := r.server.resource(o.resource, o.GetNamespace()).Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", o.GetName()).String(), ResourceVersion: o.GetResourceVersion(),
	})
	if err != nil {
		return true // the next snapshot reports what is wrong
	}
	defer changes.Stop()
	for e := range changes.ResultChan() {
		if u, ok := e.Object.(*unstructured.Unstructured); !ok || e.Type != apiwatch.Modified || !unfinished(object{o.resource, u}) {
			break
		}
	}
	return true
}

func underWay(o object) bool {
	switch o.resource {
	case deployments, replicaSets, statefulSets:
		if o.number("status", "observedGeneration") < o.GetGeneration() {
			return true
		}
		want := o.number("spec", "replicas")
		return !o.flag("spec", "paused") && (o.number("status", "replicas") != want || o.number("status", "availableReplicas") != want ||
			o.number("status", "terminatingReplicas") > 0 || rollsOut(o) && o.number("status", "updatedReplicas") != want)
	case jobs:
		return !o.flag("spec", "suspend") && o.text("status", "completionTime") == "" && o.number("status", "failed") == 0
	case pods:
		return o.text("status", "phase") == string(corev1.PodPending)
	}
	return false
}

// rollsOut reports whether all Pods get a new template without further ado.
func rollsOut(o object) bool {
	return o.resource == deployments || o.resource == statefulSets &&
		o.text("spec", "updateStrategy", "type") != string(appsv1.OnDeleteStatefulSetStrategyType) &&
		o.number("spec", "updateStrategy", "rollingUpdate", "partition") == 0
}

func (o object) number(path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(o.Object, path...)
	return n
}

func (o object) text(path ...string) string {
	s, _, _ := unstructured.NestedString(o.Object, path...)
	return s
}

func (o object) flag(path ...string) bool {
	b, _, _ := unstructured.NestedBool(o.Object, path...)
	return b
}
