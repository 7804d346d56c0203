package children

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/pkg/client"
)

func FuzzRecord(f *testing.F) {
	for _, text := range []string{
		`{"version":1,"child":"Secret a/b","owner":"1","controller":"c","manager":"m\"","program":"p","digest":"d"}`,
		`{"version":2,"child":"Secret a/b"}`, `{"version":1,"child":"Secret a/c"}`, `{"version":1,"child":"Secret a/b","owner":5}`, adopt, "null",
	} {
		f.Add(text)
	}
	at := address{secretKind.GroupKind(), client.ObjectKey{Namespace: "a", Name: "b"}}
	read := func(text string) record {
		return recordOf(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{recordAnnotation: text}}}, at)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r := read(text); r != (record{}) && (r.Version != 1 || r.Child != "Secret a/b" || read(r.String()) != r) {
			t.Errorf("got %+v", r)
		}
	})
}

func FuzzLabelValue(f *testing.F) {
	for _, text := range []string{"", "a-1", "-a", "a-", "A.b", "a b", strings.Repeat("a", 64)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if kept, valid := labelValue(text) == text, len(validation.IsValidLabelValue(text)) == 0; kept != valid {
			t.Errorf("got %q", labelValue(text))
		}
	})
}

func FuzzWantedObject(f *testing.F) {
	for _, text := range []string{
		`{"metadata":{"name":"a","uid":"1","annotations":{"vane.dev/child":"x"}},"stringData":{"p":"1"},"data":{"p":"Mg==","q":null}}`,
		`{"metadata":{"labels":{"a":1}}}`, `{"metadata":5,"data":[]}`, `{"metadata":{"ownerReferences":[null]},"stringData":{"p":null}}`,
		`{"spec":{"containers":[{"name":"a","resources":{},"ports":[{}]}],"volumes":[{"emptyDir":{}}]},"status":{"phase":"Running"}}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		pod, secret := &corev1.Pod{}, &unstructured.Unstructured{}
		if json.Unmarshal(text, pod) == nil {
			checkWanted(t, pod, corev1.SchemeGroupVersion.WithKind("Pod"))
		}
		if utiljson.Unmarshal(text, &secret.Object) != nil {
			return
		}
		c := checkWanted(t, secret, secretKind)
		if c == nil {
			return
		}
		before, _ := c.digests()
		for i := range c.secretData() {
			c.secretData()[i].Text = "b3RoZXI="
		}
		if after, _ := c.digests(); after != before || c.want.Field("stringData") != jsontree.None {
			t.Errorf("the digest of %s depends on its values", c.trees.JSON(c.want))
		}
	})
}

// wishFor returns a child of an owner in another namespace, written by "us".
func wishFor(obj client.Object, kind schema.GroupVersionKind) (*child, error) {
	far := owner{Object: &corev1.Secret{}, address: address{key: client.ObjectKey{Namespace: "far"}}}
	c := &child{set: &Set{owner: far}, gvk: kind, obj: obj, trees: &jsontree.Builder{}, record: record{writer: writer{Manager: "us"}}}
	return c, c.readWish()
}

func textOf(v any) string {
	text, _ := json.Marshal(v) //nolint:errchkjson // it has come from JSON
	return string(text)
}

// checkWanted returns nil if obj is refused.
func checkWanted(t *testing.T, obj client.Object, kind schema.GroupVersionKind) *child {
	t.Helper()
	before := textOf(obj)
	c, err := wishFor(obj, kind)
	if textOf(obj) != before {
		t.Errorf("the program's object has become %v", obj)
	}
	if err != nil {
		return nil
	}
	text, want := c.want.AppendJSON(nil), &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(text, &want.Object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	again, err := wishFor(want, kind)
	if err != nil || jsontree.Compare(&again.want, &c.want) != 0 || want.GetUID() != "" || want.GetAnnotations()[recordAnnotation] != "" {
		t.Errorf("got %s, and from that %s and the error %v", text, again.want.AppendJSON(nil), err)
	}
	return c
}

// Whoever may edit a child can write any managedFields.
func FuzzManagedFields(f *testing.F) {
	const (
		ports     = `{"spec":{"ports":[{"name":"a","port":53}]}}`
		ownsPorts = `{"f:metadata":{"f:annotations":{"f:vane.dev/child":{}}},"f:spec":{"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:name":{}}}}}`
	)
	f.Add(ports, `{"spec":{"ports":[{"name":"a","port":53,"protocol":"TCP"}]}}`, ownsPorts, `{}`)
	f.Add(ports, `{"spec":{"ports":[{"name":"a","port":54},7,null]}}`, ownsPorts, `{"f:spec":{"f:ports":{".":{},"k:{\"port\":54}":{},"v:7":{},"i:2":{}}}}`)
	f.Add(`{"spec":{"ports":{}},"status":[[]]}`, ports, ownsPorts, `{"f:status":{"f:a":{}}}`)
	manyKeys := map[string]int{}
	for key := 'A'; key <= 'z'; key++ {
		manyKeys[string(key)] = 1
	}
	key, _ := json.Marshal(manyKeys)
	step, _ := json.Marshal("k:" + string(key))
	f.Add(ports, ports, `{"f:metadata":{"f:annotations":{"f:vane.dev/child":{}}},"f:spec":{"f:ports":{`+string(step)+`:{}}}}`, `{}`)

	refusal := apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{
		field.Forbidden(field.NewPath("spec"), "immutable"), field.Duplicate(field.NewPath("spec", "ports").Index(1).Child("name"), "a"),
	})
	f.Fuzz(func(t *testing.T, wanted, stored, ours, theirs string) {
		wish, obj := &unstructured.Unstructured{}, &unstructured.Unstructured{}
		managedFields := []metav1.ManagedFieldsEntry{
			{Manager: "us", Operation: metav1.ManagedFieldsOperationApply, APIVersion: "v1", FieldsV1: metav1.NewFieldsV1(ours)},
			{Manager: "them", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", FieldsV1: metav1.NewFieldsV1(theirs)},
		}
		entries, err := parseEntries(managedFields)
		if err != nil || utiljson.Unmarshal([]byte(wanted), &wish.Object) != nil || utiljson.Unmarshal([]byte(stored), &obj.Object) != nil {
			return
		}
		c, err := wishFor(wish, schema.GroupVersionKind{Version: "v1", Kind: "Service"})
		if err != nil {
			return
		}
		obj.SetManagedFields(managedFields)
		live, err := c.snapshotOf(obj)
		if err != nil {
			return
		}
		before := string(live.content.AppendJSON(c.want.AppendJSON(nil)))
		if c.intact(live) && !entries[0].fields.Has(fieldpath.MakePathOrDie("metadata", "annotations", recordAnnotation)) {
			t.Error("it is intact, although the record is not ours")
		}
		if explained := c.explainImmutable(refusal, live); !apierrors.IsInvalid(explained) {
			t.Errorf("the refusal has become %v", explained)
		}
		c.rootOf(live).lastParts()
		obstacles := c.obstacles(refusal, live)
		if entries := c.inherit(entries, record{}, obstacles); !obstacles.Empty() && !obstacles.Difference(entries[len(entries)-1].fields).Empty() {
			t.Errorf("of %s, our entry has only %s", obstacles, entries[len(entries)-1].fields)
		}
		if string(live.content.AppendJSON(c.want.AppendJSON(nil))) != before {
			t.Error("it has changed what it compares")
		}
	})
}

// The server writes an entry with package fieldpath, and a node must read from that just what was written.
func FuzzNodes(f *testing.F) {
	f.Add(`{"f:a":{".":{},"f:b":{}},"f:":{"f:.":{}},"f:l":{"k:{\"n\":\"<é>\",\"p\":1e3}":{"f:n":{}},"k:{\"n\":\"a\",\"p\":2}":{}},"f:s":{"v:\"x\"":{},"v:1.5":{}}}`)
	f.Fuzz(func(t *testing.T, given string) {
		c, set := &child{trees: &jsontree.Builder{}}, &fieldpath.Set{}
		if set.FromJSON(strings.NewReader(given)) != nil || set.Empty() {
			return
		}
		text, err := set.ToJSON()
		if err != nil || !json.Valid(text) || !utf8.Valid(text) {
			return
		}
		steps, err := c.trees.Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		read := &fieldpath.Set{}
		var walk func(n node, path []string)
		walk = func(n node, path []string) {
			if n.member() {
				spot{steps: path}.addTo(read)
			}
			for _, step := range n.steps.Parts {
				if n.hasParts() && step.Name != "." {
					walk(n.descend(step.Name), append(path, step.Name))
				}
			}
		}
		if walk(node{&steps}, nil); !read.Equals(set) {
			t.Errorf("from %s, it has read:\n%s", text, read)
		}
	})
}
