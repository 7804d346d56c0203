package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

var colors = []string{"red", "green", "blue", "amber"}

// changer plays the cluster's users. Its requests bypass the network's faults.
type changer struct {
	client client.Client
	parts  client.Reader // to find their generated names
	random *rand.Rand
	period time.Duration
	// There are this many Widgets and Pods, and on average twice as many parts.
	size       int
	namespaces int

	missing []client.Object // deleted, and to be created again
	made    int             // changes that the server accepted
}

func newChanger(config *rest.Config, s settings, namespaces int) (*changer, error) {
	c, err := client.New(config, client.Options{Scheme: testapi.Scheme()})
	return &changer{
		client: client.WithFieldOwner(c, "user"), parts: c, random: rand.New(rand.NewPCG(s.seed, 2)),
		period: time.Duration(float64(time.Second) / s.rate), size: s.objects / 4 / namespaces * namespaces, namespaces: namespaces,
	}, err
}

// tenant returns the name of a namespace. Numbered ones are the hardest to divide, since their hashes lie close together.
func tenant(n int) string { return fmt.Sprintf("tenant-%03d", n) }

func (c *changer) namespace(i int) string { return tenant(i % c.namespaces) }

func widgetName(i int) string { return fmt.Sprintf("widget-%d", i) }

func (c *changer) color() string { return colors[c.random.IntN(len(colors))] }

// neighbour returns the name of some Widget in the namespace of number i.
func (c *changer) neighbour(i int) string {
	return widgetName(c.random.IntN(c.size/c.namespaces)*c.namespaces + i%c.namespaces)
}

func (c *changer) widget(i int) *testapi.Widget {
	return &testapi.Widget{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace(i), Name: widgetName(i)},
		Spec:       testapi.WidgetSpec{Color: c.color(), Replicas: 1 + c.random.Int32N(3)},
	}
}

func (c *changer) pod(i int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace(i), Name: fmt.Sprintf("pod-%d", i), Labels: map[string]string{widgetKey: c.neighbour(i)}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: fmt.Sprintf("example.com/app:%d", c.random.IntN(100))}}},
	}
}

func (c *changer) secret(i int, color string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace(i), Name: color}}
}

func (c *changer) populate(ctx context.Context) error {
	var objects []client.Object
	for i := range c.namespaces {
		if err := c.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace(i)}}); err != nil {
			return err
		}
		for _, color := range colors {
			objects = append(objects, c.secret(i, color))
		}
	}
	for i := range c.size {
		objects = append(objects, c.widget(i), c.pod(i))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, obj := range objects {
		group.Go(func() error { return c.client.Create(ctx, obj) })
	}
	return group.Wait()
}

// start makes changes at a steady rate until stop is called.
func (c *changer) start(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(c.period)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			// Changes fail while the server is down. The checks don't depend on which.
			request, cancel := context.WithTimeout(ctx, 30*time.Second)
			if c.change(request) == nil {
				c.made++
			}
			cancel()
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

func (c *changer) change(ctx context.Context) error {
	i := c.random.IntN(c.size)
	if c.random.IntN(3) == 0 {
		i %= c.namespaces // a few objects are hot, so that changes meet running reconciles
	}
	w, pod, choice := c.widget(i), c.pod(i), c.random.IntN(100)
	switch {
	case choice < 25:
		return c.createMissing(ctx)
	case choice < 55:
		// Sizes vary so that some events span several reads.
		return c.patch(ctx, w, `{"spec":{"color":%q,"replicas":%d,"settings":{"filler":"%0*d"}}}`,
			w.Spec.Color, w.Spec.Replicas, 1<<c.random.IntN(13), i)
	case choice < 63:
		return c.delete(ctx, w)
	case choice < 68:
		return c.delete(ctx, pod)
	case choice < 80:
		return c.patch(ctx, pod, `{"metadata":{"labels":{%q:%q}}}`, widgetKey, pod.Labels[widgetKey])
	case choice < 85:
		return c.patch(ctx, c.secret(i, w.Spec.Color), `{"metadata":{"annotations":{%q:"wrong"}}}`, resultKey)
	}
	var parts corev1.ConfigMapList
	if err := c.parts.List(ctx, &parts, client.InNamespace(w.Namespace), client.MatchingLabels{widgetKey: w.Name}); err != nil {
		return err
	}
	if len(parts.Items) == 0 {
		return fmt.Errorf("%s has no part to change", idOf(w))
	}
	if choice < 93 {
		return c.patch(ctx, &parts.Items[0], `{"data":{"color":"wrong"}}`)
	}
	return c.client.Delete(ctx, &parts.Items[0])
}

func (c *changer) patch(ctx context.Context, obj client.Object, format string, args ...any) error {
	return c.client.Patch(ctx, obj, mergePatch(format, args...))
}

func (c *changer) delete(ctx context.Context, obj client.Object) error {
	if !slices.ContainsFunc(c.missing, func(other client.Object) bool { return idOf(other) == idOf(obj) }) {
		c.missing = append(c.missing, obj)
	}
	return c.client.Delete(ctx, obj.DeepCopyObject().(client.Object))
}

func (c *changer) createMissing(ctx context.Context) error {
	if len(c.missing) == 0 {
		return errors.New("nothing is missing")
	}
	obj := c.missing[0]
	c.missing = c.missing[1:]
	err := c.client.Create(ctx, obj)
	if err != nil && !c.isAlive(ctx, obj) {
		c.missing = append(c.missing, obj)
	}
	return err
}

// isAlive is false for an object that is terminating, and when the server is down.
func (c *changer) isAlive(ctx context.Context, obj client.Object) bool {
	current := obj.DeepCopyObject().(client.Object)
	return c.client.Get(ctx, client.ObjectKeyFromObject(obj), current) == nil && current.GetDeletionTimestamp() == nil
}
