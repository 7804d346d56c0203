package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

// snapshot is all objects of the operator's kinds, in all namespaces.
type snapshot struct {
	widgets testapi.WidgetList
	parts   corev1.ConfigMapList
	pods    corev1.PodList
	secrets metav1.PartialObjectMetadataList
}

func snapshotOf(ctx context.Context, cache client.Reader, opts ...client.ListOption) (_ *snapshot, err error) {
	s := &snapshot{}
	s.secrets.APIVersion, s.secrets.Kind = "v1", "SecretList"
	for _, list := range []client.ObjectList{&s.widgets, &s.parts, &s.pods, &s.secrets} {
		err = errors.Join(err, cache.List(ctx, list, opts...))
	}
	return s, err
}

// in returns the part of s that is in one namespace.
func (s *snapshot) in(namespace string) *snapshot {
	part := &snapshot{}
	part.widgets.Items, part.parts.Items = itemsIn(namespace, s.widgets.Items), itemsIn(namespace, s.parts.Items)
	part.pods.Items, part.secrets.Items = itemsIn(namespace, s.pods.Items), itemsIn(namespace, s.secrets.Items)
	return part
}

func itemsIn[T any, P interface {
	*T
	client.Object
}](namespace string, items []T) (found []T) {
	for i := range items {
		if P(&items[i]).GetNamespace() == namespace {
			found = append(found, items[i])
		}
	}
	return found
}

type objectID struct {
	kind string
	client.ObjectKey
}

func (id objectID) String() string { return id.kind + " " + id.ObjectKey.String() }

func idOf(obj client.Object) objectID { return objectID{kindOf(obj), client.ObjectKeyFromObject(obj)} }

func kindOf(obj client.Object) string {
	switch obj.(type) {
	case *testapi.Widget:
		return "Widget"
	case *corev1.ConfigMap:
		return "ConfigMap"
	case *corev1.Pod:
		return "Pod"
	default:
		return "Secret"
	}
}

func versionOf(obj client.Object) uint64 {
	version, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64) // 0 fails every comparison
	return version
}

func (s *snapshot) objects() map[objectID]client.Object {
	all := map[objectID]client.Object{}
	addItems(all, s.widgets.Items)
	addItems(all, s.parts.Items)
	addItems(all, s.pods.Items)
	addItems(all, s.secrets.Items)
	return all
}

func addItems[T any, P interface {
	*T
	client.Object
}](all map[objectID]client.Object, items []T) {
	for i := range items {
		obj := P(&items[i])
		// Readers differ in whether they set it.
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		all[idOf(obj)] = obj
	}
}

// differences compares the cache's snapshot with the server's, field by field.
func (s *snapshot) differences(truth *snapshot) (problems []string) {
	cached := s.objects()
	for id, want := range truth.objects() {
		switch got := cached[id]; {
		case got == nil:
			problems = append(problems, fmt.Sprintf("the cache lacks %s", id))
		case stateOf(got) != stateOf(want):
			problems = append(problems, fmt.Sprintf("the cache has %s at %v, and the server at %v", id, stateOf(got), stateOf(want)))
		case !equality.Semantic.DeepEqual(got, want):
			problems = append(problems, fmt.Sprintf("the cache has garbled %s:\n%s", id, diff.Diff(want, got)))
		}
		delete(cached, id)
	}
	for id := range cached {
		problems = append(problems, fmt.Sprintf("the cache still has %s", id))
	}
	return problems
}

// unconverged says what the controllers have left undone.
func (s *snapshot) unconverged() (problems []string) {
	complain := func(obj client.Object, format string, args ...any) {
		problems = append(problems, idOf(obj).String()+" "+fmt.Sprintf(format, args...))
	}
	keyIn := func(obj client.Object, name string) client.ObjectKey {
		return client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}
	}
	widgets, ofColor := map[client.ObjectKey]testapi.Widget{}, map[client.ObjectKey][]testapi.Widget{}
	for _, w := range s.widgets.Items {
		widgets[keyIn(&w, w.Name)] = w
		ofColor[keyIn(&w, w.Spec.Color)] = append(ofColor[keyIn(&w, w.Spec.Color)], w)
	}
	parts := map[client.ObjectKey]int{}
	for _, part := range s.parts.Items {
		name, ours := part.Labels[widgetKey]
		if !ours {
			continue
		}
		parts[keyIn(&part, name)]++
		if w := widgets[keyIn(&part, name)]; !metav1.IsControlledBy(&part, &w) {
			complain(&part, "has outlived its owner")
		} else if part.Data["color"] != w.Spec.Color {
			complain(&part, "is %q, and its owner %q", part.Data["color"], w.Spec.Color)
		}
	}
	for key, w := range widgets {
		switch {
		case w.DeletionTimestamp != nil:
			complain(&w, "is still terminating")
		case !slices.Contains(w.Finalizers, finalizer):
			complain(&w, "has no finalizer")
		case w.Status.ObservedGeneration != w.Generation:
			complain(&w, "is at generation %d, and its status at %d", w.Generation, w.Status.ObservedGeneration)
		case parts[key] != int(w.Spec.Replicas):
			complain(&w, "has %d parts, and wants %d", parts[key], w.Spec.Replicas)
		}
	}
	expect := func(obj client.Object, want string) {
		if got := obj.GetAnnotations()[resultKey]; got != want {
			complain(obj, "says %q, and should say %q", got, want)
		}
	}
	for _, secret := range s.secrets.Items {
		expect(&secret, census(ofColor[keyIn(&secret, secret.Name)]))
	}
	for _, pod := range s.pods.Items {
		followed := keyIn(&pod, pod.Labels[widgetKey])
		expect(&pod, report(new(widgets[followed]), parts[followed]))
	}
	return problems
}

// summarize returns an error with the first few problems of each list, or nil.
func summarize(lists ...[]string) error {
	const shown = 5
	var lines []string
	for _, problems := range lists {
		slices.Sort(problems)
		lines = append(lines, problems[:min(len(problems), shown)]...)
		if len(problems) > shown {
			lines = append(lines, fmt.Sprintf("and %d more of this sort", len(problems)-shown))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New("\n  " + strings.Join(lines, "\n  "))
}
