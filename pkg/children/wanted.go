package children

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/pkg/client"
)

var secretKind = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}

// fieldsSetIn returns what the program has set in obj, but for the metadata.
func fieldsSetIn(trees *jsontree.Builder, obj client.Object, kind schema.GroupVersionKind) (jsontree.Value, error) {
	want, err := trees.FieldsOf(contentOf(obj), jsontree.Set, func(name string) bool { return name != "metadata" })
	if err != nil {
		return want, err
	}
	_, schemaless := obj.(runtime.Unstructured)
	if !schemaless && want.Field("spec") == jsontree.None {
		// Without an empty spec, a custom resource gets no defaults.
		if all, _ := trees.FieldsOf(obj, jsontree.All, func(name string) bool { return name == "spec" }); all.Field("spec").Kind == jsontree.Object {
			want = trees.With(want, trees.Object().Named("spec"))
		}
	}
	if !schemaless && want.Field("status") != jsontree.None {
		if status := reflect.ValueOf(obj).Elem().FieldByName("Status"); status.IsValid() && status.IsZero() {
			want = trees.With(want, jsontree.None.Named("status"))
		}
	}
	want = trees.With(want, jsontree.Text("apiVersion", kind.GroupVersion().String()), jsontree.Text("kind", kind.Kind))
	if kind == secretKind {
		return foldStringData(trees, want, schemaless)
	}
	return want, nil
}

// contentOf returns the Go value that obj's JSON is made from.
func contentOf(obj client.Object) any {
	if u, schemaless := obj.(runtime.Unstructured); schemaless {
		return u.UnstructuredContent()
	}
	return obj
}

// metadataOf returns the part of obj's metadata that is not the server's. It may share memory with obj.
func metadataOf(obj client.Object) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Name: obj.GetName(), Namespace: obj.GetNamespace(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
		Finalizers: obj.GetFinalizers(), OwnerReferences: obj.GetOwnerReferences(),
	}
}

// metadataSetIn returns a copy of what the program has set there, without a record that was copied from the owner.
func metadataSetIn(obj client.Object) (*metav1.ObjectMeta, error) {
	if u, schemaless := obj.(runtime.Unstructured); schemaless {
		// The accessors of Unstructured would drop all labels for one that is a number.
		given, typed := map[string]any{"metadata": u.UnstructuredContent()["metadata"]}, &metav1.PartialObjectMetadata{}
		text, err := json.Marshal(given)
		if err == nil {
			err = json.Unmarshal(text, typed)
		}
		if err != nil {
			return nil, fmt.Errorf("its metadata: %w", err)
		}
		obj = typed
	}
	m := copyOfMetadata(obj)
	delete(m.Annotations, recordAnnotation)
	return m, nil
}

// copyOfMetadata is metadataOf for a caller that ties or signs the result.
func copyOfMetadata(obj client.Object) *metav1.ObjectMeta {
	m := metadataOf(obj)
	m.Labels, m.Annotations, m.OwnerReferences = maps.Clone(m.Labels), maps.Clone(m.Annotations), slices.Clone(m.OwnerReferences)
	return m
}

// foldStringData moves a Secret's stringData into its data. The server would do that too, but
// nobody would own the result, so it would be neither repaired nor removed.
func foldStringData(trees *jsontree.Builder, secret jsontree.Value, schemaless bool) (jsontree.Value, error) {
	var values []jsontree.Value
	for _, name := range []string{"data", "stringData"} {
		given := secret.Field(name)
		if given.Kind != jsontree.Object && given.Kind != jsontree.Null {
			return secret, errSecretValues
		}
		for _, value := range given.Fields() {
			text := value.Text
			if name == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if schemaless { // It may be spelled otherwise than the server would.
				plain, err := base64.StdEncoding.DecodeString(text)
				if err != nil {
					return secret, errSecretValues
				}
				text = base64.StdEncoding.EncodeToString(plain)
			}
			if value.Kind != jsontree.String && value.Kind != jsontree.Null {
				return secret, errSecretValues
			}
			values = append(values, jsontree.Text(value.Name, text))
		}
	}
	var data jsontree.Value
	if len(values) > 0 {
		data = trees.Object(values...)
	}
	return trees.With(secret, data.Named("data"), jsontree.None.Named("stringData")), nil
}

// errSecretValues names no value.
var errSecretValues = errors.New("the values of its data must be base64, and those of its stringData strings")

// digests returns two hashes of what is wanted. The one that is stored leaves out a Secret's values, which could be
// guessed from it, since many tools show annotations and hide data. [child.intact] compares those values instead.
func (c *child) digests() (stored, whole string) {
	whole = hash(c.trees.JSON(c.want))
	var keys []jsontree.Value
	for _, value := range c.secretData() {
		keys = append(keys, jsontree.Text("", value.Name))
	}
	if keys == nil {
		return whole, whole
	}
	return hash(c.trees.JSON(c.trees.With(c.want, jsontree.Value{Name: "data", Kind: jsontree.List, Parts: keys}))), whole
}

// secretData returns nil for any other kind.
func (c *child) secretData() []jsontree.Value {
	if c.gvk != secretKind {
		return nil
	}
	return c.want.Field("data").Fields()
}
