package controller

import (
	"context"
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsac "k8s.io/client-go/applyconfigurations/apps/v1"
	coreac "k8s.io/client-go/applyconfigurations/core/v1"
	metaac "k8s.io/client-go/applyconfigurations/meta/v1"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/pkg/client"
)

const (
	// SiteLabel carries the site's name on its children and Pods.
	SiteLabel = "examples.vane.dev/website"
	// RevisionAnnotation carries the content's digest on Pods, so that new content makes new Pods.
	RevisionAnnotation = "examples.vane.dev/revision"

	fieldOwner = client.FieldOwner("website-operator")
)

// applyChild applies config, unless its name is taken by something that is not
// the site's, and reads the result into child.
func (r *reconciler) applyChild(ctx context.Context, site *websitev1.Website, config runtime.ApplyConfiguration, child client.Object) error {
	key := client.ObjectKeyFromObject(site)
	err := r.Get(ctx, key, child)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && !metav1.IsControlledBy(child, site) {
		return fmt.Errorf("%q exists, and does not belong to this site", key.Name)
	}
	if err := r.Apply(ctx, config, fieldOwner, client.ForceOwnership); err != nil {
		return err
	}
	// This reads from the cache, which already shows the client's own write.
	return r.Get(ctx, key, child)
}

func deploymentFor(site *websitev1.Website, revision string) *appsac.DeploymentApplyConfiguration {
	server := coreac.Container().
		WithName("server").
		WithImage(site.Spec.Image).
		WithPorts(coreac.ContainerPort().WithName("http").WithContainerPort(8080)).
		WithReadinessProbe(coreac.Probe().WithTCPSocket(coreac.TCPSocketAction().WithPort(intstr.FromString("http")))).
		WithVolumeMounts(coreac.VolumeMount().WithName("content").WithMountPath("/usr/share/nginx/html")).
		WithSecurityContext(coreac.SecurityContext().
			WithRunAsNonRoot(true).
			WithAllowPrivilegeEscalation(false).
			WithCapabilities(coreac.Capabilities().WithDrop("ALL")).
			WithSeccompProfile(coreac.SeccompProfile().WithType(corev1.SeccompProfileTypeRuntimeDefault)))
	content := coreac.Volume().
		WithName("content").
		WithConfigMap(coreac.ConfigMapVolumeSource().WithName(site.Spec.Content))

	return appsac.Deployment(site.Name, site.Namespace).
		WithLabels(labelsFor(site)).
		WithOwnerReferences(ownerFor(site)).
		WithSpec(appsac.DeploymentSpec().
			WithReplicas(site.Spec.Replicas).
			WithSelector(metaac.LabelSelector().WithMatchLabels(labelsFor(site))).
			WithTemplate(coreac.PodTemplateSpec().
				WithLabels(labelsFor(site)).
				WithAnnotations(map[string]string{RevisionAnnotation: revision}).
				WithSpec(coreac.PodSpec().WithAutomountServiceAccountToken(false).WithContainers(server).WithVolumes(content))))
}

func serviceFor(site *websitev1.Website) *coreac.ServiceApplyConfiguration {
	return coreac.Service(site.Name, site.Namespace).
		WithLabels(labelsFor(site)).
		WithOwnerReferences(ownerFor(site)).
		WithSpec(coreac.ServiceSpec().
			WithSelector(labelsFor(site)).
			WithPorts(coreac.ServicePort().WithName("http").WithPort(80).WithTargetPort(intstr.FromString("http"))))
}

func labelsFor(site *websitev1.Website) map[string]string {
	return map[string]string{SiteLabel: site.Name}
}

// ownerFor makes a child's events reach the site, and the child go when the site does.
func ownerFor(site *websitev1.Website) *metaac.OwnerReferenceApplyConfiguration {
	return metaac.OwnerReference().
		WithAPIVersion(websitev1.GroupVersion.String()).
		WithKind("Website").
		WithName(site.Name).
		WithUID(site.UID).
		WithController(true).
		WithBlockOwnerDeletion(true)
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
