package children_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

type (
	object = map[string]any
	list   = []any
)

type dice struct {
	*rand.Rand
	serial *int
}

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

// word returns a value that is used only once, so that it shows if it is left behind.
func (d dice) word(prefix string) string {
	*d.serial++
	return fmt.Sprintf("%s-%04d", prefix, *d.serial)
}

func (d dice) ours() string { return d.word("our") }

// some returns always, with some of the optional fields.
func (d dice) some(always, optional object) object {
	fields := object{}
	maps.Copy(fields, always)
	for _, name := range slices.Sorted(maps.Keys(optional)) {
		if d.IntN(3) > 0 {
			fields[name] = optional[name]
		}
	}
	return fields
}

// several returns some of the items, and at least that many, in any order.
func (d dice) several(least int, items ...any) list {
	d.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:least+d.IntN(len(items)-least+1)]
}

func (d dice) words() object { return d.some(nil, object{"a": d.ours(), "b": d.ours(), "c": ""}) }

// shape is a kind of child.
type shape struct {
	kind schema.GroupVersionKind
	// wish returns the fields beside the metadata.
	wish   func(dice) object
	theirs []*foreignField
}

func (s shape) resource() string { return strings.ToLower(s.kind.Kind) + "s" }

// foreignField is one that no wish has. patch is an object with that field, and a verb for its value.
type foreignField struct {
	patch string
	// inList says that a merge patch would replace items of ours.
	inList bool
}

var (
	theirLabel     = &foreignField{patch: `{"metadata":{"labels":{"theirs":"%s"}}}`}
	theirWorkloads = []*foreignField{
		theirLabel,
		{patch: `{"spec":{"template":{"metadata":{"annotations":{"restarted":"%s"}}}}}`},
		{patch: `{"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"%s"}]}}}}`, inList: true},
		{patch: `{"spec":{"template":{"spec":{"containers":[{"name":"main","env":[{"name":"THEIRS","value":"%s"}]}]}}}}`, inList: true},
	}
	theirGadgets = []*foreignField{
		theirLabel,
		{patch: `{"spec":{"values":{"theirs":{"a":"%s"}}}}`},
		{patch: `{"spec":{"routes":[{"id":9,"note":"%s"}]}}`, inList: true},
		{patch: `{"spec":{"tags":["%s"]}}`, inList: true},
	}

	shapes = []shape{
		{schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, wishDeployment, theirWorkloads},
		{schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}, wishStatefulSet, theirWorkloads},
		{schema.GroupVersionKind{Version: "v1", Kind: "Service"}, wishService, []*foreignField{theirLabel, {patch: `{"spec":{"ports":[{"port":9,"name":"%s"}]}}`, inList: true}}},
		{schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, wishConfigMap, []*foreignField{theirLabel, {patch: `{"data":{"theirs":"%s"}}`}}},
		{schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, wishSecret, []*foreignField{theirLabel, {patch: `{"stringData":{"theirs":"%s"}}`}}},
		{schema.GroupVersionKind{Group: "children.vane.dev", Version: "v1", Kind: "Gadget"}, wishGadget, theirGadgets},
		{schema.GroupVersionKind{Group: "children.vane.dev", Version: "v1", Kind: "ClusterGadget"}, wishGadget, theirGadgets},
	}
)

func (g *game) wishFor(s *slot) *unstructured.Unstructured {
	fields := s.shape.wish(g.dice)
	fields["metadata"] = g.some(object{"name": s.example.GetName(), "namespace": s.example.GetNamespace()}, object{"labels": g.words(), "annotations": g.words()})
	wish := &unstructured.Unstructured{}
	g.must(utiljson.Unmarshal([]byte(g.toJSON(fields)), &wish.Object))
	if s.typed {
		dropEmpty(wish.Object)
	}
	wish.SetGroupVersionKind(s.shape.kind)
	return wish
}

// tweak changes or removes one value of a wish.
func (g *game) tweak(s *slot) {
	spots := slices.DeleteFunc(spotsIn(s.wish.Object, spot{value: s.wish.Object}), func(at spot) bool {
		text, _ := at.value.(string)
		return !ourValue.MatchString(text)
	})
	if len(spots) == 0 {
		return
	}
	if at := pick(g.dice, spots...); g.IntN(2) == 0 || strings.HasSuffix(at.pointer, "/image") {
		at.set(g.ours())
	} else if at.set(nil); s.typed {
		dropEmpty(s.wish.Object)
	}
}

