package children_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func TestDriftInACustomResourceIsRepaired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installGadgets()
	for name, c := range map[string]struct{ fields, patch string }{
		"emptied-set":   {`spec: {groups: {admins: [ada]}}`, `{"spec":{"groups":{"admins":[]}}}`},
		"emptied-map":   {`spec: {values: {a: {b: c}}}`, `{"spec":{"values":{"a":{"b":null}}}}`},
		"empty-string":  {`spec: {values: {a: {b: ""}}}`, `{"spec":{"values":{"a":{"b":null}}}}`},
		"another-type":  {`spec: {values: {a: {b: c}}}`, `{"spec":{"values":{"a":5}}}`},
		"large-numbers": {`spec: {users: [1000680000, 5], routes: [{id: 20000000}]}`, `{"spec":{"users":[5]}}`},
		"status":        {`status: {phase: ours}`, `{"status":{"phase":"theirs"}}`},
	} {
		gadget := w.fromYAML(`{apiVersion: children.vane.dev/v1, kind: Gadget, metadata: {name: ` + name + `}, ` + c.fields + `}`)
		w.must(w.apply(gadget))
		want := stored(w, gadget)
		w.edit(gadget, types.MergePatchType, c.patch)
		w.must(w.apply(gadget))
		for _, field := range []string{"spec", "status"} {
			if diff := cmp.Diff(want.Object[field], stored(w, gadget).Object[field]); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
		w.rests(gadget)
	}
}

func TestDriftIsRepairedWhenSomeoneAppliesAnExport(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	config := w.configMap("c", "a", "ours")
	w.must(w.apply(config))
	export := w.export(config)
	export.Object["data"] = map[string]any{"a": "theirs"}
	// The server sorts entries by their time in seconds, and then by name.
	w.other = client.WithFieldOwner(w.other, "argocd")
	for range 3 {
		w.force(export)
		if w.must(w.apply(config)); stored(w, config).Data["a"] != "ours" {
			t.Fatalf("got %+v", stored(w, config))
		}
	}
	w.rests(config)
}

func TestAPortWhoseNumberWasChangedIsSetBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	named, unnamed, sts := w.service(), w.service(), w.statefulSet()
	unnamed.Name, unnamed.Spec.Ports = "unnamed", []corev1.ServicePort{{Port: 53}}
	sts.Spec.Template.Spec.Containers[0].Ports[0].Name = "sql"
	w.must(w.apply(named, unnamed, sts))
	w.edit(named, types.JSONPatchType, `[{"op":"replace","path":"/spec/ports/0/port","value":54},{"op":"add","path":"/spec/ports/-","value":{"name":"theirs","port":9}}]`)
	w.edit(unnamed, types.JSONPatchType, `[{"op":"replace","path":"/spec/ports/0/port","value":54}]`)
	w.edit(sts, types.JSONPatchType, `[{"op":"replace","path":"/spec/template/spec/containers/0/ports/0/containerPort","value":54}]`)
	w.must(w.apply(named, unnamed, sts))

	got := map[string]int32{}
	for _, port := range append(stored(w, named).Spec.Ports, stored(w, unnamed).Spec.Ports...) {
		got[port.Name] += port.Port
	}
	for _, port := range stored(w, sts).Spec.Template.Spec.Containers[0].Ports {
		got[port.Name] += port.ContainerPort
	}
	if diff := cmp.Diff(map[string]int32{"tcp": 53, "udp": 53, "theirs": 9, "": 53, "sql": 5432}, got); diff != "" {
		t.Error(diff)
	}
	w.rests(named, unnamed, sts)
}

func TestADefaultGivesWayAndOthersFieldsDont(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sts, web := w.statefulSet(), w.awkwardChildren()[7].(*unstructured.Unstructured)
	tuned := web.DeepCopy()
	tuned.SetName("tuned")
	w.must(w.apply(sts, web, tuned))
	w.edit(tuned, types.MergePatchType, `{"spec":{"strategy":{"rollingUpdate":{"maxSurge":3}}}}`)

	// Neither allows the rollingUpdate that the server has filled in.
	sts.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	for _, deployment := range []*unstructured.Unstructured{web, tuned} {
		w.must(unstructured.SetNestedField(deployment.Object, "Recreate", "spec", "strategy", "type"))
	}
	w.must(w.apply(sts, web))
	if got := stored(w, sts).Spec.UpdateStrategy; got != sts.Spec.UpdateStrategy {
		t.Errorf("got %+v", got)
	}
	w.rests(sts, web)
	w.edit(sts, types.MergePatchType, `{"spec":{"updateStrategy":null}}`)
	w.edit(web, types.MergePatchType, `{"spec":{"strategy":{"type":"RollingUpdate"}}}`)
	w.must(w.apply(sts, web))
	w.rests(sts, web)
	if err := w.apply(tuned); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "spec.strategy.rollingUpdate") {
		t.Errorf("over someone's rollingUpdate, got %v", err)
	}
}

func TestAMapThatLosesItsLastFieldIsEmptyAndNotNull(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installGadgets()
	gadget := func(spec string) *unstructured.Unstructured {
		return w.fromYAML(`{apiVersion: children.vane.dev/v1, kind: Gadget, metadata: {name: g}, spec: {mode: plain, tuning: {level: 3}, ` + spec + `}}`)
	}
	w.must(w.apply(gadget("")))
	w.edit(gadget(""), types.MergePatchType, `{"spec":{"tags":[]}}`)
	w.must(w.apply(gadget(`groups: {b: [bob]}, tags: [first]`)))
	if w.must(w.apply(gadget(`groups: {a: [ada]}, values: {"a/b~": {c: 1}}, tags: [ours]`))); len(w.requests()) != 2 {
		t.Errorf("to replace all that a map and a list have, it has sent %v", w.requests())
	}
	emptied := gadget(`groups: {}, values: {"a/b~": {}}`)
	w.must(w.apply(emptied))
	if diff := cmp.Diff(gadget(`groups: {}, values: {"a/b~": {}}, tags: []`).Object["spec"], stored(w, emptied).Object["spec"]); diff != "" {
		t.Error(diff)
	}
	w.rests(emptied)

	// An apply removes an item with all that is in it, also a field that someone has changed.
	for _, spec := range []string{`routes: [], values: {}, tags: []`, `routes: [], tags: []`} {
		w.must(w.apply(gadget(`routes: [{id: 1, note: ours}], values: {a: {b: ours}}`)))
		w.edit(emptied, types.MergePatchType, `{"spec":{"routes":[{"id":1,"note":"theirs"}],"values":{"a":{"b":"theirs"}}}}`)
		w.must(w.apply(gadget(spec)))
		if diff := cmp.Diff(gadget(spec).Object["spec"], stored(w, emptied).Object["spec"]); diff != "" {
			t.Error(diff)
		}
		w.rests(gadget(spec))
	}
}

func TestEmptyingASpecKeepsWhatTheGoTypeLacks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, theirs := range map[string]string{"alone": `{}`, "shared": `{"extra":"theirs"}`} {
		part := &testapi.Widget{ObjectMeta: w.meta(name), Spec: testapi.WidgetSpec{Color: "red", Settings: map[string]string{}}}
		w.must(w.apply(part))
		w.edit(part, types.MergePatchType, `{"spec":`+theirs+`}`)
		part.Spec.Color = ""
		if w.must(w.apply(part)); w.toJSON(w.export(part).Object["spec"]) != theirs {
			t.Errorf("got %v, want the spec %s", w.export(part).Object["spec"], theirs)
		}
		w.rests(part)
	}
}
