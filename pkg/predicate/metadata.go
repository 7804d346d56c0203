package predicate

import (
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/control/metaonly"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
)

type (
	// GenerationChangedPredicate is a [TypedGenerationChangedPredicate] for any kind of object.
	GenerationChangedPredicate = TypedGenerationChangedPredicate[client.Object]
	// ResourceVersionChangedPredicate is a [TypedResourceVersionChangedPredicate] for any kind of object.
	ResourceVersionChangedPredicate = TypedResourceVersionChangedPredicate[client.Object]
	// LabelChangedPredicate is a [TypedLabelChangedPredicate] for any kind of object.
	LabelChangedPredicate = TypedLabelChangedPredicate[client.Object]
	// AnnotationChangedPredicate is a [TypedAnnotationChangedPredicate] for any kind of object.
	AnnotationChangedPredicate = TypedAnnotationChangedPredicate[client.Object]
)

// TypedGenerationChangedPredicate drops updates that leave metadata.generation as
// it was. For most kinds those are the edits of status and metadata, so a controller
// that uses it won't notice that someone has overwritten its status. Some kinds,
// such as ConfigMap, have no generation, and all their updates are dropped.
type TypedGenerationChangedPredicate[object metav1.Object] struct {
	TypedFuncs[object]
}

// Update reports whether the generation changed.
func (TypedGenerationChangedPredicate[object]) Update(e event.TypedUpdateEvent[object]) bool {
	return complete(e) && e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration()
}

// TypedResourceVersionChangedPredicate drops resyncs: updates in which nothing changed.
type TypedResourceVersionChangedPredicate[object metav1.Object] struct {
	TypedFuncs[object]
}

// Update reports whether the resourceVersion changed.
func (TypedResourceVersionChangedPredicate[object]) Update(e event.TypedUpdateEvent[object]) bool {
	return complete(e) && e.ObjectOld.GetResourceVersion() != e.ObjectNew.GetResourceVersion()
}

// TypedLabelChangedPredicate drops updates that leave the labels as they were.
type TypedLabelChangedPredicate[object metav1.Object] struct {
	TypedFuncs[object]
}

// Update reports whether a label changed.
func (TypedLabelChangedPredicate[object]) Update(e event.TypedUpdateEvent[object]) bool {
	return complete(e) && !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
}

// TypedAnnotationChangedPredicate drops updates that leave the annotations as they were.
type TypedAnnotationChangedPredicate[object metav1.Object] struct {
	TypedFuncs[object]
}

// Update reports whether an annotation changed.
func (TypedAnnotationChangedPredicate[object]) Update(e event.TypedUpdateEvent[object]) bool {
	return complete(e) && !maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations())
}

// complete reports whether e has two versions to compare.
func complete[object metav1.Object](e event.TypedUpdateEvent[object]) bool {
	return !nilable.IsNil(e.ObjectOld) && !nilable.IsNil(e.ObjectNew)
}

// LabelSelectorPredicate lets through the events whose object matches s. Of an
// update only the new object is tested, so one that stops matching is dropped.
func LabelSelectorPredicate(s metav1.LabelSelector) (Predicate, error) {
	selector, err := metav1.LabelSelectorAsSelector(&s)
	if err != nil {
		return Funcs{}, fmt.Errorf("invalid label selector for a predicate: %w", err)
	}
	matches := func(obj client.Object) bool { return selector.Matches(labels.Set(obj.GetLabels())) }
	return labelSelector{NewPredicateFuncs(matches)}, nil
}

type labelSelector struct{ Funcs }

func (labelSelector) ReadsOnlyMetadata() metaonly.Answer { return true }
