package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/vane/vane/internal/localcluster/manifest"
)

// An installable is one of the cluster-scoped kinds that this package installs.
type installable struct{ schema.GroupVersionKind }

func (k installable) client(config *rest.Config) (dynamic.ResourceInterface, error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil; start the environment first")
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.Resource(k.GroupVersion().WithResource(strings.ToLower(k.Kind) + "s")), nil
}

// origins has the file and place of each object that came from one, for error messages.
type origins map[metav1.Object]string

// put returns a copy of objects in which object is the only one of its name.
func put[P metav1.Object](objects []P, object P) []P {
	return append(slices.DeleteFunc(slices.Clone(objects), func(o P) bool { return o.GetName() == object.GetName() }), object)
}

// putDocuments puts the documents of one kind into objects, and passes over the others.
func putDocuments[T any, P interface {
	*T
	metav1.Object
}](objects *[]P, kind installable, documents []manifest.Document, from origins) error {
	apiVersion := kind.GroupVersion().String()
	for _, document := range documents {
		switch found := document.GetKind(); {
		case found == "" && document.GetAPIVersion() == apiVersion:
			return fmt.Errorf("%s: the object has no kind", document.Origin)
		case !strings.EqualFold(found, kind.Kind):
			continue
		case document.GroupVersionKind() != kind.GroupVersionKind:
			return fmt.Errorf("%s: found apiVersion %q and kind %q; want %s and %s", document.Origin, document.GetAPIVersion(), found, apiVersion, kind.Kind)
		case document.GetName() == "":
			return fmt.Errorf("%s: the %s has no metadata.name", document.Origin, found)
		}
		object, err := manifest.Decode[T](document)
		if err != nil {
			return err
		}
		*objects, from[P(object)] = put(*objects, object), document.Origin
	}
	return nil
}

// store creates the objects or replaces those that exist, and updates them from the responses.
func store[P metav1.Object](config *rest.Config, kind installable, objects []P, from origins) error {
	client, err := kind.client(config)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := kind.createOrReplace(client, object); err != nil {
			if origin := from[object]; origin != "" {
				err = fmt.Errorf("%s: %w", origin, err)
			}
			return fmt.Errorf("install %s %q: %w", kind.Kind, object.GetName(), err)
		}
	}
	return nil
}

func (k installable) createOrReplace(client dynamic.ResourceInterface, object metav1.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	ctx, desired := context.Background(), &unstructured.Unstructured{Object: content}
	desired.SetGroupVersionKind(k.GroupVersionKind)
	// It may have been saved from another cluster.
	desired.SetUID("")
	desired.SetResourceVersion("")

	stored, err := client.Create(ctx, desired, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			current, err := client.Get(ctx, desired.GetName(), metav1.GetOptions{})
			if err != nil {
				return err
			}
			desired.SetResourceVersion(current.GetResourceVersion())
			stored, err = client.Update(ctx, desired, metav1.UpdateOptions{})
			return err
		})
	}
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, object)
}

func loadDocuments(paths []string, mustExist bool) ([]manifest.Document, error) {
	var all []manifest.Document
	for _, path := range paths {
		if _, err := os.Stat(path); !mustExist && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		documents, err := manifest.Load(path)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

// lastCheckTime is how long a check that has begun may go on after the limit of its wait.
// Tests pass limits of a few milliseconds to ask whether something is there now.
const lastCheckTime = 30 * time.Second

// poll calls check until it returns nil. After the limit, it returns the last error.
func poll(limit, interval time.Duration, check func(context.Context) error) error {
	limit, interval = cmp.Or(limit, time.Minute), cmp.Or(interval, 100*time.Millisecond)
	ctx, cancel := context.WithDeadline(context.Background(), time.Now().Add(limit).Add(lastCheckTime))
	defer cancel()
	var cause error
	err := wait.PollUntilContextTimeout(ctx, interval, limit, true, func(context.Context) (bool, error) {
		cause = check(ctx)
		return cause == nil, nil
	})
	if err != nil {
		return fmt.Errorf("after %s (%w): %w", limit, err, cause)
	}
	return nil
}
