package controllerutil

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compare"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/pkg/client"
)

// content is an object, or a part of one, as JSON has it. It lacks the kind and the resource version.
type content map[string]any

func contentOf(obj client.Object) (content, error) {
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", nameOf(obj), err)
	}
	return parseContent(data)
}

func parseContent(data []byte) (content, error) {
	var all map[string]any
	if err := decode.Unmarshal(raw.Object{Data: data}, &all); err != nil {
		return nil, err
	}
	delete(all, "apiVersion")
	delete(all, "kind")
	unstructured.RemoveNestedField(all, "metadata", "resourceVersion")
	return all, nil
}

// status returns c with no other field, and without an empty status.
func (c content) status() content {
	if fields, isObject := c["status"].(map[string]any); c["status"] == nil || isObject && len(fields) == 0 {
		return content{}
	}
	return content{"status": c["status"]}
}

func (c content) withoutStatus() content {
	rest := maps.Clone(c)
	delete(rest, "status")
	return rest
}

// edit is a change to base that is about to be written. It keeps its own copy, since the
// server's answer replaces the changed object. Both sides may lack what is the same in them.
type edit struct {
	base          client.Object
	before, after content
}

func newEdit(base, changed client.Object) (edit, error) { return recordEdit(base, changed)() }

// recordEdit encodes an edit now, and leaves the costly parsing to a caller that turns out to need it.
// A deep copy wouldn't do: that of unstructured content panics at an int, which a program may well set.
func recordEdit(base, changed client.Object) func() (edit, error) {
	before, after, encodeErr := compare.EncodePair(base, changed)
	return func() (edit, error) {
		e, err := edit{base: base}, encodeErr
		if err == nil {
			e.before, err = parseContent(before)
		}
		if err == nil {
			e.after, err = parseContent(after)
		}
		if err != nil {
			return edit{}, fmt.Errorf("find what has changed in %s: %w", nameOf(base), err)
		}
		return e, nil
	}
}

func (e edit) main() edit    { return edit{e.base, e.before.withoutStatus(), e.after.withoutStatus()} }
func (e edit) status() edit  { return edit{e.base, e.before.status(), e.after.status()} }
func (e edit) isEmpty() bool { return reflect.DeepEqual(e.before, e.after) }

// replayOn makes the same change to obj, and returns obj as it was. That is nil if obj
// has the change already, or after an error.
func (e edit) replayOn(obj client.Object) (before client.Object, _ error) {
	if e.isEmpty() {
		return nil, nil
	}
	replayed, err := e.replayed(obj)
	if err != nil {
		return nil, fmt.Errorf("set the status of %s: %w", nameOf(obj), err)
	}
	if rest, err := newEdit(obj, replayed); err != nil || rest.isEmpty() {
		return nil, err
	}
	before = obj.DeepCopyObject().(client.Object)
	assign(obj, replayed)
	return before, nil
}

func (e edit) replayed(obj client.Object) (client.Object, error) {
	patch, err := client.MergeFrom(&unstructured.Unstructured{Object: e.before}).Data(&unstructured.Unstructured{Object: e.after})
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(obj)
	if err == nil {
		data, err = jsonpatch.MergePatch(data, patch)
	}
	if err != nil {
		return nil, err
	}
	replayed := blank(obj)
	err = utiljson.Unmarshal(data, replayed)
	replayed.SetResourceVersion(obj.GetResourceVersion()) // By this very string, the client knows what was read.
	return replayed, err
}

// updateTookEffect is tookEffect for an update, which mostly needs no parsing to tell.
func updateTookEffect(base client.Object, sentVersion string, sent func() (edit, error), answer client.Object) bool {
	unchanged := base.DeepCopyObject().(client.Object)
	unchanged.SetResourceVersion(answer.GetResourceVersion())
	unchanged.GetObjectKind().SetGroupVersionKind(answer.GetObjectKind().GroupVersionKind())
	// If it was conditional on the base's version, all that is new is its doing. The fake client gives each write a new version.
	if version := base.GetResourceVersion(); sentVersion == version && answer.GetResourceVersion() != version &&
		!compare.Semantically(unchanged, answer) {
		return true
	}
	if base.GetManagedFields() == nil { // as in many caches
		unchanged.SetManagedFields(answer.GetManagedFields())
	}
	if compare.Identical(unchanged, answer) {
		return false
	}
	e, err := sent()
	return err != nil || e.tookEffect(answer)
}

// tookEffect tells from the answer to a write whether it changed anything. The version alone
// doesn't: a new one may be someone else's, and a dry run or the last finalizer's removal has none.
func (e edit) tookEffect(answer client.Object) bool {
	if e.isEmpty() {
		return false
	}
	stored, err := contentOf(answer)
	if err != nil {
		return true
	}
	differs := differsWhereEdited(map[string]any(e.before), map[string]any(e.after), map[string]any(stored))
	if !differs && e.after["stringData"] != nil { // of a Secret
		whole, err := contentOf(e.base)
		differs = err != nil || !reflect.DeepEqual(whole["data"], stored["data"])
	}
	switch {
	case answer.GetResourceVersion() != e.base.GetResourceVersion():
		// After two changes, the second may be ours, which has undone the first.
		return differs || answer.GetGeneration() > e.base.GetGeneration()+1
	case answer.GetDeletionTimestamp() != nil && len(answer.GetFinalizers()) < len(e.base.GetFinalizers()):
		return true
	}
	// It was a dry run, or the edit only put back what a transform hides.
	origin := informer.ReadFrom(e.base)
	return differs && (origin == nil || origin.Altered() == store.Nothing)
}

// differsWhereEdited compares stored with before, in the places where after differs from before.
func differsWhereEdited(before, after, stored any) bool {
	was, wasObject := before.(map[string]any)
	is, isObject := after.(map[string]any)
	if !wasObject || !isObject {
		return !reflect.DeepEqual(before, after) && !reflect.DeepEqual(before, stored)
	}
	got, _ := stored.(map[string]any)
	for _, fields := range []map[string]any{was, is} {
		for name := range fields {
			if differsWhereEdited(was[name], is[name], got[name]) {
				return true
			}
		}
	}
	return false
}

// blank returns an empty object of obj's type and kind.
func blank(obj client.Object) client.Object {
	var empty client.Object = &unstructured.Unstructured{}
	if _, schemaless := obj.(runtime.Unstructured); !schemaless {
		empty = reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	}
	empty.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	return empty
}

// assign makes obj, which the caller and its MutateFn hold, a shallow copy of from.
func assign(obj, from client.Object) {
	if u, ok := obj.(runtime.Unstructured); ok {
		u.SetUnstructuredContent(from.(runtime.Unstructured).UnstructuredContent())
		return
	}
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(from).Elem())
}
