package children

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/pkg/client"
)

var secretKind = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}

// fieldsSetIn returns what the program has set in obj. The result shares nothing with obj.
func fieldsSetIn(obj client.Object, kind schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	want := &unstructured.Unstructured{}
	data, err := json.Marshal(obj)
	if err == nil {
		err = utiljson.Unmarshal(data, &want.Object)
	}
	if err != nil {
		return nil, err
	}
	if _, schemaless := obj.(runtime.Unstructured); !schemaless {
		_, hasSpec := want.Object["spec"].(map[string]any)
		dropUnset(reflect.ValueOf(obj), want.Object)
		if hasSpec && want.Object["spec"] == nil {
			want.Object["spec"] = map[string]any{} // without which a custom resource gets no defaults
		}
		if status := reflect.ValueOf(obj).Elem().FieldByName("Status"); status.IsValid() && status.IsZero() {
			delete(want.Object, "status")
		}
	}
	want.SetGroupVersionKind(kind)
	if err := keepOwnMetadata(want); err != nil {
		return nil, fmt.Errorf("its metadata: %w", err)
	}
	if kind == secretKind {
		return want, foldStringData(want.Object)
	}
	return want, nil
}

// dropUnset removes from encoded, which is v's JSON, what is there only because Go can't leave it
// out: null for nil, and an empty struct despite omitempty, such as `resources: {}` or `targetPort: 0`.
func dropUnset(v reflect.Value, encoded any) {
	items, _ := encoded.([]any)
	fields, _ := encoded.(map[string]any)
	v = reflect.Indirect(v)
	if len(items)+len(fields) == 0 || !v.IsValid() || reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Marshaler]()) {
		return
	}
	switch {
	case v.Kind() == reflect.Slice:
		for i, item := range items {
			dropUnset(v.Index(i), item)
		}
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for key, value := range v.Seq2() {
			dropUnset(value, fields[key.String()])
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			dropUnsetField(field, value, fields)
		}
	}
}

func dropUnsetField(field reflect.StructField, v reflect.Value, fields map[string]any) {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	switch {
	case name == "" && field.Anonymous:
		dropUnset(v, fields)
		return
	case !field.IsExported():
		return
	case name == "":
		name = field.Name
	}
	dropUnset(v, fields[name])
	// A struct with a field that JSON never omits, such as `replicas: 0`, says something.
	inner, _ := fields[name].(map[string]any)
	emptyStruct := v.Kind() == reflect.Struct && v.IsZero() && len(inner) == 0
	if fields[name] == nil || emptyStruct && slices.Contains(strings.Split(options, ","), "omitempty") {
		delete(fields, name)
	}
}

// keepOwnMetadata drops the metadata that is the server's, and a record that was copied from the owner.
func keepOwnMetadata(want *unstructured.Unstructured) error {
	given, _ := want.Object["metadata"].(map[string]any)
	var m metav1.ObjectMeta
	// The accessors of Unstructured would drop all labels for one that is a number.
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(given, &m)
	if err != nil {
		return err
	}
	delete(m.Annotations, recordAnnotation)
	want.Object["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.ObjectMeta{
		Name: m.Name, Labels: m.Labels, Annotations: m.Annotations, Finalizers: m.Finalizers, OwnerReferences: m.OwnerReferences,
	})
	return err
}

// foldStringData moves a Secret's stringData into its data. The server would do that too, but
// nobody would own the result, so it would be neither repaired nor removed.
func foldStringData(secret map[string]any) error {
	var values struct {
		Data       map[string][]byte `json:"data"`
		StringData map[string]string `json:"stringData"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(secret, &values) != nil {
		return errSecretValues // without the cause, which may quote a value
	}
	data := map[string]any{}
	for key, value := range values.Data {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	for key, value := range values.StringData {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	delete(secret, "stringData")
	if secret["data"] = data; len(data) == 0 {
		delete(secret, "data")
	}
	return nil
}

var errSecretValues = errors.New("the values of its data must be base64, and those of its stringData strings")

// digests returns two hashes of want. The one that is stored leaves out a Secret's values, which could be
// guessed from it, since many tools show annotations and hide data. [child.intact] compares those values instead.
func digests(want *unstructured.Unstructured) (stored, whole string) {
	whole = hashJSON(want.Object)
	data := secretData(want)
	if data == nil {
		return whole, whole
	}
	content := maps.Clone(want.Object)
	content["data"] = slices.Sorted(maps.Keys(data))
	return hashJSON(content), whole
}

func hashJSON(v any) string {
	text, _ := json.Marshal(v) //nolint:errchkjson // all of it has come from JSON
	return hash(text)
}

// secretData returns nil for any other kind.
func secretData(want *unstructured.Unstructured) (data map[string]any) {
	if want.GroupVersionKind() == secretKind {
		data, _ = want.Object["data"].(map[string]any)
	}
	return data
}