// dropEmpty removes the empty lists and maps, which a Go type can't set.
func dropEmpty(v any) (empty bool) {
	switch v := v.(type) {
	case object:
		maps.DeleteFunc(v, func(name string, field any) bool { return name != "emptyDir" && dropEmpty(field) })
		return len(v) == 0
	case list:
		for _, item := range v {
			dropEmpty(item)
		}
		return len(v) == 0
	}
	return false
}

func wishWorkload(d dice) object {
	container := func(name string) object {
		return d.some(object{"name": name, "image": d.ours()}, object{
			"args":       d.several(0, d.ours(), d.ours(), ""),
			"workingDir": d.ours(),
			"env": d.several(0, object{"name": "A", "value": d.ours()}, object{"name": "B", "value": d.ours()}, object{"name": "EMPTY"},
				object{"name": "POD", "valueFrom": object{"fieldRef": object{"fieldPath": "metadata.name"}}}),
			"ports":     d.several(0, object{"containerPort": 53, "name": d.ours()}, object{"containerPort": 54, "protocol": "UDP"}),
			"resources": object{"requests": d.some(nil, object{"cpu": pick(d, "0.5", "1000m", "0.0001"), "memory": pick(d, "1024Mi", "1e3")})},
		})
	}
	labels := object{"app": "db"}
	return object{"selector": object{"matchLabels": labels}, "template": object{
		"metadata": d.some(object{"labels": labels}, object{"annotations": d.words()}),
		"spec": d.some(object{"containers": slices.Insert(d.several(0, container("helper")), 0, any(container("main")))}, object{
			"nodeSelector": d.words(), "automountServiceAccountToken": false,
			"volumes": d.several(0, object{"name": "tmp", "emptyDir": object{}}, object{"name": "config", "configMap": object{"name": d.ours()}}),
		}),
	}}
}

// A Deployment's replicas are left to an autoscaler.
func wishDeployment(d dice) object {
	return object{"spec": d.some(wishWorkload(d), object{"strategy": object{"type": pick(d, "Recreate", "RollingUpdate")}})}
}

func wishStatefulSet(d dice) object {
	spec := d.some(wishWorkload(d), object{"replicas": d.IntN(3), "updateStrategy": object{"type": pick(d, "OnDelete", "RollingUpdate")}})
	spec["volumeClaimTemplates"] = list{object{
		"metadata": object{"name": "data"},
		"spec":     object{"accessModes": list{"ReadWriteOnce"}, "resources": object{"requests": object{"storage": "1024Mi"}}},
	}}
	return object{"spec": spec}
}

func wishService(d dice) object {
	ports := d.several(1, d.some(object{"name": "a", "port": 53}, object{"targetPort": d.ours()}), object{"name": "b", "port": 54, "protocol": "UDP"}, object{"name": d.ours(), "port": 80})
	return object{"spec": d.some(object{"ports": ports}, object{"selector": d.words(), "sessionAffinity": pick(d, "None", "ClientIP")})}
}

func wishConfigMap(d dice) object { return d.some(nil, object{"data": d.words()}) }

func wishSecret(d dice) object {
	return d.some(nil, object{"stringData": d.words(), "data": d.some(nil, object{"d": []byte(d.ours())})})
}

func wishGadget(d dice) object {
	route := func(key object) object { return d.some(key, object{"note": d.ours(), "weight": d.IntN(2)}) }
	return object{"spec": d.some(nil, object{
		"mode": d.ours(), "tuning": d.some(nil, object{"level": d.IntN(2), "note": d.ours()}),
		"routes":   d.several(0, route(object{"id": 1}), route(object{"id": 1, "zone": "there"}), route(object{"id": 20000000})),
		"tags":     d.several(0, d.ours(), d.ours(), "stable"),
		"users":    d.several(0, 0, 7, 1000680000),
		"groups":   d.some(nil, object{"a": d.several(0, d.ours(), d.ours())}),
		"selector": d.words(), "args": d.several(0, d.ours(), d.ours()),
		"values": d.some(nil, object{"text": d.ours(), "ratio": 0.5, "args": list{d.words(), 1}, "deep": object{"er": d.words()}}),
	})}
}

func (w *world) toJSON(v any) string {
	text, err := json.Marshal(v)
	w.must(err)
	return string(text)
}

// plain returns an object without the server's books, and with a Secret's values as text.
func plain(u *unstructured.Unstructured) object {
	u = u.DeepCopy()
	u.SetManagedFields(nil)
	u.SetResourceVersion("")
	u.SetGeneration(0)
	if data, _ := u.Object["data"].(object); u.GetKind() == "Secret" {
		for key, value := range data {
			text, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value))
			data[key] = string(text)
		}
	}
	return u.Object
}
