package children

import (
	"encoding/json"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vane/vane/pkg/client"
)

func FuzzRecord(f *testing.F) {
	for _, text := range []string{
		`{"version":1,"child":"Secret a/b","owner":"1","controller":"c","manager":"m","digest":"d"}`,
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
		want := checkWanted(t, secret, secretKind)
		if want == nil {
			return
		}
		before, _ := digests(want)
		for key := range maps.Clone(secretData(want)) {
			secretData(want)[key] = "b3RoZXI="
		}
		if after, _ := digests(want); after != before || want.Object["stringData"] != nil {
			t.Errorf("the digest of %v depends on its values", want)
		}
	})
}

// checkWanted returns nil if obj is refused.
func checkWanted(t *testing.T, obj client.Object, kind schema.GroupVersionKind) *unstructured.Unstructured {
	t.Helper()
	before := hashJSON(obj)
	want, err := fieldsSetIn(obj, kind)
	if hashJSON(obj) != before {
		t.Errorf("the program's object has become %v", obj)
	}
	if err != nil {
		return nil
	}
	again, err := fieldsSetIn(want, kind)
	if err != nil || hashJSON(again) != hashJSON(want) || want.GetUID() != "" || want.GetAnnotations()[recordAnnotation] != "" {
		t.Errorf("got %v, and from that %v and the error %v", want, again, err)
	}
	return want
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
		c := &child{set: &Set{owner: owner{Object: &corev1.Secret{}}}, want: &unstructured.Unstructured{}, record: record{writer: writer{Manager: "us"}}}
		var live snapshot
		var err error
		live.entries, err = parseEntries([]metav1.ManagedFieldsEntry{
			{Manager: "us", Operation: metav1.ManagedFieldsOperationApply, APIVersion: "v1", FieldsV1: metav1.NewFieldsV1(ours)},
			{Manager: "them", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", FieldsV1: metav1.NewFieldsV1(theirs)},
		})
		if err != nil || utiljson.Unmarshal([]byte(wanted), &c.want.Object) != nil || utiljson.Unmarshal([]byte(stored), &live.content) != nil {
			return
		}
		before := hashJSON([]any{c.want.Object, live.content})
		if c.intact(live) && !live.entries[0].fields.Has(recordPath) {
			t.Error("it is intact, although the record is not ours")
		}
		if explained := c.explainImmutable(refusal, live); !apierrors.IsInvalid(explained) {
			t.Errorf("the refusal has become %v", explained)
		}
		c.rootOf(live).lastParts()
		obstacles := c.obstacles(refusal, live)
		if entries := c.inherit(live.entries, record{}, obstacles); !obstacles.Empty() && !obstacles.Difference(entries[len(entries)-1].fields).Empty() {
			t.Errorf("of %s, our entry has only %s", obstacles, entries[len(entries)-1].fields)
		}
		if hashJSON([]any{c.want.Object, live.content}) != before {
			t.Error("it has changed what it compares")
		}
	})
}
