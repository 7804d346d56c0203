package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/reconcile"
)

// The operator keeps three things true:
//   - a Widget owns spec.replicas ConfigMaps, its parts, which hold its color;
//   - a Secret named after a color has a census of the Widgets of that color;
//   - a Pod has a report on the Widget that it follows, and on that Widget's parts.
const (
	widgetKey = "soak.vane.dev/widget" // a label of parts and Pods
	resultKey = "soak.vane.dev/result" // an annotation of Secrets and Pods
	finalizer = "soak.vane.dev/parts"

	byOwner = "owner"
	byColor = "color"
)

func ownerName(obj client.Object) []string {
	if owner := metav1.GetControllerOf(obj); owner != nil {
		return []string{owner.Name}
	}
	return nil
}

func color(obj client.Object) []string { return []string{obj.(*testapi.Widget).Spec.Color} }

// censusOf is a map function as most are written: it has no way to return an error.
func (r reconcilers) censusOf(ctx context.Context, obj client.Object) (keys []reconcile.Request) {
	secrets := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	if err := r.List(ctx, secrets, client.InNamespace(obj.GetNamespace())); err != nil && ctx.Err() == nil {
		r.fail(fmt.Errorf("a map function's read failed: %w", err))
	}
	for _, secret := range secrets.Items {
		if secret.Name == color(obj)[0] {
			keys = append(keys, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&secret)})
		}
	}
	return keys
}

func census(widgets []testapi.Widget) string {
	var generations int64
	for _, w := range widgets {
		generations += w.Generation
	}
	return fmt.Sprintf("%d widgets, %d generations", len(widgets), generations)
}

// report takes the zero Widget for one that doesn't exist.
func report(w *testapi.Widget, parts int) string {
	return fmt.Sprintf("uid %q, generation %d, %d parts", w.UID, w.Generation, parts)
}

func newSecretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

type reconcilers struct {
	client.Client
	fail func(error)
	// wrote, if set, is told of each object that the server has stored.
	wrote func(context.Context, client.Object)
}

func (r reconcilers) keepParts(ctx context.Context, key client.ObjectKey) error {
	w := &testapi.Widget{}
	if err := r.Get(ctx, key, w); client.IgnoreNotFound(err) != nil {
		return err
	}
	wanted := w.Spec.Replicas
	alive := w.UID != "" && w.DeletionTimestamp == nil
	if !alive {
		wanted = 0
		if err := r.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(key.Namespace), client.MatchingLabels{widgetKey: key.Name}); err != nil {
			return err
		}
	} else if controllerutil.AddFinalizer(w, finalizer) {
		if err := r.readBack(ctx, w, r.Update(ctx, w)); err != nil {
			return err
		}
	}
	if err := r.adjustParts(ctx, key, w, wanted); err != nil {
		return err
	}
	switch {
	case !alive && controllerutil.RemoveFinalizer(w, finalizer):
		return client.IgnoreNotFound(r.Update(ctx, w))
	case alive && w.Status.ObservedGeneration != w.Generation:
		w.Status.ObservedGeneration = w.Generation
		return r.readBack(ctx, w, r.Status().Update(ctx, w))
	}
	return nil
}

// adjustParts also stands in for the garbage collector.
func (r reconcilers) adjustParts(ctx context.Context, key client.ObjectKey, w *testapi.Widget, wanted int32) error {
	var parts corev1.ConfigMapList
	if err := r.List(ctx, &parts, client.InNamespace(key.Namespace), client.MatchingFields{byOwner: key.Name}); err != nil {
		return err
	}
	data := map[string]string{"color": w.Spec.Color}
	for _, part := range parts.Items {
		if wanted == 0 || !metav1.IsControlledBy(&part, w) {
			if err := r.remove(ctx, &part); err != nil {
				return err
			}
			continue
		}
		wanted--
		if part.Data["color"] != w.Spec.Color {
			part.Data = data
			if err := r.readBack(ctx, &part, r.Update(ctx, &part)); err != nil {
				return err
			}
		}
	}
	for range wanted {
		part := &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, GenerateName: key.Name + "-", Labels: map[string]string{widgetKey: key.Name},
		}}
		if err := controllerutil.SetControllerReference(w, part, r.Scheme()); err != nil {
			return err
		}
		if err := r.readBack(ctx, part, r.Create(ctx, part)); err != nil {
			return err
		}
	}
	return nil
}

func (r reconcilers) keepCensus(ctx context.Context, key client.ObjectKey) error {
	secret := newSecretMetadata()
	if err := r.Get(ctx, key, secret); err != nil {
		return client.IgnoreNotFound(err)
	}
	var widgets testapi.WidgetList
	if err := r.List(ctx, &widgets, client.InNamespace(key.Namespace), client.MatchingFields{byColor: key.Name}); err != nil {
		return err
	}
	return r.annotate(ctx, secret, census(widgets.Items))
}

func (r reconcilers) follow(ctx context.Context, key client.ObjectKey) error {
	pod := &corev1.Pod{}
	if err := r.Get(ctx, key, pod); err != nil {
		return client.IgnoreNotFound(err)
	}
	name, w := pod.Labels[widgetKey], &testapi.Widget{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: name}, w); client.IgnoreNotFound(err) != nil {
		return err
	}
	var parts corev1.ConfigMapList
	if err := r.List(ctx, &parts, client.InNamespace(key.Namespace), client.MatchingLabels{widgetKey: name}); err != nil {
		return err
	}
	return r.annotate(ctx, pod, report(w, len(parts.Items)))
}

func (r reconcilers) annotate(ctx context.Context, obj client.Object, result string) error {
	if obj.GetAnnotations()[resultKey] == result {
		return nil
	}
	patch := client.MergeFrom(obj.DeepCopyObject().(client.Object))
	obj.SetAnnotations(map[string]string{resultKey: result})
	return r.readBack(ctx, obj, r.Patch(ctx, obj, patch))
}

// readBack fails the run if the cache shows something older than a write that succeeded.
// It returns the write's error.
func (r reconcilers) readBack(ctx context.Context, written client.Object, outcome error) error {
	if outcome != nil {
		return outcome
	}
	if r.wrote != nil {
		r.wrote(ctx, written)
	}
	read := written.DeepCopyObject().(client.Object)
	err := r.Get(ctx, client.ObjectKeyFromObject(written), read)
	if err == nil && versionOf(read) < versionOf(written) {
		r.fail(fmt.Errorf("%s was written at version %d, and then read at %d", idOf(written), versionOf(written), versionOf(read)))
	}
	// Someone else may have deleted it since.
	return client.IgnoreNotFound(err)
}

// remove deletes a part, and fails the run if the cache still shows it.
func (r reconcilers) remove(ctx context.Context, part *corev1.ConfigMap) error {
	if err := r.Delete(ctx, part); err != nil {
		return client.IgnoreNotFound(err)
	}
	read := &corev1.ConfigMap{}
	err := r.Get(ctx, client.ObjectKeyFromObject(part), read)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil && read.UID == part.UID {
		r.fail(fmt.Errorf("%s was deleted, and then read", idOf(part)))
	}
	return err
}
