package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
)

// Each tenant has a landmark: a ConfigMap that nobody deletes, so that any read must find it.
const (
	landmarkName = "landmark"
	landmarkKey  = "soak.vane.dev/landmark" // its label, and an index of that
)

func landmark(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: landmarkName, Labels: map[string]string{landmarkKey: "yes"}}}
}

func landmarkValue(obj client.Object) []string { return []string{obj.GetLabels()[landmarkKey]} }

// probe reads landmarks in any namespace, whoever holds it. It is for one goroutine at a time.
type probe struct {
	name    string
	client  client.Client
	fail    func(error)
	written map[string]uint64 // the version of its own last write, by namespace
	passed  atomic.Int64
}

// visit writes the landmark of tenant number n, and reads it back in each way. A request may fail,
// as the network does, but no answer may be wrong.
func (p *probe) visit(ctx context.Context, n int) error {
	here := landmark(tenant(n))
	if err := p.client.Patch(ctx, here, mergePatch(`{"data":{"visitor":%q}}`, rand.Text())); err != nil {
		return err
	}
	p.written[here.Namespace] = versionOf(here)

	var got corev1.ConfigMap
	getErr := p.client.Get(ctx, client.ObjectKeyFromObject(here), &got)
	if getErr == nil || apierrors.IsNotFound(getErr) {
		p.expect("a Get", []corev1.ConfigMap{got}, n, n+1)
	}
	var near, all corev1.ConfigMapList
	nearErr := p.client.List(ctx, &near, client.InNamespace(here.Namespace), client.MatchingFields{landmarkKey: "yes"})
	if nearErr == nil {
		p.expect("a List by an index", near.Items, n, n+1)
	}
	allErr := p.client.List(ctx, &all, client.HasLabels{landmarkKey})
	if allErr == nil {
		p.expect("a List of all namespaces", all.Items, 0, firstTenants)
	}
	err := errors.Join(getErr, nearErr, allErr)
	if err == nil {
		p.passed.Add(1)
	}
	return err
}

// expect fails the run unless got has the landmarks of the tenants from first up to end, with the probe's writes.
func (p *probe) expect(read string, got []corev1.ConfigMap, first, end int) {
	versions := map[string]uint64{}
	for i := range got {
		versions[got[i].Namespace] = versionOf(&got[i])
	}
	for n := first; n < end; n++ {
		switch version, found := versions[tenant(n)]; {
		case !found:
			p.fail(fmt.Errorf("%s by %s missed the landmark of %s", read, p.name, tenant(n)))
		case version < p.written[tenant(n)]:
			p.fail(fmt.Errorf("%s by %s got the landmark of %s at version %d, after it had written %d", read, p.name, tenant(n), version, p.written[tenant(n)]))
		}
	}
}
