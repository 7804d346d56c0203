package envtest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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

// An objectSet holds objects of one kind, the last of each name.
type objectSet[P metav1.Object] struct {
	kind    installable
	objects []P
	origins map[string]string // by name, for objects that came from files
}

func (s *objectSet[P]) add(objects ...P) {
	for _, object := range objects {
		if i := slices.IndexFunc(s.objects, func(o P) bool { return o.GetName() == object.GetName() }); i >= 0 {
			s.objects[i] = object
		} else {
			s.objects = append(s.objects, object)
		}
	}
}

// addDocuments adds the documents of the set's kind, and passes over the others.
func addDocuments[T any, P interface {
	*T
	metav1.Object
}](s *objectSet[P], documents []manifest.Document) error {
	if s.origins == nil {
		s.origins = map[string]string{}
	}
	apiVersion := s.kind.GroupVersion().String()
	for _, document := range documents {
		switch kind := document.GetKind(); {
		case kind == "" && document.GetAPIVersion() == apiVersion:
			return fmt.Errorf("%s: the object has no kind", document.Origin)
		case !strings.EqualFold(kind, s.kind.Kind):
			continue
		case document.GroupVersionKind() != s.kind.GroupVersionKind:
			return fmt.Errorf("%s: found apiVersion %q and kind %q; want %s and %s", document.Origin, document.GetAPIVersion(), kind, apiVersion, s.kind.Kind)
		case document.GetName() == "":
			return fmt.Errorf("%s: the %s has no metadata.name", document.Origin, kind)
		}
		object, err := manifest.Decode[T](document)
		if err != nil {
			return err
		}
		s.add(object)
		s.origins[document.GetName()] = document.Origin
	}
	return nil
}

// store creates the objects or replaces those that exist, and updates them from the responses.
func (s *objectSet[P]) store(config *rest.Config) error {
	client, err := s.kind.client(config)
	if err != nil {
		return err
	}
	for _, object := range s.objects {
		if err := s.storeOne(client, object); err != nil {
			if origin := s.origins[object.GetName()]; origin != "" {
				err = fmt.Errorf("%s: %w", origin, err)
			}
			return fmt.Errorf("install %s %q: %w", s.kind.Kind, object.GetName(), err)
		}
	}
	return nil
}

func (s *objectSet[P]) storeOne(client dynamic.ResourceInterface, object P) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	desired := &unstructured.Unstructured{Object: content}
	desired.SetGroupVersionKind(s.kind.GroupVersionKind)
	stored, err := createOrReplace(context.Background(), client, desired)
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, object)
}

func createOrReplace(ctx context.Context, client dynamic.ResourceInterface, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// It may have been saved from another cluster.
	object.SetUID("")
	object.SetResourceVersion("")
	stored, err := client.Create(ctx, object, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return stored, err
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		object.SetResourceVersion(current.GetResourceVersion())
		stored, err = client.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
	return stored, err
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
