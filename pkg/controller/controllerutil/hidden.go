package controllerutil

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// loadHiddenChild takes the errors of reading and then creating obj. If obj is our own child,
// hidden by the cache's selector, it replaces obj with the stored object, and returns a function
// that gives it the selector's labels as they were to be created. Otherwise it returns the
// second error, with what it has learnt. A cache that only lags needs no help: the next call finds obj.
func loadHiddenChild(ctx context.Context, c client.Client, obj client.Object, missing, refusal error) (relabel func(), _ error) {
	if !apierrors.HasStatusCause(missing, hooks.CauseFiltered) {
		return nil, refusal
	}
	// The server allocates ports and charges quota before it looks at the name, and the child holds those.
	if !apierrors.IsAlreadyExists(refusal) && !apierrors.IsInvalid(refusal) && !apierrors.IsForbidden(refusal) {
		return nil, refusal
	}
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return nil, refusal
	}
	read, stored := &hooks.FilteredRead{Kind: kind.GroupKind(), Name: obj.GetName()}, blank(obj)
	if err := c.Get(read.Into(ctx), client.ObjectKeyFromObject(obj), stored); client.IgnoreNotFound(err) != nil {
		return nil, explained(refusal, err.Error())
	}
	filter := read.Filter.Load()
	if filter == nil {
		return nil, refusal
	}
	if err := checkOurs(stored, obj); err != nil {
		return nil, explained(refusal, fmt.Sprintf("the cache's %s hides it, and it is left alone because %v. Delete it, make it match, or use another name", filter, err))
	}
	wanted := maps.Clone(obj.GetLabels())
	assign(obj, stored)
	return func() { restoreLabels(obj, wanted, filter.Labels) }, nil
}

// checkOurs goes by owners' UIDs alone. Labels are copied and lost, and most operators write
// under one field manager's name.
func checkOurs(stored, wanted client.Object) error {
	ours := func(ref metav1.OwnerReference) bool {
		return slices.ContainsFunc(wanted.GetOwnerReferences(), func(our metav1.OwnerReference) bool { return our.UID == ref.UID })
	}
	switch controller := metav1.GetControllerOfNoCopy(stored); {
	case controller != nil && !ours(*controller):
		return fmt.Errorf("its controller is %s %s with UID %s", controller.Kind, controller.Name, controller.UID)
	case len(wanted.GetOwnerReferences()) == 0:
		return errors.New("MutateFn sets no owner by which to recognize it")
	case !slices.ContainsFunc(stored.GetOwnerReferences(), ours):
		return errors.New("it has none of the owners that MutateFn sets")
	}
	return nil
}

// restoreLabels is for programs that set their labels before the call, or only on a new object.
func restoreLabels(obj client.Object, wanted labels.Set, selector labels.Selector) {
	if selector == nil {
		return
	}
	all := labels.Merge(obj.GetLabels(), nil)
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if wanted.Has(r.Key()) && r.Matches(wanted) && !r.Matches(all) {
			all[r.Key()] = wanted[r.Key()]
			obj.SetLabels(all)
		}
	}
}

// explained adds to the message of the server's error, and keeps its type.
func explained(err error, more string) error {
	refusal, ok := err.(*apierrors.StatusError) //nolint:errorlint // a wrapper's own words must stay
	if !ok {
		return fmt.Errorf("%w: %s", err, more)
	}
	longer := *refusal
	longer.ErrStatus.Message += ": " + more
	return &longer
}
