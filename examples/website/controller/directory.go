package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

// Directory names the ConfigMap that maps each site of a namespace to its URL.
const Directory = "website-directory"

// The garbage collector removes a site's children, but not its entry in an
// object that all sites share. That takes a finalizer.
const finalizer = "examples.vane.dev/directory"

// list enters the site in the directory. The finalizer comes first, so that no
// entry can outlive its site.
func (r *reconciler) list(ctx context.Context, site *websitev1.Website) error {
	if err := r.editFinalizers(ctx, site, controllerutil.AddFinalizer); err != nil {
		return err
	}
	directory := directoryOf(site)
	_, err := controllerutil.CreateOrPatch(ctx, r.Client, directory, func() error {
		if directory.Data == nil {
			directory.Data = map[string]string{}
		}
		directory.Data[site.Name] = urlOf(site)
		return nil
	})
	if err != nil {
		return fmt.Errorf("entering the site in the directory: %w", err)
	}
	return nil
}

// unlist removes the site's entry, and then lets the site go.
func (r *reconciler) unlist(ctx context.Context, site *websitev1.Website) error {
	removal := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{%q:null}}`, site.Name))
	if err := r.Patch(ctx, directoryOf(site), removal); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing the site from the directory: %w", err)
	}
	return client.IgnoreNotFound(r.editFinalizers(ctx, site, controllerutil.RemoveFinalizer))
}

func (r *reconciler) editFinalizers(ctx context.Context, site *websitev1.Website, edit func(client.Object, string) bool) error {
	// A merge patch replaces the whole list; the lock protects the finalizers of others.
	patch := client.MergeFromWithOptions(site.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !edit(site, finalizer) {
		return nil
	}
	return r.Patch(ctx, site, patch)
}

func directoryOf(site *websitev1.Website) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: Directory}}
}
