package cache_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
)

var (
	clusterRoleKind = rbacv1.SchemeGroupVersion.WithKind("ClusterRole")
	colors          = []string{"", "red", `red,metadata.name!=(a) \`}
)

func byColor(obj client.Object) []string {
	if w, typed := obj.(*testapi.Widget); typed {
		return []string{w.Spec.Color}
	}
	color, _, _ := unstructured.NestedString(obj.(*unstructured.Unstructured).Object, "spec", "color")
	return []string{color}
}

// listWorld is the same objects on the server, in a cache and in a fake client.
type listWorld struct {
	*fixture
	fake       client.Client
	namespaces []string
	names      []string
	// ours selects them from among the other tests' objects.
	ours client.MatchingLabels
}

func newListWorld(t *testing.T, kinds []schema.GroupVersionKind) *listWorld {
	f := newFixture(t).build(cache.Options{DefaultNamespaces: map[string]cache.Config{}})
	// The server lists the longer namespace first.
	w := &listWorld{fixture: f, namespaces: []string{f.namespace, f.namespace + "-2"}, ours: client.MatchingLabels{"world": f.namespace}}
	w.fake = fake.NewClientBuilder().WithScheme(scheme).WithIndex(&testapi.Widget{}, "spec.color", byColor).Build()
	f.must(f.other.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespaces[1]}}))
	for i, set := range []labels.Set{{}, {"value": "1"}, {"value": "2", "old": ""}, {"value": "1", "old": "1"}, {"value": ""}} {
		w.names = append(w.names, fmt.Sprint(f.namespace, "-", i))
		for _, kind := range kinds {
			namespaces := w.namespaces
			if kind == clusterRoleKind {
				namespaces = []string{""}
			}
			for j, namespace := range namespaces {
				obj := &unstructured.Unstructured{Object: map[string]any{}}
				if kind == testapi.WidgetKind {
					obj.Object["spec"] = map[string]any{"color": colors[(i+j)%len(colors)]}
				}
				obj.SetGroupVersionKind(kind)
				obj.SetNamespace(namespace)
				obj.SetName(w.names[i])
				obj.SetLabels(labels.Merge(set, labels.Set(w.ours)))
				f.must(w.fake.Create(t.Context(), obj.DeepCopy()))
				f.must(f.other.Create(t.Context(), obj))
			}
		}
	}
	for _, form := range formsOf(testapi.WidgetKind)[:2] {
		f.must(f.cache.IndexField(t.Context(), form.object, "spec.color", byColor))
	}
	f.start()
	return w
}

func oneOf[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// listDraw makes the options of one List, and notes the words by which an error may name its cause.
type listDraw struct {
	*rapid.T
	world  *listWorld
	causes []string
}

func (d *listDraw) labelKey() string {
	key := oneOf(d.T, "value", "value", "value", "old", "old", "absent", "!old", "value!", "old,value")
	if strings.ContainsAny(key, "!,") {
		d.causes = append(d.causes, key)
	}
	return key
}

func (d *listDraw) labelText() string {
	return oneOf(d.T, "value=1", "value!=1", "value in (,2)", "value notin (1),old", "!old", "value>1", "value=")
}

func (d *listDraw) labels() labels.Selector {
	parsed, err := labels.Parse(d.labelText())
	d.world.must(err)
	return oneOf(d.T, parsed, parsed, parsed, labels.Everything(), labels.Nothing(), nil, labels.Selector(either{valueIs("1"), parsed}))
}

func (d *listDraw) term() (field, value string) {
	switch field = oneOf(d.T, "metadata.name", "metadata.namespace", "spec.color", "metadata.name", "metadata.name!"); field {
	case "metadata.name":
		return field, oneOf(d.T, append([]string{"", "a=b,c"}, d.world.names...)...)
	case "metadata.namespace":
		return field, oneOf(d.T, append([]string{"", "a/b"}, d.world.namespaces...)...)
	}
	d.causes = append(d.causes, field)
	return field, oneOf(d.T, colors...)
}

func (d *listDraw) fields() fields.Selector {
	switch oneOf(d.T, "=", "!=", "and", "and", "constant") {
	case "=":
		return fields.OneTermEqualSelector(d.term())
	case "!=":
		return fields.OneTermNotEqualSelector(d.term())
	case "and":
		return fields.AndSelectors(fields.OneTermNotEqualSelector(d.term()), d.fields())
	}
	return oneOf(d.T, fields.Everything(), fields.Nothing())
}

func (d *listDraw) option() client.ListOption {
	switch oneOf(d.T, "namespace", "labels", "has", "selector", "fields", "field selector", "struct", "raw") {
	case "namespace":
		return client.InNamespace(oneOf(d.T, append([]string{"", "absent"}, d.world.namespaces...)...))
	case "labels":
		return client.MatchingLabels{d.labelKey(): oneOf(d.T, "1", "2", "", "1,old", "=1", "1 ", "(1)")}
	case "has":
		return client.HasLabels{d.labelKey()}
	case "selector":
		return client.MatchingLabelsSelector{Selector: d.labels()}
	case "fields":
		field, value := d.term()
		return client.MatchingFields{field: value}
	case "field selector":
		return client.MatchingFieldsSelector{Selector: d.fields()}
	case "struct":
		return &client.ListOptions{LabelSelector: d.labels(), Namespace: oneOf(d.T, "", d.world.namespace)}
	}
	return &client.ListOptions{Raw: &metav1.ListOptions{
		LabelSelector: labels.Set(d.world.ours).String() + "," + d.labelText(), Limit: 1,
		FieldSelector: oneOf(d.T, "", "metadata.name!="+d.world.names[1], "metadata.name=="+d.world.names[2]),
	}}
}

// pages returns the keys of each page that has any.
func pages(t *rapid.T, from client.Reader, list client.ObjectList, opts []client.ListOption) (all [][]string, err error) {
	list = list.DeepCopyObject().(client.ObjectList)
	for more := true; more; more = list.GetContinue() != "" {
		if err := from.List(t.Context(), list, append(slices.Clip(opts), client.Continue(list.GetContinue()))...); err != nil {
			return nil, err
		}
		var keys []string
		err = meta.EachListItem(list, func(obj runtime.Object) error {
			keys = append(keys, client.ObjectKeyFromObject(obj.(client.Object)).String())
			return nil
		})
		if keys != nil {
			all = append(all, keys)
		}
	}
	return all, err
}

func TestTheCacheTheServerAndTheFakeListAlike(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	kinds := []schema.GroupVersionKind{testapi.WidgetKind, configMapKind, clusterRoleKind}
	w := newListWorld(t, kinds)
	var compared int
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			compared += w.compare(&listDraw{T: t, world: w}, oneOf(t, kinds...))
		}
	})
	if compared < 100 {
		t.Errorf("only %d answers with items were compared", compared)
	}
}

// compare makes one List in every form and from every reader, and counts the answers that have items.
func (w *listWorld) compare(d *listDraw, kind schema.GroupVersionKind) (compared int) {
	var opts []client.ListOption
	for range oneOf(d.T, 1, 2, 3) {
		opts = append(opts, d.option())
	}
	if o := new(client.ListOptions).ApplyOptions(opts); o.Raw == nil || o.LabelSelector != nil {
		opts = append(opts, w.ours)
	}
	// The server counts what a selector of the user's own type then drops, so its pages are shorter.
	o := new(client.ListOptions).ApplyOptions(opts)
	samePages := o.LabelSelector == nil || strings.HasPrefix(fmt.Sprintf("%T", o.LabelSelector), "labels.")
	limit := oneOf(d.T, 0, 0, 2, 3)
	if !samePages {
		limit *= 20 // it is also given the other tests' objects
	}
	opts, o.Limit = append(opts, client.Limit(limit)), int64(limit)

	var first string
	for _, form := range formsOf(kind) {
		for _, name := range []string{"server", "cache", "fake"} {
			got, err := pages(d.T, map[string]client.Reader{"server": w.other, "cache": w.client, "fake": w.fake}[name], form.list, opts)
			if err != nil {
				if !slices.ContainsFunc(d.causes, func(cause string) bool { return strings.Contains(err.Error(), cause) }) {
					d.Fatalf("%s as %s with %+v: the %s gave an error with none of %q: %v", kind.Kind, form, o, name, d.causes, err)
				}
				continue
			}
			if !samePages {
				got = [][]string{slices.Concat(got...)}
			}
			if name == "fake" && limit == 0 && got != nil {
				slices.Sort(got[0]) // without pages, it has its tracker's order
			}
			if answer := fmt.Sprint(got); first == "" {
				first = answer
			} else if answer != first {
				d.Fatalf("%s as %s with %+v: the %s gave %s, and an earlier reader %s", kind.Kind, form, o, name, answer, first)
			} else if len(slices.Concat(got...)) > 0 {
				compared++
			}
		}
	}
	return compared
}
