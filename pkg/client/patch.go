package client

import (
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/nilable"
)

// Patch is a change to an object, in one of the server's patch formats.
type Patch interface {
	// Type names the format.
	Type() types.PatchType
	// Data returns the request body, given the object that was passed to Patch.
	Data(obj Object) ([]byte, error)
}

var (
	// Apply sends the whole object as a server-side apply.
	//
	// Deprecated: A Go struct can't tell a zero field from an absent one. Use
	// [Writer.Apply] or [SubResourceWriter.Apply].
	Apply Patch = wholeObject(types.ApplyPatchType)

	// Merge sends the whole object as a merge patch. [MergeFrom] sends only what changed.
	Merge Patch = wholeObject(types.MergePatchType)
)

type wholeObject types.PatchType

func (p wholeObject) Type() types.PatchType           { return types.PatchType(p) }
func (p wholeObject) Data(obj Object) ([]byte, error) { return json.Marshal(obj) }

// RawPatch sends data as it is.
func RawPatch(patchType types.PatchType, data []byte) Patch {
	return &rawPatch{patchType: patchType, data: data}
}

type rawPatch struct {
	patchType types.PatchType
	data      []byte
}

func (p *rawPatch) Type() types.PatchType       { return p.patchType }
func (p *rawPatch) Data(Object) ([]byte, error) { return p.data, nil }

// MergeFromOption adjusts how a patch is computed.
type MergeFromOption interface {
	ApplyToMergeFrom(*MergeFromOptions)
}

// MergeFromOptions are the settings of a computed patch.
type MergeFromOptions struct {
	// OptimisticLock is set by [MergeFromWithOptimisticLock].
	OptimisticLock bool
}

// MergeFromWithOptimisticLock makes a patch fail with a conflict if the object
// has changed since its base was read.
type MergeFromWithOptimisticLock struct{}

// ApplyToMergeFrom implements [MergeFromOption].
func (MergeFromWithOptimisticLock) ApplyToMergeFrom(o *MergeFromOptions) { o.OptimisticLock = true }

// MergeFrom sends the difference from obj as a JSON merge patch, which replaces a changed list
// whole. A manager's client, and any in a reconcile, merges finalizers and owner references instead.
// obj is not copied: pass a deep copy taken before the change.
func MergeFrom(obj Object) Patch {
	return MergeFromWithOptions(obj)
}

// MergeFromWithOptions is [MergeFrom] with options.
func MergeFromWithOptions(obj Object, opts ...MergeFromOption) Patch {
	return newDiff(types.MergePatchType, obj, opts)
}

// StrategicMergeFrom is like [MergeFrom], but merges lists by the keys that their
// Go type declares. The server accepts it for built-in kinds only.
func StrategicMergeFrom(obj Object, opts ...MergeFromOption) Patch {
	return newDiff(types.StrategicMergePatchType, obj, opts)
}

// diff is a patch that is computed against a base.
type diff struct {
	patchType types.PatchType
	base      Object
	options   MergeFromOptions
}

func newDiff(patchType types.PatchType, base Object, opts []MergeFromOption) *diff {
	d := &diff{patchType: patchType, base: base}
	applyAll(&d.options, opts, MergeFromOption.ApplyToMergeFrom)
	return d
}

func (d *diff) Type() types.PatchType { return d.patchType }

// Base is for the fake client.
func (d *diff) Base() Object { return d.base }

func (d *diff) Data(obj Object) ([]byte, error) {
	patch, err := d.compute(obj)
	if err != nil || nilable.IsNil(d.base) || !change.IsStandIn(d.base) {
		return patch, err
	}
	// The base hides what such a patch would overwrite, and the server can't tell.
	var fields map[string]json.RawMessage
	err = json.Unmarshal(patch, &fields)
	if delete(fields, "metadata"); err == nil && len(fields) > 0 {
		return nil, fmt.Errorf("the base of the patch has only the metadata of %s, which can't be decoded, so the patch may change nothing else",
			ObjectKeyFromObject(d.base))
	}
	return patch, err
}

func (d *diff) compute(obj Object) ([]byte, error) {
	base := d.base
	if d.options.OptimisticLock {
		version := base.GetResourceVersion()
		if version == "" {
			return nil, errors.New("an optimistic lock needs a base with a resource version: read the object first")
		}
		// Making the version a difference puts it in the patch.
		base, obj = atVersion(base, ""), atVersion(obj, version)
	}
	before, err := json.Marshal(base)
	if err != nil {
		return nil, fmt.Errorf("encode the base of the patch: %w", err)
	}
	after, err := json.Marshal(obj)
	if err != nil {
		return nil, fmt.Errorf("encode the changed object: %w", err)
	}
	if d.patchType == types.MergePatchType {
		return jsonpatch.CreateMergePatch(before, after)
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, obj)
	if _, schemaless := obj.(runtime.Unstructured); err != nil && schemaless {
		err = fmt.Errorf("a strategic merge patch needs a Go type; use MergeFrom for unstructured objects: %w", err)
	}
	return patch, err
}

func atVersion(obj Object, version string) Object {
	out := obj.DeepCopyObject().(Object)
	out.SetResourceVersion(version)
	return out
}
