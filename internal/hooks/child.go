package hooks

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ElsewhereLabel is on each child that is not in its owner's home. Where replicas divide the
// namespaces, all of them cache such children, and only the home's holder caches the others.
const ElsewhereLabel = "vane.dev/elsewhere"

// ChildAnnotation is on each child. It has a digest of what was applied, and so changes with any of that.
const ChildAnnotation = "vane.dev/child"

// ChildRead rides on the context of a read that package children makes. Such a read must
// show a child as the server has it, whatever the program's own reads are set up to show:
//
//   - A client sends it to its cache, even if it is unstructured.
//   - A cache answers from an informer that has only what Selector matches, with no transform.
//     The Get of a kind that it has by name goes by name instead, also with no transform.
//   - The fake client shows managedFields.
//   - It is tracked, also without TrackReads.
type ChildRead struct {
	// Kind and Name, which is empty for a List, tell this read from those that a wrapper
	// makes for its own purposes.
	Kind schema.GroupKind
	Name string
	// Selector is the text of the label selector that all children of the controller match.
	Selector string
	// Home is the owner's namespace or, if it has none, its name: the namespace that its key goes with.
	Home string
	// Live sends the read to the server instead, after a write that the cache has misled.
	Live bool
	// ByName has a Get watch the name, whatever labels its object has. For as long as that
	// watch lasts, it also answers the Gets that Selector would miss.
	ByName bool
	// Unneeded, if not nil, tells the objects that a List may leave out, and so need not decode.
	Unneeded func(types.NamespacedName) bool
	// Cached is set by a cache that answers a Get.
	Cached bool
	// FieldOwner is set by the outermost client that has one.
	FieldOwner string
}

// Into returns the context for the read.
func (r *ChildRead) Into(ctx context.Context) context.Context {
	run, outer := runAndReceipt(ctx)
	return context.WithValue(ctx, RunKey{}, &receipt{run: run, outer: outer, child: r})
}

// ChildReadFrom returns nil unless ctx is that of a child's read. ctx may be nil.
func ChildReadFrom(ctx context.Context) *ChildRead {
	if _, r := runAndReceipt(ctx); r != nil {
		return r.child
	}
	return nil
}

// Is reports whether r, which may be nil, is the read of that kind and name.
func (r *ChildRead) Is(kind schema.GroupVersionKind, name string) bool {
	return r != nil && r.Kind == kind.GroupKind() && r.Name == name
}
