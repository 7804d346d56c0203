package client_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/pkg/client"
)

// document is the model of a stored Vault.
type document struct {
	Metadata struct {
		Finalizers  []string          `json:"finalizers,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec   part `json:"spec"`
	Status part `json:"status"`
}

// part is a spec or a status. The Go type lacks Unknown, and a door's alarm.
type part struct {
	Owner   string              `json:"owner,omitempty"`
	Phase   string              `json:"phase,omitempty"`
	Every   string              `json:"every,omitempty"`
	Keys    map[string]string   `json:"keys,omitempty"`
	Doors   []map[string]string `json:"doors,omitempty"`
	Unknown string              `json:"unknown,omitempty"`
}

func documentOf(u *unstructured.Unstructured) (d document) {
	transcode(u.Object, &d)
	for _, keys := range []*map[string]string{&d.Spec.Keys, &d.Metadata.Annotations} {
		if len(*keys) == 0 {
			*keys = nil
		}
	}
	return d
}

// drops are what a random transform is made of. Only the entry "hidden" goes from maps and
// lists, so that the model knows which the program has seen.
var drops = []func(*Vault){
	func(v *Vault) { v.ManagedFields = nil },
	func(v *Vault) { v.Spec.Owner = "" },
	func(v *Vault) { v.Spec.Every = nil },
	func(v *Vault) { delete(v.Spec.Keys, "hidden") },
	func(v *Vault) { delete(v.Annotations, "hidden") },
	func(v *Vault) { set(&v.Annotations, "computed", "here") },
	func(v *Vault) {
		v.Finalizers = slices.DeleteFunc(v.Finalizers, func(f string) bool { return f == "vane.dev/hidden" })
	},
	func(v *Vault) {
		v.Spec.Doors = slices.DeleteFunc(v.Spec.Doors, func(d Door) bool { return d.Name == "hidden" })
	},
	func(v *Vault) {
		for _, doors := range [][]Door{v.Spec.Doors, v.Status.Doors} {
			for i := range doors {
				doors[i].Note = ""
			}
		}
	},
}

func set(m *map[string]string, key, value string) {
	if value == "" {
		delete(*m, key)
		if len(*m) == 0 {
			*m = nil
		}
		return
	}
	*m = maps.Collect(maps.All(*m))
	(*m)[key] = value
}

func toggle(finalizers []string, f string) []string {
	if i := slices.Index(finalizers, f); i >= 0 {
		return append([]string(nil), slices.Delete(slices.Clone(finalizers), i, i+1)...)
	}
	return append(slices.Clone(finalizers), f)
}

// randomEdit makes one change, both in the Go value and in the model. unique is a new value.
func randomEdit(r *rand.Rand, v *Vault, d *document, status bool, unique string) {
	name, value := []string{"a", "b", "c"}[r.IntN(3)], []string{"", unique}[r.IntN(2)]
	doors, model := &v.Spec.Doors, &d.Spec
	if status {
		doors, model = &v.Status.Doors, &d.Status
	}
	at := slices.IndexFunc(*doors, func(d Door) bool { return d.Name == name })
	modelAt := slices.IndexFunc(model.Doors, func(d map[string]string) bool { return d["name"] == name })
	switch choice := r.IntN(7); {
	case choice < 2 && at < 0:
		// A door that is removed and added again in one write would be the same door.
		if name = "new-" + unique; choice == 0 {
			*doors, model.Doors = append(*doors, Door{Name: name}), append(model.Doors, map[string]string{"name": name})
		}
	case choice == 0:
		*doors, model.Doors = slices.Delete(*doors, at, at+1), append([]map[string]string(nil), slices.Delete(model.Doors, modelAt, modelAt+1)...)
	case choice < 3 && at >= 0:
		(*doors)[at].Code = value
		set(&model.Doors[modelAt], "code", value)
	case status:
		v.Status.Phase, d.Status.Phase = value, value
	case choice == 3:
		set(&v.Spec.Keys, name, value)
		set(&d.Spec.Keys, name, value)
	case choice == 4:
		set(&v.Annotations, name, value)
		set(&d.Metadata.Annotations, name, value)
	case choice == 5:
		v.Finalizers, d.Metadata.Finalizers = toggle(v.Finalizers, "vane.dev/"+name), toggle(d.Metadata.Finalizers, "vane.dev/"+name)
	default:
		v.Spec.Owner, d.Spec.Owner = unique, unique
	}
}

// storeRandom creates a Vault in which each field is there by chance.
func (o *operator) storeRandom(r *rand.Rand, name string) {
	maybe := func(value string) string { return []string{"", value, value}[r.IntN(3)] }
	var d document
	d.Spec.Owner, d.Spec.Every, d.Spec.Unknown, d.Status.Unknown = maybe("ann"), maybe("60m"), maybe("90d"), maybe("monday")
	for _, i := range r.Perm(4)[:r.IntN(5)] {
		key := []string{"a", "b", "c", "hidden"}[i]
		set(&d.Spec.Keys, key, maybe("1"))
		set(&d.Metadata.Annotations, key, maybe("2"))
		d.Metadata.Finalizers = append(d.Metadata.Finalizers, "vane.dev/"+key)
		for _, p := range []*part{&d.Spec, &d.Status} {
			door := map[string]string{"name": key}
			for _, field := range []string{"code", "note", "alarm"} {
				set(&door, field, maybe(field+key))
			}
			p.Doors = append(p.Doors, door)
		}
	}
	members := mustJSON(d)
	o.store(name, members[1:len(members)-1])
}

// A write changes what the program changed, on the object that it read, and nothing else.
func TestTheRuleHoldsForRandomEditsTransformsAndWriters(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			options := operatorOptions{verbs: []string{"update", "patch"}}
			chosen := r.Perm(len(drops))[:min(int(seed)*2, len(drops))]
			if len(chosen) > 0 {
				options.transform = func(obj client.Object) {
					for _, i := range chosen {
						drops[i](obj.(*Vault))
					}
				}
			}
			o := newOperator(t, options)
			for n := range 8 {
				name := fmt.Sprint("v", n)
				o.storeRandom(r, name)
				for step := range 4 {
					o.randomWrite(r, name, fmt.Sprint(step))
				}
			}
		})
	}
}

// randomWrite reads a Vault, may let someone else change it, writes it, and compares the outcome with the model's.
func (o *operator) randomWrite(r *rand.Rand, name, step string) {
	v := read(o, name, &Vault{})
	if r.IntN(4) == 0 {
		var list VaultList
		o.must(o.GetAPIReader().List(o.Context(), &list, client.InNamespace(o.namespace), client.MatchingFields{"metadata.name": name}))
		v = &list.Items[0]
	}
	status, patch := r.IntN(3) == 0, r.IntN(2) == 0
	if r.IntN(2) == 0 {
		defer o.tap.Hold()()
	}

	var refusal metav1.StatusReason
	switch live := o.live(name); r.IntN(8) {
	case 0:
		o.edit(name, `{"metadata":{"finalizers":null}}`)
		o.must(o.other.Delete(o.Context(), live))
		o.storeRandom(r, name)
		refusal = metav1.StatusReasonNotFound
	case 1, 2, 3:
		o.edit(name, fmt.Sprintf(`{"metadata":{"finalizers":%s,"annotations":{"theirs":%q}},"spec":{"unknown":%[2]q,"keys":{"theirs":%[2]q}}}`,
			mustJSON(toggle(live.GetFinalizers(), "vane.dev/theirs")), step))
		if !patch {
			refusal = metav1.StatusReasonConflict
		}
	}

	before, want, base := documentOf(o.live(name)), documentOf(o.live(name)), v.DeepCopy()
	if refusal == metav1.StatusReasonNotFound {
		v.Spec.Owner, v.Status.Phase = "late", "late"
	} else {
		for i := range 1 + r.IntN(3) {
			randomEdit(r, v, &want, status, fmt.Sprint(step, "-", i))
		}
	}
	edited := mustJSON(v)
	var err error
	switch {
	case status && patch:
		err = o.Status().Patch(o.Context(), v, client.MergeFrom(base))
	case status:
		err = o.Status().Update(o.Context(), v)
	case patch:
		err = o.Patch(o.Context(), v, client.MergeFrom(base))
	default:
		err = o.Update(o.Context(), v)
	}
	if apierrors.ReasonForError(err) != refusal || err != nil && refusal == "" {
		o.Fatalf("%s, step %s: got the error %v, want the reason %q", name, step, err, refusal)
	}
	if err != nil {
		want = before
	}
	got := documentOf(o.live(name))
	// A finalizer that is removed and added again may keep its place.
	slices.Sort(got.Metadata.Finalizers)
	slices.Sort(want.Metadata.Finalizers)
	if diff := cmp.Diff(want, got); diff != "" {
		o.Fatalf("%s, step %s, status %t, patch %t, error %v\nread   %s\nedited %s\nstored %s\n(-want +got):\n%s",
			name, step, status, patch, err, mustJSON(base), edited, mustJSON(before), diff)
	}
}
