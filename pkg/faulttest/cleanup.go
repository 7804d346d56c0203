package faulttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/vane/vane/pkg/client"
)

// saveOriginals reads what a write beyond the run's namespace may change, unless that
// is known already.
func (r *run) saveOriginals(ctx context.Context, call apiCall, selector string) error {
	var found []original
	switch {
	case r.server.kind(call.resource).Version == "":
		// The write will fail as the server sees fit.
	case call.verb == removeAll:
		list, err := r.server.resource(call.resource, call.namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		for i := range list.Items {
			found = append(found, original{object{call.resource, &list.Items[i]}.ref(), &list.Items[i]})
		}
	case call.name != "":
		current, err := r.server.get(ctx, call.ref)
		if err != nil {
			return err
		}
		found = append(found, original{call.ref, current})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range found {
		if o.object != nil {
			r.noteVersion(version{call.resource, o.object.GetResourceVersion()})
		}
		if !slices.ContainsFunc(r.originals, func(known original) bool { return known.ref == o.ref }) {
			r.originals = append(r.originals, o)
		}
	}
	return nil
}

// cleanUp undoes the run's writes. It empties the namespace of the kinds that were
// written, which is far cheaper than deleting it.
func (r *run) cleanUp() error {
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	r.mu.Lock()
	written, originals := union(scope{r.written, r.scope.outside}), slices.Clone(r.originals)
	r.mu.Unlock()

	left, err := r.server.snapshot(ctx, r.namespace, scope{resources: written.resources})
	failures := []error{err}
	for _, o := range left.objects {
		failures = append(failures, r.server.delete(ctx, o))
	}
	for _, o := range slices.Backward(originals) {
		if written.outside[o.replace(r.namespace, ownNamespace)] && !r.owns(o.ref) {
			failures = append(failures, retry.RetryOnConflict(retry.DefaultBackoff, func() error { return r.server.restore(ctx, o) }))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("the run's writes could not be undone: %w", err)
	}
	return nil
}

// delete doesn't wait for the operator, which has stopped.
func (s *server) delete(ctx context.Context, o object) error {
	resource := s.resource(o.resource, o.GetNamespace())
	if len(o.GetFinalizers()) > 0 {
		_, err := resource.Patch(ctx, o.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		if err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	return client.IgnoreNotFound(resource.Delete(ctx, o.GetName(), options))
}

// restore makes an object what it was before the run.
func (s *server) restore(ctx context.Context, o original) error {
	current, err := s.get(ctx, o.ref)
	if err != nil {
		return err
	}
	if current != nil && (o.object == nil || current.GetUID() != o.object.GetUID() || current.GetDeletionTimestamp() != nil) {
		if err := s.purge(ctx, object{o.resource, current}); err != nil {
			return err
		}
		current = nil
	}
	if o.object == nil {
		return nil
	}

	resource, wanted := s.resource(o.resource, o.namespace), o.object.DeepCopy()
	if current == nil {
		wanted.SetResourceVersion("")
		wanted.SetUID("")
		current, err = resource.Create(ctx, wanted, metav1.CreateOptions{})
	} else {
		wanted.SetResourceVersion(current.GetResourceVersion())
		current, err = resource.Update(ctx, wanted, metav1.UpdateOptions{})
	}
	if err != nil || current.Object["status"] == nil && wanted.Object["status"] == nil {
		return err
	}
	current.Object["status"] = wanted.Object["status"]
	_, err = resource.UpdateStatus(ctx, current, metav1.UpdateOptions{})
	return client.IgnoreNotFound(err) // the kind has no such subresource
}

// purge deletes an object, and waits until its name is free for the next run.
func (s *server) purge(ctx context.Context, o object) error {
	if err := s.delete(ctx, o); err != nil {
		return err
	}
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		current, err := s.get(ctx, o.ref())
		if current != nil && o.resource == namespaces {
			// Its controller takes seconds, if it runs. What the run put there is gone.
			// After a failure the next poll tries again.
			unstructured.RemoveNestedField(current.Object, "spec", "finalizers")
			_, _ = s.resource(namespaces, "").Update(ctx, current, metav1.UpdateOptions{}, "finalize")
		}
		return current == nil, err
	})
	if err != nil {
		return fmt.Errorf("waiting for %s %s to go: %w", o.GetKind(), quoteName(o.ref(), ""), err)
	}
	return nil
}

func (s *suite) noteNamespace(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.namespaces = append(s.namespaces, name)
}

// deleteNamespaces comes last, since each deletion costs a request for every kind.
func (s *suite) deleteNamespaces() {
	if s.server.disposable {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	for _, name := range s.namespaces {
		// One that stays is empty, and hidden from later runs.
		_ = s.server.resource(namespaces, "").Delete(ctx, name, metav1.DeleteOptions{})
	}
}
