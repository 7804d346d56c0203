package fake

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/testing"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

// seedVersion is the resource version of objects given to the builder. Tests
// compare against this very number.
const seedVersion = "999"

// store keeps documents in an object tracker, as the scheme's Go types where
// it has them, and hands out resource versions. The client's lock guards it.
type store struct {
	scheme  *runtime.Scheme
	tracker testing.ObjectTracker
	shared  bool    // the tracker is the caller's
	counter *uint64 // the last version given, or nil if objects count their own
	uids    uids
	// namespaces has that of each object ever stored, but for the built-in kinds that have none.
	namespaces sets.Set[string]
	// whole has the documents with fields that the tracker's Go types can't hold.
	whole map[address]*document
}

type address struct {
	gvk schema.GroupVersionKind
	key client.ObjectKey
}

func newStore(scheme *runtime.Scheme, tracker testing.ObjectTracker, oneCounter bool) *store {
	s := &store{scheme: scheme, tracker: tracker, shared: tracker != nil, uids: uids{}, namespaces: sets.New[string](), whole: map[address]*document{}}
	if !s.shared {
		// The decoder is only for lists given to Add, and seed adds their items instead.
		s.tracker = testing.NewObjectTracker(anyList{scheme}, nil)
	}
	if oneCounter {
		s.counter = new(uint64)
	}
	return s
}

// anyList gives the tracker, which only ever creates lists, one that holds
// every kind. So no kind has to be added to a scheme that tests may share.
type anyList struct{ runtime.ObjectTyper }

func (anyList) New(schema.GroupVersionKind) (runtime.Object, error) { return &metav1.List{}, nil }

// nextVersion returns the version that follows current, which is empty for a new object.
func (s *store) nextVersion(current string) (string, error) {
	if s.counter != nil {
		*s.counter++
		return strconv.FormatUint(*s.counter, 10), nil
	}
	if current == "" {
		return "1", nil
	}
	n, err := strconv.ParseUint(current, 10, 64)
	if err != nil {
		return "", fmt.Errorf("the stored resourceVersion must be a number: %w", err)
	}
	return strconv.FormatUint(n+1, 10), nil
}

// seed stores an object, or the items of a list, with none of the rules of a create.
func (c *fakeClient) seed(obj runtime.Object) error {
	s := c.store
	// An unstructured object counts as a list if it merely has a field called items.
	if meta.IsListType(obj) && hasNoName(obj) {
		return meta.EachListItem(obj, c.seed)
	}
	object, err := meta.Accessor(obj)
	if err != nil {
		return err
	}
	gvk, err := apiutil.GVKForObject(obj, s.scheme)
	if err != nil {
		return err
	}
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		return fmt.Errorf("%q has a deletionTimestamp but no finalizers, so it would be gone already", object.GetName())
	}
	if err := managedfields.ValidateManagedFields(object.GetManagedFields()); err != nil && !s.shared {
		return fmt.Errorf("%q has invalid managedFields: %w", object.GetName(), err)
	}
	if object.GetResourceVersion() == "" {
		version := seedVersion
		if s.counter != nil {
			if version, err = s.nextVersion(""); err != nil {
				return err
			}
		}
		object.SetResourceVersion(version)
	}
	doc, err := documentOf(obj, gvk)
	if err == nil && !isTyped(obj) {
		doc, err = c.conform(nil, doc, "")
	}
	if err != nil {
		return err
	}
	stored, err := toObject(s.scheme, doc)
	if err != nil {
		return err
	}
	s.remember(doc)
	if meta.IsListType(stored) {
		return s.tracker.Create(resourceOf(gvk), stored, object.GetNamespace())
	}
	return s.tracker.Add(stored)
}

func hasNoName(obj runtime.Object) bool {
	object, ok := obj.(metav1.Object)
	return !ok || object.GetName() == ""
}

