// Package desired says which children a Shard should have. It imports neither library,
// so every contender wants the same, and the benchmark can check what they have made.
//
// The objects are written as people write them: without their kind, and without
// what the server fills in.
package desired

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vane/vane/bench/internal/api"
)

// ShardLabel names the Shard that a Pod or a child belongs to.
const ShardLabel = "bench.vane.example/shard"

const (
	peerPort = 2380
	dataPath = "/var/lib/shard"
)

// Object is what either library calls client.Object.
type Object interface {
	metav1.Object
	runtime.Object
}

// AddToScheme registers Shards, and the kinds of their children.
func AddToScheme(s *runtime.Scheme) error {
	return errors.Join(api.AddToScheme(s), corev1.AddToScheme(s), appsv1.AddToScheme(s), policyv1.AddToScheme(s))
}

// Kinds returns an empty object of each kind that a child may have.
func Kinds() []Object {
	return []Object{
		&corev1.ServiceAccount{}, &corev1.Secret{}, &corev1.ConfigMap{}, &corev1.Service{},
		&policyv1.PodDisruptionBudget{}, &appsv1.StatefulSet{}, &appsv1.Deployment{},
	}
}

// Children returns a Shard's six children, each with its name. The last is a
// StatefulSet if the Shard has storage, and else a Deployment.
func Children(shard *api.Shard) []Object {
	return []Object{
		&corev1.ServiceAccount{ObjectMeta: metadata(shard), AutomountServiceAccountToken: new(false)},
		secret(shard),
		configMap(shard),
		service(shard),
		&policyv1.PodDisruptionBudget{ObjectMeta: metadata(shard), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: selector(shard)},
			MaxUnavailable: new(intstr.FromInt32(1)),
		}},
		workload(shard),
	}
}

// Serving returns the whole operator's two children. The Deployment restarts its Pods when the Secret has changed.
func Serving(shard *api.Shard, credentials *corev1.Secret) []Object {
	d, sum := deployment(shard), sha256.New()
	for _, key := range slices.Sorted(maps.Keys(credentials.Data)) {
		sum.Write(credentials.Data[key])
	}
	d.Spec.Template.Annotations = map[string]string{"checksum/credentials": hex.EncodeToString(sum.Sum(nil))}
	return []Object{d, service(shard)}
}

func selector(shard *api.Shard) map[string]string {
	return map[string]string{ShardLabel: shard.Name}
}

func labels(shard *api.Shard) map[string]string {
	all := selector(shard)
	maps.Copy(all, shard.Labels)
	return all
}

func metadata(shard *api.Shard) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: shard.Namespace, Name: shard.Name, Labels: labels(shard)}
}

func secret(shard *api.Shard) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metadata(shard), StringData: map[string]string{
		"PASSWORD": string(shard.UID),
		"URL":      fmt.Sprintf("shard://admin:%s@%s.%s.svc:%d", shard.UID, shard.Name, shard.Namespace, peerPort),
	}}
}

func configMap(shard *api.Shard) *corev1.ConfigMap {
	data := map[string]string{"peer.port": strconv.Itoa(peerPort), "data.path": ""}
	if shard.Spec.Storage != nil {
		data["data.path"] = dataPath
	}
	maps.Copy(data, shard.Spec.Settings)
	return &corev1.ConfigMap{ObjectMeta: metadata(shard), Data: data}
}

func ports(shard *api.Shard) []api.Port {
	return append([]api.Port{{Name: "peer", Port: peerPort}}, shard.Spec.Ports...)
}

func service(shard *api.Shard) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metadata(shard), Spec: corev1.ServiceSpec{Selector: selector(shard)}}
	for _, p := range ports(shard) {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: p.Name, Port: p.Port})
	}
	return s
}

func deployment(shard *api.Shard) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metadata(shard), Spec: appsv1.DeploymentSpec{
		Replicas: shard.Spec.Replicas, Selector: &metav1.LabelSelector{MatchLabels: selector(shard)}, Template: podTemplate(shard),
	}}
}

func workload(shard *api.Shard) Object {
	storage := shard.Spec.Storage
	if storage == nil {
		return deployment(shard)
	}
	pods, template := &metav1.LabelSelector{MatchLabels: selector(shard)}, podTemplate(shard)
	server := &template.Spec.Containers[0]
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: dataPath})
	return &appsv1.StatefulSet{ObjectMeta: metadata(shard), Spec: appsv1.StatefulSetSpec{
		Replicas: shard.Spec.Replicas, Selector: pods, Template: template, ServiceName: shard.Name,
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: &storage.Class,
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: storage.Size}},
			},
		}},
	}}
}

func podTemplate(shard *api.Shard) corev1.PodTemplateSpec {
	own := corev1.LocalObjectReference{Name: shard.Name}
	server := corev1.Container{
		Name:         "server",
		Image:        shard.Spec.Image,
		Args:         shard.Spec.Args,
		Resources:    corev1.ResourceRequirements{Requests: shard.Spec.Resources},
		EnvFrom:      []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: own}}},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/shard", ReadOnly: true}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("peer")},
		}},
	}
	for _, v := range shard.Spec.Env {
		server.Env = append(server.Env, corev1.EnvVar{Name: v.Name, Value: v.Value})
	}
	for _, p := range ports(shard) {
		server.Ports = append(server.Ports, corev1.ContainerPort{Name: p.Name, ContainerPort: p.Port})
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels(shard)},
		Spec: corev1.PodSpec{
			ServiceAccountName: shard.Name,
			Containers:         []corev1.Container{server},
			Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
				ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: own},
			}}},
		},
	}
}

// Available returns the condition that follows from a Shard's ready replicas.
func Available(shard *api.Shard) metav1.Condition {
	c := metav1.Condition{
		Type: "Available", Status: metav1.ConditionTrue, Reason: "Serving", ObservedGeneration: shard.Generation,
		Message: fmt.Sprintf("%d of %d replicas are ready", shard.Status.ReadyReplicas, *shard.Spec.Replicas),
	}
	if shard.Status.ReadyReplicas < *shard.Spec.Replicas {
		c.Status, c.Reason = metav1.ConditionFalse, "ReplicasNotReady"
	}
	return c
}
