package faulttest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type object struct {
	resource schema.GroupResource
	*unstructured.Unstructured
}

func (o object) ref() ref { return ref{o.resource, o.GetNamespace(), o.GetName()} }

// snapshot is the objects of a run at one time.
type snapshot struct {
	namespace string
	scope     scope
	objects   []object
	listed    map[schema.GroupKind]bool // the kinds of which it has all in the namespace
}

// scope selects the objects of a snapshot.
type scope struct {
	// resources are those that the operator or a step has read or written.
	resources resourceSet
	// outside has the objects beyond the run's namespace that were changed. In their
	// names, ownNamespace stands for that of the run.
	outside map[ref]bool
}

func newScope() scope { return scope{resourceSet{}, map[ref]bool{}} }

func union(scopes ...scope) scope {
	all := newScope()
	for _, s := range scopes {
		maps.Copy(all.resources, s.resources)
		maps.Copy(all.outside, s.outside)
	}
	if all.resources[pods] {
		// Only their owners show that Pods are yet to come or go.
		for _, r := range workloads {
			all.resources[r] = true
		}
	}
	return all
}

func (r ref) replace(old, replacement string) ref {
	return ref{r.resource, strings.ReplaceAll(r.namespace, old, replacement), strings.ReplaceAll(r.name, old, replacement)}
}

// snapshot reads what is in scope. With an error it returns what it could read.
func (s *server) snapshot(ctx context.Context, namespace string, in scope) (snapshot, error) {
	result := snapshot{namespace: namespace, scope: in, listed: map[schema.GroupKind]bool{}}
	var mu sync.Mutex
	var reads errgroup.Group
	for r := range in.resources {
		k := s.kind(r)
		if !k.namespaced || !k.listable || untracked(r) {
			continue
		}
		reads.Go(func() error {
			list, err := s.resource(r, namespace).List(ctx, metav1.ListOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("listing %s: %w", r, err)
			}
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				result.listed[schema.GroupKind{Group: r.Group, Kind: k.name}] = true
				for i := range list.Items {
					result.objects = append(result.objects, object{r, &list.Items[i]})
				}
			}
			return nil
		})
	}
	for r := range in.outside {
		reads.Go(func() error {
			found, err := s.get(ctx, r.replace(ownNamespace, namespace))
			if found != nil {
				mu.Lock()
				defer mu.Unlock()
				result.objects = append(result.objects, object{r.resource, found})
			}
			return err
		})
	}
	err := reads.Wait()
	return result, err
}

// withOtherKinds adds the objects of all other kinds in the namespace, since a faulty run may
// touch any. A kind that can't be listed is left out.
func (s *server) withOtherKinds(ctx context.Context, narrow snapshot) snapshot {
	others := s.resources()
	maps.DeleteFunc(others, func(r schema.GroupResource, _ bool) bool { return narrow.scope.resources[r] })
	rest, _ := s.snapshot(ctx, narrow.namespace, scope{resources: others})
	narrow.objects = slices.Concat(narrow.objects, rest.objects)
	return narrow
}

// get returns nil for an object that doesn't exist.
func (s *server) get(ctx context.Context, r ref) (*unstructured.Unstructured, error) {
	found, err := s.resource(r.resource, r.namespace).Get(ctx, r.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", r.resource, quoteName(r, ""), err)
	}
	return found, nil
}

// only returns the part of s that is in scope.
func (s snapshot) only(in scope) snapshot {
	s.objects = slices.DeleteFunc(slices.Clone(s.objects), func(o object) bool { return !in.resources[o.resource] })
	return s
}
