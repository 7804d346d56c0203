package generate

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// template invents the Pod template of one application.
func (s Source) template(name string) corev1.PodTemplateSpec {
	var t corev1.PodTemplateSpec
	t.Labels = map[string]string{"app.kubernetes.io/name": name}
	t.Annotations = map[string]string{}
	if s.chance(0.6) {
		t.Labels["app.kubernetes.io/version"] = s.version()
		t.Labels["app.kubernetes.io/component"] = pick(s, "api", "worker", "frontend", "database", "exporter")
	}
	if s.chance(0.4) {
		t.Labels["team"] = s.word()
	}
	if s.chance(0.4) {
		t.Annotations["checksum/config"] = s.hex(64)
	}
	if s.chance(0.3) {
		t.Annotations["prometheus.io/scrape"] = "true"
		t.Annotations["prometheus.io/port"] = strconv.Itoa(9000 + s.IntN(999))
	}

	spec := &t.Spec
	for i := range s.about(0.7, 0, 12) {
		spec.Volumes = append(spec.Volumes, s.volume(fmt.Sprintf("%s-%d", s.word(), i)))
	}
	for i := range pick(s, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3) {
		spec.Containers = append(spec.Containers, s.server(fmt.Sprintf("%s-%d", s.word(), i), spec.Volumes))
	}
	if s.chance(0.12) {
		spec.InitContainers = []corev1.Container{s.container("init-"+s.word(), spec.Volumes)}
	}
	if s.chance(0.6) {
		spec.ServiceAccountName = name
	}
	if s.chance(0.4) {
		user := int64(1000 + s.IntN(64000))
		spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: &user, FSGroup: &user}
	}
	if s.chance(0.3) {
		spec.NodeSelector = map[string]string{"kubernetes.io/os": "linux", "pool": s.word()}
	}
	if s.chance(0.15) {
		spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Value: s.word(), Effect: corev1.TaintEffectNoSchedule}}
	}
	if s.chance(0.15) {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey:   "kubernetes.io/hostname",
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": name}},
			}},
		}}
	}
	return t
}

func (s Source) volume(name string) corev1.Volume {
	v := corev1.Volume{Name: name}
	ref := s.word() + "-" + s.suffix(10)
	switch s.IntN(4) {
	case 0:
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case 1:
		v.Secret = &corev1.SecretVolumeSource{SecretName: ref}
	case 2:
		v.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: ref}
	default:
		v.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: ref}}
	}
	return v
}

func (s Source) container(name string, volumes []corev1.Volume) corev1.Container {
	c := corev1.Container{
		Name:  name,
		Image: fmt.Sprintf("%s.example/%s/%s:%s", pick(s, "images", "eu.registry", "artifacts"), s.word(), s.word(), s.version()),
	}
	for range s.about(0.8, 0, 15) {
		c.Args = append(c.Args, fmt.Sprintf("--%s-%s=%s", s.word(), s.word(), s.value()))
	}
	named := map[string]bool{}
	for range s.about(2.5, 0, 40) {
		if v := s.variable(); !named[v.Name] {
			named[v.Name] = true
			c.Env = append(c.Env, v)
		}
	}
	for _, v := range volumes {
		if s.chance(0.7) {
			path := pick(s, "/etc/", "/var/lib/", "/opt/") + v.Name
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: v.Name, MountPath: path, ReadOnly: s.chance(0.5)})
		}
	}
	if s.chance(0.75) {
		memory := int64(32<<20) * int64(1+s.IntN(64))
		c.Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(10*(1+s.IntN(150))), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
		}
		if s.chance(0.7) {
			c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(2*memory, resource.BinarySI)}
		}
	}
	if s.chance(0.4) {
		c.SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(s.chance(0.7)),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	return c
}

// server is a container that may listen and be probed.
func (s Source) server(name string, volumes []corev1.Volume) corev1.Container {
	c := s.container(name, volumes)
	first := 3000 + s.Int32N(7000)
	for i, portName := range []string{"http", "metrics", "grpc"}[:pick(s, 0, 1, 1, 1, 2, 3)] {
		c.Ports = append(c.Ports, corev1.ContainerPort{Name: portName, ContainerPort: first + int32(i)})
	}
	if len(c.Ports) > 0 && s.chance(0.6) {
		c.ReadinessProbe = s.probe(first)
		if s.chance(0.6) {
			c.LivenessProbe = s.probe(first)
		}
	}
	return c
}

func (s Source) probe(port int32) *corev1.Probe {
	p := &corev1.Probe{InitialDelaySeconds: 5 * s.Int32N(12), PeriodSeconds: 5 + s.Int32N(25)}
	if s.chance(0.75) {
		p.HTTPGet = &corev1.HTTPGetAction{Path: pick(s, "/healthz", "/ready", "/"+s.word()+"/ping"), Port: intstr.FromInt32(port)}
	} else {
		p.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}
	}
	return p
}

func (s Source) variable() corev1.EnvVar {
	v := corev1.EnvVar{Name: strings.ToUpper(s.word() + "_" + s.word() + pick(s, "", "_URL", "_ID", "_LIMIT"))}
	switch s.IntN(10) {
	case 0:
		v.ValueFrom = &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{
			FieldPath: pick(s, "metadata.name", "metadata.namespace", "status.podIP"),
		}}
	case 1:
		v.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: s.word() + "-credentials"},
			Key:                  s.word(),
		}}
	default:
		v.Value = s.value()
	}
	return v
}

func (s Source) value() string {
	switch s.IntN(6) {
	case 0:
		return fmt.Sprintf("http://%s.%s.svc:%d", s.word(), s.word(), 3000+s.IntN(7000))
	case 1:
		return strconv.Itoa(s.IntN(10000))
	case 2:
		return pick(s, "true", "false", "info", "30s")
	case 3:
		return s.hex(pick(s, 8, 16, 32))
	case 4:
		return "/" + s.word() + "/" + s.word()
	default:
		return s.word()
	}
}
