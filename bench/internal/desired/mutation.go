package desired

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Mutation returns the arguments of a careful CreateOrUpdate. mutate sets only the operator's own fields
// in have, and spells out the server's defaults within them. So a child that is right causes no write.
func Mutation(want Object) (have Object, mutate func()) {
	have, setFields := fieldsOf(want)
	have.SetNamespace(want.GetNamespace())
	have.SetName(want.GetName())
	return have, func() {
		have.SetLabels(merged(have.GetLabels(), want.GetLabels()))
		setFields()
	}
}

// fieldsOf returns an empty object of want's kind, and what gives it the wanted fields.
func fieldsOf(want Object) (Object, func()) {
	switch want := want.(type) {
	case *corev1.ServiceAccount:
		have := &corev1.ServiceAccount{}
		return have, func() { have.AutomountServiceAccountToken = want.AutomountServiceAccountToken }
	case *corev1.Secret:
		have := &corev1.Secret{}
		return have, func() {
			have.Data = map[string][]byte{}
			for key, value := range want.StringData {
				have.Data[key] = []byte(value)
			}
		}
	case *corev1.ConfigMap:
		have := &corev1.ConfigMap{}
		return have, func() { have.Data = want.Data }
	case *corev1.Service:
		have := &corev1.Service{}
		return have, func() {
			have.Spec.Selector, have.Spec.Ports = want.Spec.Selector, want.Spec.Ports
			for i := range have.Spec.Ports {
				port := &have.Spec.Ports[i]
				port.Protocol, port.TargetPort = corev1.ProtocolTCP, intstr.FromInt32(port.Port)
			}
		}
	case *policyv1.PodDisruptionBudget:
		have := &policyv1.PodDisruptionBudget{}
		return have, func() { have.Spec.Selector, have.Spec.MaxUnavailable = want.Spec.Selector, want.Spec.MaxUnavailable }
	case *appsv1.Deployment:
		have := &appsv1.Deployment{}
		return have, func() {
			have.Spec.Replicas, have.Spec.Selector = want.Spec.Replicas, want.Spec.Selector
			setTemplate(&have.Spec.Template, &want.Spec.Template)
		}
	case *appsv1.StatefulSet:
		have := &appsv1.StatefulSet{}
		return have, func() {
			if have.CreationTimestamp.IsZero() { // all that isn't set below is immutable
				have.Spec = want.Spec
			}
			have.Spec.Replicas = want.Spec.Replicas
			setTemplate(&have.Spec.Template, &want.Spec.Template)
		}
	}
	panic("no mutation for the kind of " + want.GetName())
}

func setTemplate(have, want *corev1.PodTemplateSpec) {
	have.Labels, have.Annotations = merged(have.Labels, want.Labels), merged(have.Annotations, want.Annotations)
	have.Spec.ServiceAccountName, have.Spec.Volumes = want.Spec.ServiceAccountName, want.Spec.Volumes
	have.Spec.Volumes[0].ConfigMap.DefaultMode = new(corev1.ConfigMapVolumeSourceDefaultMode)
	if len(have.Spec.Containers) == 0 {
		have.Spec.Containers = want.Spec.Containers
	}

	c, w := &have.Spec.Containers[0], &want.Spec.Containers[0]
	c.Image, c.Args, c.Env, c.EnvFrom = w.Image, w.Args, w.Env, w.EnvFrom
	c.Resources, c.VolumeMounts, c.Ports, c.ReadinessProbe = w.Resources, w.VolumeMounts, w.Ports, w.ReadinessProbe
	for i := range c.Ports {
		c.Ports[i].Protocol = corev1.ProtocolTCP
	}
	probe := c.ReadinessProbe
	probe.HTTPGet.Scheme = corev1.URISchemeHTTP
	probe.TimeoutSeconds, probe.PeriodSeconds, probe.SuccessThreshold, probe.FailureThreshold = 1, 10, 1, 3
}

func merged(have, want map[string]string) map[string]string {
	if have == nil {
		return want
	}
	maps.Copy(have, want)
	return have
}
