package main

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/pkg/client"
)

const (
	siteName    = "hello"
	contentName = "hello-pages"
)

func (t *tour) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.namespace, Name: name}
}

func (t *tour) createSite(ctx context.Context) error {
	t.heading("2. Create a site.")
	content := &corev1.ConfigMap{ObjectMeta: t.named(contentName), Data: map[string]string{"index.html": "<h1>Hello</h1>"}}
	site := &websitev1.Website{ObjectMeta: t.named(siteName), Spec: websitev1.WebsiteSpec{Content: contentName, Replicas: 2}}
	if err := errors.Join(t.client.Create(ctx, content), t.client.Create(ctx, site)); err != nil {
		return err
	}
	t.removeLater(site)
	t.say("created ConfigMap %s and Website %s", content.Name, site.Name)
	if err := t.awaitRollOut(ctx, site); err != nil {
		return err
	}
	directory := &corev1.ConfigMap{ObjectMeta: t.named(controller.Directory)}
	if err := t.read(ctx, directory); err != nil {
		return err
	}
	t.say("ConfigMap %s lists it as %s", directory.Name, directory.Data[siteName])
	return nil
}

func (t *tour) deleteChild(ctx context.Context) error {
	t.heading("3. Delete its Service. The operator owns it, and notices.")
	service := &corev1.Service{ObjectMeta: t.named(siteName)}
	if err := t.read(ctx, service); err != nil {
		return err
	}
	old := service.UID
	if err := t.client.Delete(ctx, service); err != nil {
		return err
	}
	t.say("deleted Service %s (UID %.8s)", service.Name, old)
	if err := await(ctx, "a new Service", func(ctx context.Context) error {
		if err := t.read(ctx, service); err != nil || service.UID != old {
			return err
		}
		return errors.New("the old one is still there")
	}); err != nil {
		return err
	}
	t.say("Service %s is back (UID %.8s)", service.Name, service.UID)
	return nil
}

func (t *tour) editContent(ctx context.Context) error {
	t.heading("4. Edit the ConfigMap. The reconciler has read it, so it runs again and replaces the Pods.")
	site := &websitev1.Website{ObjectMeta: t.named(siteName)}
	if err := t.read(ctx, site); err != nil {
		return err
	}
	content := &corev1.ConfigMap{ObjectMeta: t.named(contentName), Data: map[string]string{"index.html": "<h1>Hello again</h1>"}}
	if err := t.client.Update(ctx, content); err != nil {
		return err
	}
	t.say("changed index.html")
	return t.awaitRollOut(ctx, site)
}

// awaitRollOut waits until the site is ready at another revision than it has
// now, and prints each new Pod that becomes ready meanwhile.
func (t *tour) awaitRollOut(ctx context.Context, site *websitev1.Website) error {
	old, seen := site.Status.Revision, sets.New[string]()
	if err := await(ctx, "the roll-out", func(ctx context.Context) error {
		if err := t.read(ctx, site); err != nil {
			return err
		}
		pods, err := t.pods(ctx)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if revision := pod.Annotations[controller.RevisionAnnotation]; revision != old && isReady(&pod) && !seen.Has(pod.Name) {
				seen.Insert(pod.Name)
				t.say("Pod %s is ready with revision %s", pod.Name, revision)
			}
		}
		if site.Status.Revision == old || !meta.IsStatusConditionTrue(site.Status.Conditions, websitev1.Ready) {
			return fmt.Errorf("the site's conditions are %v", site.Status.Conditions)
		}
		return nil
	}); err != nil {
		return err
	}
	t.say("Website %s is Ready with revision %s", site.Name, site.Status.Revision)
	return nil
}

func (t *tour) deleteSite(ctx context.Context) error {
	t.heading("5. Delete the site. Its finalizer runs, then Kubernetes collects its children.")
	site := &websitev1.Website{ObjectMeta: t.named(siteName)}
	if err := t.client.Delete(ctx, site); err != nil {
		return err
	}
	if err := t.awaitRemoval(ctx, site); err != nil {
		return err
	}
	directory := &corev1.ConfigMap{ObjectMeta: t.named(controller.Directory)}
	if err := t.read(ctx, directory); err != nil {
		return err
	}
	if _, listed := directory.Data[siteName]; listed {
		return fmt.Errorf("the site is gone, but %s still lists it", directory.Name)
	}
	t.say("Website %s is gone, and so is its entry in %s", site.Name, directory.Name)

	for _, child := range []client.Object{&appsv1.Deployment{ObjectMeta: t.named(siteName)}, &corev1.Service{ObjectMeta: t.named(siteName)}} {
		if err := t.awaitRemoval(ctx, child); err != nil {
			return err
		}
	}
	t.say("its Deployment and Service are gone")

	if err := await(ctx, "the removal of the Pods", func(ctx context.Context) error {
		pods, err := t.pods(ctx)
		if len(pods) > 0 {
			return fmt.Errorf("%d are left", len(pods))
		}
		return err
	}); err != nil {
		return err
	}
	t.say("its Pods are gone")
	return nil
}

func (t *tour) pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := t.client.List(ctx, &list, client.InNamespace(t.namespace), client.MatchingLabels{controller.SiteLabel: siteName})
	return list.Items, err
}

func isReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
