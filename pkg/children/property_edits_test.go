package children_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/vane/vane/pkg/client"
)

// accepted takes the error of an edit, which may be invalid or lose a race with the operator.
func (g *game) accepted(err error) bool {
	g.t.Helper()
	if err == nil {
		g.edits++
	} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		g.t.Fatal(err)
	}
	return err == nil
}

// addTheirs sets a field that no wish has, and notes that it must stay.
func (g *game) addTheirs(s *slot) {
	ctx, value := g.t.Context(), g.word("their")
	field, patchType := pick(g.dice, s.shape.theirs...), pick(g.dice, types.ApplyPatchType, types.StrategicMergePatchType, types.MergePatchType)
	if patchType == types.MergePatchType && field.inList || patchType == types.StrategicMergePatchType && !g.other.Scheme().Recognizes(s.shape.kind) {
		patchType = types.ApplyPatchType
	}
	scale, replicas := g.IntN(2) == 0, 2+g.IntN(9)
	live := g.live(s)
	switch {
	case live == nil:
		return
	case scale && s.shape.kind.Kind == "Deployment":
		g.t.Logf("scale %s to %d", s, replicas)
		field, value = nil, fmt.Sprintf(`"replicas":%d,`, replicas)
		if !g.accepted(g.other.SubResource("scale").Patch(ctx, live.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))) {
			return
		}
	default:
		g.t.Logf("%s of %s: "+field.patch, patchType, s, value)
		// With the UID, an apply can't create.
		address := s.example.DeepCopy()
		address.SetUID(live.GetUID())
		patch, err := jsonpatch.MergePatch([]byte(g.toJSON(address)), fmt.Appendf(nil, field.patch, value))
		g.must(err)
		opts := []client.PatchOption{client.FieldOwner(fmt.Sprint("neighbour-", slices.Index(s.shape.theirs, field)))}
		if patchType == types.ApplyPatchType {
			opts = append(opts, client.ForceOwnership)
		}
		if !g.accepted(g.other.Patch(ctx, address, client.RawPatch(patchType, patch), opts...)) {
			return
		}
	}
	if s.uid != "" { // Otherwise the operator may yet prune this one.
		if s.theirs == nil {
			s.theirs = map[*foreignField]string{}
		}
		s.theirs[field] = value
	}
}

// spot is a value in a stored child that a wish has set.
type spot struct {
	pointer string
	value   any
	set     func(any) // removes it for nil
	// whole is the atomic list or map that it is or is in, if any.
	whole any
}

// itemKeys tell the items of the wishes' lists apart. To change one would make a new item.
var itemKeys = []string{"name", "port", "containerPort", "protocol", "id", "zone"}

func spotsIn(want any, at spot) (found []spot) {
	switch live := at.value.(type) {
	case object:
		fields, _ := want.(object)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if live[name] == nil || slices.Contains(itemKeys, name) {
				continue
			}
			below := spot{at.pointer + "/" + name, live[name], func(v any) {
				if live[name] = v; v == nil {
					delete(live, name)
				}
			}, at.whole}
			if at.whole == nil && slices.Contains([]string{"args", "selector", "nodeSelector", "fieldRef"}, name) {
				below.whole = live[name]
			}
			found = append(append(found, below), spotsIn(fields[name], below)...)
		}
	case list:
		items, _ := want.(list)
		for _, item := range items {
			wanted, _ := item.(object)
			i := slices.IndexFunc(live, func(other any) bool {
				fields, _ := other.(object)
				return wanted != nil && fields != nil && !slices.ContainsFunc(itemKeys, func(key string) bool { return wanted[key] != nil && wanted[key] != fields[key] })
			})
			if i >= 0 {
				found = append(found, spotsIn(item, spot{pointer: fmt.Sprint(at.pointer, "/", i), value: live[i], whole: at.whole})...)
			}
		}
	}
	return found
}

// spoil returns another value for a spot, or nil to remove it.
func (g *game) spoil(at spot) any {
	how := g.IntN(3)
	switch v := at.value.(type) {
	case string:
		if how > 0 && strings.Contains(at.pointer, "/requests/") {
			return "7"
		} else if how > 0 {
			return "ZHJpZnQw" // which suits a label, a Secret and most else
		}
	case int64:
		return v + 1
	case bool:
		return !v
	case object:
		if how > 0 && at.whole != nil && v["matchLabels"] == nil && v["fieldPath"] == nil {
			v = maps.Clone(v)
			v["drift"] = "x"
			return v
		}
	case list:
		if v = slices.Clone(v); how == 1 {
			slices.Reverse(v)
			return v
		} else if how == 2 && len(v) > 0 {
			return v[1:]
		}
	}
	return nil
}

