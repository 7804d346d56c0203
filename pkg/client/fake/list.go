package fake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8sselection "k8s.io/apimachinery/pkg/selection"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/pkg/client"
)

func (c *fakeClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	o := new(client.ListOptions).ApplyOptions(opts)
	c.mu.Lock()
	defer c.mu.Unlock()
	gvk, err := c.itemKind(list)
	if err != nil {
		return err
	}
	if err := c.requireIndexes(gvk, o.FieldSelector); err != nil {
		return err
	}
	sel, err := c.newSelection(gvk, o)
	if err != nil {
		return err
	}
	docs, next, err := c.page(sel, o)
	if err != nil {
		return err
	}
	if err := c.fillList(ctx, list, docs); err != nil {
		return err
	}
	if next != "" {
		list.SetContinue(next)
	}
	return nil
}

func (c *fakeClient) itemKind(list client.ObjectList) (schema.GroupVersionKind, error) {
	gvk, err := c.GroupVersionKindFor(list)
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	return gvk, err
}

// requireIndexes refuses the field selectors that a manager's cache would, so
// that a forgotten index shows in a unit test.
func (c *fakeClient) requireIndexes(gvk schema.GroupVersionKind, selector fields.Selector) error {
	if selector == nil {
		return nil
	}
	for _, required := range selector.Requirements() {
		if selectors.IsKeyField(required.Field) {
			continue
		}
		if required.Operator == k8sselection.NotEquals {
			return fmt.Errorf(`field selector %s is not in one of the two supported forms "key==val" or "key=val"`, selector)
		}
		if c.indexes[indexKey{gvk, required.Field}] == nil {
			return fmt.Errorf("List on GroupVersionKind %[1]s specifies selector on field %[2]s, but no index with name %[2]s has been registered for GroupVersionKind %[1]s", gvk, required.Field)
		}
	}
	return nil
}

// tokenPrefix starts a continue token. The last key of the previous page follows.
const tokenPrefix = "after:"

// page returns the selected objects within o's limit and continue token, and
// the token for the rest.
func (c *fakeClient) page(sel *selection, o *client.ListOptions) (docs []*document, next string, err error) {
	limit, token := o.Limit, o.Continue
	if docs, err = c.selected(sel); err != nil {
		return nil, "", err
	}
	if limit > 0 || token != "" { // whole lists keep the tracker's order, which tests rely on
		slices.SortFunc(docs, func(a, b *document) int {
			return selectors.CompareKeys(client.ObjectKeyFromObject(a), client.ObjectKeyFromObject(b))
		})
	}
	if token != "" {
		last, ours := strings.CutPrefix(token, tokenPrefix)
		if !ours {
			return nil, "", apierrors.NewBadRequest(fmt.Sprintf("continue token %q did not come from this client", token))
		}
		namespace, name, _ := strings.Cut(last, "/")
		docs = slices.DeleteFunc(docs, func(doc *document) bool {
			return selectors.CompareKeys(client.ObjectKeyFromObject(doc), client.ObjectKey{Namespace: namespace, Name: name}) <= 0
		})
	}
	if limit > 0 && int64(len(docs)) > limit {
		docs = docs[:limit]
		next = tokenPrefix + client.ObjectKeyFromObject(docs[limit-1]).String()
	}
	return docs, next, nil
}

// fillList replaces the whole of list. One that needs its kind keeps it.
func (c *fakeClient) fillList(ctx context.Context, list client.ObjectList, docs []*document) error {
	whole := &document{}
	whole.SetGroupVersionKind(list.GetObjectKind().GroupVersionKind())
	if u, ok := list.(*unstructured.UnstructuredList); ok {
		u.Object, u.Items = whole.Object, make([]document, len(docs))
		for i, doc := range docs {
			u.Items[i] = *c.visibleTo(ctx, doc)
		}
		return nil
	}
	items := make([]any, len(docs))
	for i, doc := range docs {
		items[i] = contentFor(list, c.visibleTo(ctx, doc))
	}
	whole.Object["items"] = items
	return fill(list, whole)
}