func (s *store) get(gvk schema.GroupVersionKind, key client.ObjectKey) (*document, error) {
	obj, err := s.tracker.Get(resourceOf(gvk), key.Namespace, key.Name)
	if err != nil {
		return nil, err
	}
	return s.recall(obj, gvk)
}

// remember notes what the tracker forgets of a stored document.
func (s *store) remember(doc *document) {
	at := address{doc.GroupVersionKind(), client.ObjectKeyFromObject(doc)}
	s.uids.note(doc.GetUID(), at, false)
	if !clusterScoped.Has(at.gvk.Kind) {
		s.namespaces.Insert(at.key.Namespace)
	}
	delete(s.whole, at)
	if !isBuiltIn(at.gvk) && len(unknownFields(s.scheme, doc)) > 0 {
		s.whole[at] = doc.DeepCopy()
	}
}

// recall returns the document for an object of the tracker, which the test may have changed there.
func (s *store) recall(obj runtime.Object, gvk schema.GroupVersionKind) (*document, error) {
	doc, err := documentOf(obj, gvk)
	if err != nil {
		return nil, err
	}
	if whole := s.whole[address{gvk, client.ObjectKeyFromObject(doc)}]; whole != nil && whole.GetResourceVersion() == doc.GetResourceVersion() {
		return withUnknownFields(s.scheme, doc, whole)
	}
	return doc, nil
}

// hasUnknownFields reports whether the stored object has fields that its Go type lacks.
func (s *store) hasUnknownFields(req request) bool { return s.whole[address{req.gvk, req.key}] != nil }

// list returns the objects of a namespace, or of all, ordered by namespace and name.
func (s *store) list(gvk schema.GroupVersionKind, namespace string) ([]*document, error) {
	// A caller's tracker builds its lists from the scheme.
	if listKind := gvk.GroupVersion().WithKind(gvk.Kind + "List"); s.shared && !s.scheme.Recognizes(listKind) {
		s.scheme.AddKnownTypeWithName(listKind, &unstructured.UnstructuredList{})
	}
	list, err := s.tracker.List(resourceOf(gvk), gvk, namespace)
	if err != nil {
		return nil, err
	}
	var docs []*document
	err = meta.EachListItem(list, func(obj runtime.Object) error {
		doc, err := s.recall(obj, gvk)
		docs = append(docs, doc)
		return err
	})
	return docs, err
}

// put writes doc with the tracker's method for the request, or creates it.
func (s *store) put(req request, doc *document, create bool) error {
	obj, err := toObject(s.scheme, doc)
	if err != nil {
		return err
	}
	resource, namespace := resourceOf(req.gvk), doc.GetNamespace()
	switch {
	case create:
		err = s.tracker.Create(resource, obj, namespace, metav1.CreateOptions{FieldManager: req.manager})
	case req.verb == verbUpdate:
		err = s.tracker.Update(resource, obj, namespace, metav1.UpdateOptions{FieldManager: req.manager})
	default:
		err = s.tracker.Patch(resource, obj, namespace, metav1.PatchOptions{FieldManager: req.manager})
	}
	if err != nil {
		return err
	}
	s.remember(doc)
	if !s.shared || req.verb != verbApply {
		return nil
	}
	return s.restoreOwners(req, doc)
}

// restoreOwners undoes the bookkeeping of a caller's tracker that manages
// fields itself, and so took our apply for an update.
func (s *store) restoreOwners(req request, doc *document) error {
	stored, err := s.get(req.gvk, req.key)
	if err != nil || equality.Semantic.DeepEqual(stored.GetManagedFields(), doc.GetManagedFields()) {
		return err
	}
	req.verb = verbUpdate
	return s.put(req, doc, false)
}

func (s *store) remove(live *document) error {
	at := address{live.GroupVersionKind(), client.ObjectKeyFromObject(live)}
	if err := s.tracker.Delete(resourceOf(at.gvk), at.key.Namespace, at.key.Name); err != nil {
		return err
	}
	s.uids.note(live.GetUID(), at, true)
	delete(s.whole, at)
	return nil
}
