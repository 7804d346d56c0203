package controller

import (
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
)

const (
	// SiteLabel carries the site's name on its children and Pods.
	SiteLabel = "examples.vane.dev/website"
	// RevisionAnnotation carries the content's digest on Pods, so that new content makes new Pods.
	RevisionAnnotation = "examples.vane.dev/revision"
)

func deploymentFor(site *websitev1.Website, revision string) *appsv1.Deployment {
	server := corev1.Container{
		Name:           "server",
		Image:          site.Spec.Image,
		Ports:          []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("http")}}},
		VolumeMounts:   []corev1.VolumeMount{{Name: "content", MountPath: "/usr/share/nginx/html"}},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	content := corev1.Volume{Name: "content"}
	content.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: site.Spec.Content}}

	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name, Labels: labelsFor(site)},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(site.Spec.Replicas),
			Selector: &metav1.LabelSelector{MatchLabels: labelsFor(site)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labelsFor(site), Annotations: map[string]string{RevisionAnnotation: revision}},
				Spec:       corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{server}, Volumes: []corev1.Volume{content}},
			},
		},
	}
}

func serviceFor(site *websitev1.Website) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name, Labels: labelsFor(site)},
		Spec: corev1.ServiceSpec{
			Selector: labelsFor(site),
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
		},
	}
}

func labelsFor(site *websitev1.Website) map[string]string {
	return map[string]string{SiteLabel: site.Name}
}

func urlOf(site *websitev1.Website) string {
	return fmt.Sprintf("http://%s.%s.svc", site.Name, site.Namespace)
}

// revisionOf digests the files. Package fmt prints maps in the order of their keys.
func revisionOf(content *corev1.ConfigMap) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", content.Data, content.BinaryData))
	return fmt.Sprintf("%x", sum[:5])
}

// rolledOut reports whether all Pods are of the current template, and available.
func rolledOut(d *appsv1.Deployment) bool {
	want := *d.Spec.Replicas
	return d.Status.ObservedGeneration >= d.Generation &&
		d.Status.Replicas == want && d.Status.UpdatedReplicas == want && d.Status.AvailableReplicas == want
}
