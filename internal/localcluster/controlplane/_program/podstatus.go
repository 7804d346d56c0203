package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// advanceStatus moves a bound Pod's status one step on, and reports whether
// there was a step to take. A running Pod's status is otherwise left alone, so
// that a test can make it unready or fail it.
func advanceStatus(pod *corev1.Pod, now metav1.Time) bool {
	switch phase := pod.Status.Phase; {
	case phase == corev1.PodSucceeded || phase == corev1.PodFailed:
		return false
	case pod.DeletionTimestamp != nil && ownedByJob(pod):
		finish(pod, corev1.PodFailed, now) // interrupted work must not count as done
	case pod.DeletionTimestamp != nil:
		finish(pod, corev1.PodSucceeded, now)
	case phase == corev1.PodPending:
		start(pod, now)
	case ownedByJob(pod):
		finish(pod, corev1.PodSucceeded, now)
	case len(pod.Spec.ReadinessGates) > 0:
		return setCondition(pod, corev1.PodReady, holds(pod, corev1.ContainersReady) && gatesOpen(pod), now)
	default:
		return false
	}
	return true
}

func start(pod *corev1.Pod, now metav1.Time) {
	status := &pod.Status
	status.Phase = corev1.PodRunning
	status.ObservedGeneration = pod.Generation
	status.StartTime = &now
	status.HostIP, status.HostIPs = loopback, []corev1.HostIP{{IP: loopback}}
	status.PodIP, status.PodIPs = loopback, []corev1.PodIP{{IP: loopback}}

	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range pod.Spec.InitContainers {
		s := runningContainer(c, now)
		if sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways; !sidecar {
			terminate(&s, corev1.PodSucceeded, now)
			s.Ready = true
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, runningContainer(c, now))
	}
	for _, met := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady} {
		setCondition(pod, met, true, now)
	}
	setCondition(pod, corev1.PodReady, gatesOpen(pod), now)
}

func finish(pod *corev1.Pod, phase corev1.PodPhase, now metav1.Time) {
	pod.Status.Phase = phase
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			terminate(&statuses[i], phase, now)
		}
	}
	setCondition(pod, corev1.ContainersReady, false, now)
	setCondition(pod, corev1.PodReady, false, now)
}

func runningContainer(c corev1.Container, now metav1.Time) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: c.Name, Image: c.Image, Ready: true, Started: new(true),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
	}
}

func terminate(c *corev1.ContainerStatus, outcome corev1.PodPhase, now metav1.Time) {
	if c.State.Running == nil {
		return
	}
	end := corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: c.State.Running.StartedAt, FinishedAt: now}
	if outcome == corev1.PodFailed {
		end.Reason, end.ExitCode = "Error", 143 // ended by SIGTERM
	}
	c.Ready, c.Started, c.State = false, new(false), corev1.ContainerState{Terminated: &end}
}

func ownedByJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.APIVersion == "batch/v1" && owner.Kind == "Job"
}

func gatesOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !holds(pod, gate.ConditionType)
	})
}

func holds(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

// setCondition reports whether it changed the Pod.
func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, met bool, now metav1.Time) bool {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now}
	if met {
		want.Status = corev1.ConditionTrue
	}
	conditions := pod.Status.Conditions
	switch i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		pod.Status.Conditions = append(conditions, want)
	case conditions[i].Status != want.Status:
		conditions[i] = want
	default:
		return false
	}
	return true
}