// drift changes or removes something that the wish sets, with any sort of write.
func (g *game) drift(s *slot) {
	// Its own dice keep the later steps the same, whatever it finds.
	saved := g.Rand
	g.Rand = rand.New(rand.NewPCG(g.Uint64(), 0))
	defer func() { g.Rand = saved }()

	live := g.live(s)
	if live == nil || s.wish == nil {
		return
	}
	edited, want := live.DeepCopy(), s.wish.DeepCopy().Object
	if want["stringData"] != nil {
		want["data"] = want["stringData"]
	}
	strategy, _, _ := unstructured.NestedString(live.Object, "spec", "updateStrategy", "type")
	spots := slices.DeleteFunc(spotsIn(want, spot{value: edited.Object}), func(at spot) bool {
		if strategy == "RollingUpdate" && strings.HasPrefix(at.pointer, "/spec/updateStrategy") {
			return true // That would change nothing of ours, and give someone a rollingUpdate, which rules out OnDelete.
		}
		// A child that loses its reference is released. The others are immutable, or would make a volume one of another sort.
		return slices.Contains([]string{"/apiVersion", "/kind", "/metadata", "/metadata/namespace"}, at.pointer) ||
			strings.Contains(at.pointer, "/volumeClaimTemplates") || strings.Contains(at.pointer, "/volumes/") || strings.Contains(at.pointer, "/valueFrom/")
	})
	if len(spots) == 0 {
		return
	}
	at := pick(g.dice, spots...)
	value := g.spoil(at)
	if at.pointer == "/metadata/labels" || at.pointer == "/metadata/annotations" {
		// A child that is never named again can't be found without them, so the operator's own are spared.
		kept := maps.Clone(at.value.(object))
		maps.DeleteFunc(kept, func(key string, _ any) bool { return !strings.HasPrefix(key, "vane.dev/") })
		value = kept
	}
	g.shared.Insert(g.valuesIn(at.whole)...)
	at.set(value)
	if g.accepted(g.write(live, edited, at.pointer, value)) {
		after := g.toJSON(plain(edited))
		maps.DeleteFunc(s.theirs, func(_ *foreignField, value string) bool { return !strings.Contains(after, value) })
	}
}

// write turns live into edited, which differs at pointer, and leaves the result in edited.
func (g *game) write(live, edited *unstructured.Unstructured, pointer string, value any) error {
	ctx, how := g.t.Context(), pick(g.dice, "update", "merge patch", "JSON patch", "strategic patch", "apply")
	g.t.Logf("%s of %s %s: %s = %s", how, live.GetKind(), client.ObjectKeyFromObject(live), pointer, g.toJSON(value))
	typed, err := g.other.Scheme().New(live.GroupVersionKind())
	switch {
	case how == "merge patch":
		return g.other.Patch(ctx, edited, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}))
	case how == "JSON patch":
		change := object{"op": "replace", "path": pointer, "value": value}
		if value == nil {
			change = object{"op": "remove", "path": pointer}
		}
		lock := object{"op": "test", "path": "/metadata/resourceVersion", "value": live.GetResourceVersion()}
		return g.other.Patch(ctx, edited, client.RawPatch(types.JSONPatchType, []byte(g.toJSON(list{lock, change}))))
	case how == "strategic patch" && err == nil:
		unlocked := live.DeepCopy()
		unlocked.SetResourceVersion("")
		patch, err := strategicpatch.CreateTwoWayMergePatch([]byte(g.toJSON(unlocked)), []byte(g.toJSON(edited)), typed)
		g.must(err)
		return g.other.Patch(ctx, edited, client.RawPatch(types.StrategicMergePatchType, patch))
	case how == "apply" && value != nil:
		part := &unstructured.Unstructured{Object: only(edited.Object, strings.Split(pointer, "/")[1:]).(object)}
		part.SetGroupVersionKind(live.GroupVersionKind())
		part.SetNamespace(live.GetNamespace())
		part.SetName(live.GetName())
		part.SetUID(live.GetUID())
		part.SetResourceVersion(live.GetResourceVersion())
		g.shared.Insert(g.valuesIn(plain(part))...)
		err := g.other.Apply(ctx, client.ApplyConfigurationFromUnstructured(part), client.FieldOwner(g.word("applier")), client.ForceOwnership)
		edited.Object = part.Object
		return err
	}
	return g.other.Update(ctx, edited)
}

// only returns what is at path in v, with the keys of the items on the way.
func only(v any, path []string) any {
	if len(path) == 0 {
		return v
	}
	if items, ok := v.(list); ok {
		i, _ := strconv.Atoi(path[0])
		return list{only(items[i], path[1:])}
	}
	fields := object{path[0]: only(v.(object)[path[0]], path[1:])}
	for _, key := range itemKeys {
		if value := v.(object)[key]; value != nil {
			fields[key] = value
		}
	}
	return fields
}
