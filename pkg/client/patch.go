package client

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/compare"
	"github.com/vane/vane/internal/encoding/jsonedit"
	"github.com/vane/vane/internal/encoding/merge"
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
//
// If obj is the stand-in of an object that doesn't decode, only its metadata may be changed. That
// patch is stored, and then returns an error, since its response doesn't decode.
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
	return patch.Body, err
}

// compute returns the patch together with the encodings that it is the difference of.
func (d *diff) compute(obj Object) (p merge.Patch, err error) {
	if d.options.OptimisticLock && d.base.GetResourceVersion() == "" {
		return p, errors.New("an optimistic lock needs a base with a resource version: read the object first")
	}
	if p.Base, p.Edited, err = compare.EncodePair(d.base, obj); err != nil {
		return merge.Patch{}, err
	}
	if d.patchType == types.MergePatchType {
		p.Body, err = jsonedit.MergePatch(p.Base, p.Edited)
	} else {
		p.Body, err = strategicpatch.CreateTwoWayMergePatch(p.Base, p.Edited, obj)
		if _, schemaless := obj.(runtime.Unstructured); err != nil && schemaless {
			err = fmt.Errorf("a strategic merge patch needs a Go type; use MergeFrom for unstructured objects: %w", err)
		}
	}
	if err == nil && d.options.OptimisticLock {
		p.Body, err = merge.WithMetadata(p.Body, "resourceVersion", d.base.GetResourceVersion())
	}
	if err == nil && !nilable.IsNil(d.base) && change.IsStandIn(d.base) {
		err = d.checkOnlyMetadata(p.Body)
	}
	if err != nil {
		return merge.Patch{}, err
	}
	return p, nil
}

// checkOnlyMetadata is for a base that hides what any other patch would overwrite. The server can't tell.
func (d *diff) checkOnlyMetadata(patch []byte) error {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(patch, &fields)
	if delete(fields, "metadata"); err == nil && len(fields) > 0 {
		return fmt.Errorf("the base of the patch has only the metadata of %s, which can't be decoded, so the patch may change nothing else",
			ObjectKeyFromObject(d.base))
	}
	return err
}
