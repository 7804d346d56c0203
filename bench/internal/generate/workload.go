// Package generate invents the contents of a cluster: workloads of many shapes
// and sizes, the objects that belong to them, and how those objects change.
// Everything follows from a seed.
package generate

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// WorkloadLabel has the same value on all members of a workload, and on nothing else.
const WorkloadLabel = "app.kubernetes.io/instance"

// Object is a Pod, a Shard, a Secret or a ConfigMap.
type Object interface {
	metav1.Object
	runtime.Object
}

// Workload is a set of siblings: objects with one owner, made from one template.
type Workload struct {
	Namespace, Name string
	Template        corev1.PodTemplateSpec
	Members         int
}

// Workloads returns workloads with n members in all, of which a tenth are alone
// in theirs. Without templates, each workload gets a template of its own.
func Workloads(s Source, n int, templates []Template) []Workload {
	namespaces := make([]string, 1+n/250)
	for i := range namespaces {
		namespaces[i] = fmt.Sprintf("%s-%s-%d", s.word(), pick(s, "prod", "staging", "dev"), i)
	}
	var workloads []Workload
	for i, members := range sizes(s, n) {
		workloads = append(workloads, s.workload(i, pick(s, namespaces...), members, templates))
	}
	return workloads
}

// Tenants returns n workloads of one to five members, in namespaces of ten workloads each.
func Tenants(s Source, n int, templates []Template) []Workload {
	workloads := make([]Workload, n)
	for i := range workloads {
		workloads[i] = s.workload(i, fmt.Sprintf("tenant-%04d", i/10), 1+s.IntN(5), templates)
	}
	return workloads
}

func (s Source) workload(i int, namespace string, members int, templates []Template) Workload {
	w := Workload{Namespace: namespace, Members: members}
	if len(templates) > 0 {
		t := pick(s, templates...)
		w.Name, w.Template = t.Name, *t.Template.DeepCopy()
	} else {
		w.Name = s.word() + "-" + s.word()
		w.Template = s.template(w.Name)
	}
	w.Name = fmt.Sprintf("%s-%d", w.Name, i)
	metav1.SetMetaDataLabel(&w.Template.ObjectMeta, WorkloadLabel, w.Name)
	return w
}

func sizes(s Source, n int) []int {
	var out []int
	for range n / 10 {
		out = append(out, 1)
	}
	for left := n - n/10; left > 0; {
		size := s.about(11, 2, 200)
		if left-size < 2 {
			size = left
		}
		out = append(out, size)
		left -= size
	}
	s.Shuffle(len(out), func(i, j int) { out[i], out[j] = out[j], out[i] })
	return out
}

// Kind says how objects of one kind come about and change.
type Kind interface {
	// Draft returns a member of w as its controller would send it.
	Draft(s Source, w Workload) Object
	// Report gives a created object its first status, and returns the field
	// manager that would write it, or "" for a kind without one.
	Report(s Source, obj Object) (manager string)
	// Member turns a copy of a stored object into a sibling of it, with its own
	// name, IDs, addresses and times.
	Member(s Source, obj Object)
	// Change makes the next everyday update to a member.
	Change(s Source, obj Object)
}

func (s Source) ownedMeta(w Workload, apiVersion, kind, owner string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:    w.Namespace,
		Name:         owner + "-" + s.suffix(5),
		GenerateName: owner + "-",
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: apiVersion, Kind: kind, Name: owner, UID: s.uid(),
			Controller: new(true), BlockOwnerDeletion: new(true),
		}},
	}
}

// renew gives m a new identity, and returns when its status was last written.
func (s Source) renew(m *metav1.ObjectMeta) metav1.Time {
	if m.GenerateName != "" {
		m.Name = m.GenerateName + s.suffix(5)
	}
	m.UID = s.uid()
	m.CreationTimestamp = s.birth()
	reported := s.after(m.CreationTimestamp, 2*time.Minute)
	setWritten(m, "", m.CreationTimestamp)
	setWritten(m, "status", reported)
	return reported
}

func setWritten(m *metav1.ObjectMeta, subresource string, at metav1.Time) {
	for i := range m.ManagedFields {
		if entry := &m.ManagedFields[i]; entry.Subresource == subresource {
			entry.Time = &at
		}
	}
}

// nextWrite records a write some time after the last one, and returns when.
func (s Source) nextWrite(m *metav1.ObjectMeta, subresource string) metav1.Time {
	last := m.CreationTimestamp
	for _, entry := range m.ManagedFields {
		if last.Before(entry.Time) {
			last = *entry.Time
		}
	}
	now := s.after(last, 24*time.Hour)
	setWritten(m, subresource, now)
	return now
}
