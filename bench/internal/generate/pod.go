package generate

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TokenVolumePrefix starts the name of the volume that the API server adds for a
// Pod's service account. The rest of the name is random.
const TokenVolumePrefix = "kube-api-access-"

// Pods are running members of ReplicaSets.
type Pods struct {
	// Nodes is the number of machines that they are spread over, and FirstNode that of the first.
	Nodes, FirstNode int
}

// Draft implements [Kind].
func (Pods) Draft(s Source, w Workload) Object {
	t, hash := w.Template.DeepCopy(), s.suffix(10)
	pod := &corev1.Pod{ObjectMeta: s.ownedMeta(w, "apps/v1", "ReplicaSet", w.Name+"-"+hash), Spec: t.Spec}
	pod.Labels, pod.Annotations = t.Labels, t.Annotations
	pod.Labels["pod-template-hash"] = hash
	return pod
}

// Report implements [Kind].
func (k Pods) Report(s Source, obj Object) string {
	pod := obj.(*corev1.Pod)
	_, host := node(k.FirstNode + s.IntN(k.Nodes))
	s.run(pod, host, s.after(pod.CreationTimestamp, time.Minute))
	return "kubelet"
}

// Member implements [Kind]. It also does what binding to a node does.
func (k Pods) Member(s Source, obj Object) {
	pod := obj.(*corev1.Pod)
	ready := s.renew(&pod.ObjectMeta)
	renameTokenVolume(&pod.Spec, TokenVolumePrefix+s.suffix(5))

	var host string
	pod.Spec.NodeName, host = node(k.FirstNode + s.IntN(k.Nodes))
	oldIP := pod.Status.PodIP
	s.run(pod, host, ready)
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp,
	})
	// managedFields quote the Pod's address, and give the list of conditions no
	// owner, since the binding has made it before the kubelet writes.
	edit := strings.NewReplacer(oldIP, pod.Status.PodIP, `"f:conditions":{".":{},`, `"f:conditions":{`)
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == "status" {
			entry.FieldsV1.SetRawString(edit.Replace(entry.FieldsV1.GetRawString()))
		}
	}
}

// Change implements [Kind]: a container has exited and runs again.
func (Pods) Change(s Source, obj Object) {
	pod := obj.(*corev1.Pod)
	now := s.nextWrite(&pod.ObjectMeta, "status")
	c := &pod.Status.ContainerStatuses[s.IntN(len(pod.Status.ContainerStatuses))]
	c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		ExitCode: pick[int32](s, 1, 2, 137, 143), Reason: "Error", ContainerID: c.ContainerID,
		StartedAt: c.State.Running.StartedAt, FinishedAt: metav1.NewTime(now.Add(-time.Second)),
	}
	c.ContainerID = s.containerID()
	c.State.Running.StartedAt = now
	c.RestartCount++
	for i := range pod.Status.Conditions {
		if cond := &pod.Status.Conditions[i]; cond.Type == corev1.PodReady || cond.Type == corev1.ContainersReady {
			cond.LastTransitionTime = now
		}
	}
}

// SetReady says whether the Pod's containers pass their probes.
func SetReady(pod *corev1.Pod, ready bool) {
	status, reason := corev1.ConditionTrue, ""
	if !ready {
		status, reason = corev1.ConditionFalse, "ContainersNotReady"
	}
	for i := range pod.Status.Conditions {
		if cond := &pod.Status.Conditions[i]; cond.Type == corev1.PodReady || cond.Type == corev1.ContainersReady {
			cond.Status, cond.Reason = status, reason
		}
	}
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].Ready = ready
	}
}

func node(i int) (name, ip string) {
	s := NewSource(0, uint64(i))
	ip = fmt.Sprintf("10.%d.%d.%d", s.IntN(16), s.IntN(256), 1+s.IntN(254))
	return fmt.Sprintf("%s-pool-%s-%s", pick(s, "general", "compute", "memory"), s.hex(8), s.suffix(4)), ip
}

func renameTokenVolume(spec *corev1.PodSpec, name string) {
	for i, v := range spec.Volumes {
		if strings.HasPrefix(v.Name, TokenVolumePrefix) {
			spec.Volumes[i].Name = name
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for i, m := range c.VolumeMounts {
			if strings.HasPrefix(m.Name, TokenVolumePrefix) {
				c.VolumeMounts[i].Name = name
			}
		}
	}
}

// run sets the status that a kubelet reports for a healthy Pod.
func (s Source) run(pod *corev1.Pod, host string, ready metav1.Time) {
	ip, born := s.ip(), pod.CreationTimestamp
	if pod.Spec.HostNetwork {
		ip = host
	}
	started := s.after(born, ready.Sub(born.Time))
	condition := func(t corev1.PodConditionType, at metav1.Time) corev1.PodCondition {
		return corev1.PodCondition{Type: t, Status: corev1.ConditionTrue, LastTransitionTime: at, ObservedGeneration: pod.Generation}
	}
	pod.Status = corev1.PodStatus{
		ObservedGeneration: pod.Generation,
		Phase:              corev1.PodRunning,
		QOSClass:           pod.Status.QOSClass,
		StartTime:          &born,
		HostIP:             host,
		HostIPs:            []corev1.HostIP{{IP: host}},
		PodIP:              ip,
		PodIPs:             []corev1.PodIP{{IP: ip}},
		Conditions: []corev1.PodCondition{
			condition(corev1.PodReadyToStartContainers, started),
			condition(corev1.PodInitialized, born),
			condition(corev1.PodReady, ready),
			condition(corev1.ContainersReady, ready),
		},
	}
	for _, c := range pod.Spec.InitContainers {
		status := s.containerStatus(c)
		status.Started = new(false)
		status.State.Terminated = &corev1.ContainerStateTerminated{
			Reason: "Completed", StartedAt: born, FinishedAt: started, ContainerID: status.ContainerID,
		}
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, status)
	}
	for _, c := range pod.Spec.Containers {
		status := s.containerStatus(c)
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: started}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
}

func (s Source) containerID() string { return "containerd://" + s.hex(64) }

func (s Source) containerStatus(c corev1.Container) corev1.ContainerStatus {
	repository, _, _ := strings.Cut(c.Image, ":")
	status := corev1.ContainerStatus{
		Name: c.Name, Ready: true, Started: new(true), Image: c.Image,
		ImageID:            fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(c.Image))),
		ContainerID:        s.containerID(),
		AllocatedResources: c.Resources.Requests,
		Resources:          &c.Resources,
	}
	for _, m := range c.VolumeMounts {
		mount := corev1.VolumeMountStatus{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly}
		if m.ReadOnly {
			mount.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
		}
		status.VolumeMounts = append(status.VolumeMounts, mount)
	}
	return status
}
