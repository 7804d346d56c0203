package fake

import (
	"errors"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

var defaultConverters = sync.OnceValue(func() []managedfields.TypeConverter {
	return []managedfields.TypeConverter{
		applyconfigurations.NewTypeConverter(clientgoscheme.Scheme),
		managedfields.NewDeducedTypeConverter(),
	}
})

// recordOwners gives the request's manager, in doc, the fields that differ
// from live. Live is nil for a new object.
func (c *fakeClient) recordOwners(req request, live, doc *document) (err error) {
	if live == nil {
		if live, err = c.emptyDocument(req.gvk); err != nil {
			return err
		}
	}
	manager, err := c.fieldManager(req, live, doc)
	if err != nil {
		return err
	}
	owned, err := manager.Update(live, doc, req.manager)
	if err != nil {
		return err
	}
	doc.Object = owned.(*document).Object
	return nil
}

// keepClearing notes in doc that a write has stated an empty list of managed fields, which clears
// them. One empty entry means the same, and isn't lost when a Go type is encoded.
func keepClearing(doc *document, stated []metav1.ManagedFieldsEntry) {
	if stated != nil && len(stated) == 0 {
		doc.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
	}
}

// merge returns live with config applied, or the conflict with another manager.
func (c *fakeClient) merge(req request, live, config *document) (*document, error) {
	manager, err := c.fieldManager(req, live)
	if err != nil {
		return nil, err
	}
	live = live.DeepCopy()
	if managedfields.ValidateManagedFields(live.GetManagedFields()) != nil {
		live.SetManagedFields(nil) // A caller's tracker may hold such entries. Other writes drop them too.
	}
	merged, err := manager.Apply(live, config, req.manager, req.force)
	if err != nil {
		return nil, err
	}
	return documentOf(merged, req.gvk)
}

// fieldManager returns Kubernetes' field manager for the request, on the
// first schema that fits all of docs.
func (c *fakeClient) fieldManager(req request, docs ...*document) (*managedfields.FieldManager, error) {
	converter, err := firstFit(c.converters, docs)
	if err != nil {
		return nil, fmt.Errorf("no type converter accepts %s %s: %w", req.gvk.Kind, req.key, err)
	}
	// Nobody comes to own a field that their write could not change.
	var writable map[fieldpath.APIVersion]fieldpath.Filter
	if c.withStatus.Has(req.gvk) {
		filter := fieldpath.NewExcludeSetFilter(fieldpath.NewSet(fieldpath.MakePathOrDie("status")))
		if req.sub == subStatus {
			filter = fieldpath.NewIncludeMatcherFilter(fieldpath.MakePrefixMatcherOrDie("status"))
		}
		writable = map[fieldpath.APIVersion]fieldpath.Filter{fieldpath.APIVersion(req.gvk.GroupVersion().String()): filter}
	}
	one := oneVersion{c}
	return managedfields.NewDefaultFieldManager(converter, one, one, one, req.gvk, req.gvk.GroupVersion(), req.sub, writable)
}

func firstFit(converters []managedfields.TypeConverter, docs []*document) (managedfields.TypeConverter, error) {
	var refusals []error
	for _, converter := range converters {
		var err error
		for i := 0; i < len(docs) && err == nil; i++ {
			_, err = converter.ObjectToTyped(docs[i], typed.AllowDuplicates)
		}
		if err == nil {
			return converter, nil
		}
		refusals = append(refusals, err)
	}
	return nil, errors.Join(refusals...)
}

func (c *fakeClient) emptyDocument(gvk schema.GroupVersionKind) (*document, error) {
	return documentOf(newObject(c.scheme, gvk), gvk)
}

// oneVersion is the field manager's scheme for a store that neither converts
// between API versions nor sets defaults.
type oneVersion struct{ c *fakeClient }

func (v oneVersion) New(gvk schema.GroupVersionKind) (runtime.Object, error) {
	return v.c.emptyDocument(gvk)
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) Convert(in, out, _ any) error { return transcode(in, out) }

func (oneVersion) ConvertFieldLabel(_ schema.GroupVersionKind, label, value string) (string, string, error) {
	return label, value, nil
}
