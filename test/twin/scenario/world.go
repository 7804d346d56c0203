package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/internal/testing/testapi"
)

type (
	widget     = testapi.Widget
	widgetList = testapi.WidgetList
)

var colors = []string{"red", "green", "blue"}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func anyWidget(r *rand.Rand) string { return "w" + strconv.Itoa(r.IntN(5)) }

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// changeWidget creates, edits or deletes one of five Widgets.
func changeWidget(ctx context.Context, c client.Client, r *rand.Rand) error {
	w := &widget{ObjectMeta: named("", anyWidget(r))}
	if r.IntN(6) == 0 {
		return client.IgnoreNotFound(c.Delete(ctx, w))
	}
	w.Spec = testapi.WidgetSpec{Color: pick(r, colors), Replicas: 1 + r.Int32N(3)}
	return put(ctx, c, w)
}

// put patches the fields that obj has, or creates it.
func put(ctx context.Context, c client.Client, obj client.Object) error {
	if err := c.Patch(ctx, obj, client.Merge); !apierrors.IsNotFound(err) {
		return err
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, obj))
}

// eachWidget calls check with each Widget, and the data of the ConfigMaps that it controls by their names.
func eachWidget(ctx context.Context, c client.Client, check func(*widget, map[string]map[string]string) error) error {
	var widgets widgetList
	var configMaps corev1.ConfigMapList
	if err := errors.Join(c.List(ctx, &widgets), c.List(ctx, &configMaps)); err != nil {
		return err
	}
	for _, w := range widgets.Items {
		children := map[string]map[string]string{}
		for _, child := range configMaps.Items {
			if metav1.IsControlledBy(&child, &w) {
				children[child.Name] = child.Data
			}
		}
		if err := check(&w, children); err != nil {
			return fmt.Errorf("%s, of generation %d: %w", w.Name, w.Generation, err)
		}
	}
	return nil
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %v, and should be %v", what, got, want)
	}
	return nil
}

func expectObjects(got, want map[string]map[string]string) error {
	if !maps.EqualFunc(got, want, maps.Equal) {
		return fmt.Errorf("there are %v, and should be %v", got, want)
	}
	return nil
}
