package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/hooks"
)

func FuzzAResponseIsIdentifiedAsItDecodes(f *testing.F) {
	kind := corev1.SchemeGroupVersion.WithKind("ConfigMap")
	for _, protobuf := range []bool{false, true} {
		body, _, err := encode(resource{protobuf: protobuf}, kind, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "u", ResourceVersion: "1"}})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(body)
		f.Add(body[:len(body)/2])
	}
	read := func(body []byte) (hooks.Write, *corev1.ConfigMap, error) {
		w, cm := hooks.Write{Verb: hooks.Create, Kind: kind}, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "before"}}
		opened, _ := w.Finish(hooks.Response{Code: http.StatusCreated, Body: body})
		return w, cm, decodeInto(opened.Object, kind, cm)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, sent, err := read(body)
		if err != nil {
			if sent.UID != "before" {
				t.Errorf("a failed decode changed its target: %v", err)
			}
			return
		}
		// The scan trusts a body to come from an encoder, and so to repeat no field.
		for _, protobuf := range []bool{false, true} {
			if body, _, err = encode(resource{protobuf: protobuf}, kind, sent); err != nil {
				continue
			}
			w, cm, err := read(body)
			if err == nil && w.Outcome != change.Removed && (w.UID != cm.UID || w.Version != cm.ResourceVersion) {
				t.Errorf("identified %q at %q, but decoded %q at %q", w.UID, w.Version, cm.UID, cm.ResourceVersion)
			}
		}
	})
}

func FuzzAPatchsConditionIsFound(f *testing.F) {
	f.Add("12")
	f.Add(`[{"op":"remove","path":"/metadata/resourceVersion"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		quoted, _ := json.Marshal(text)
		for patchType, format := range map[types.PatchType]string{
			types.StrategicMergePatchType: `{"metadata":{"$setElementOrder/finalizers":[],"resourceVersion":%s}}`,
			types.JSONPatchType:           `[{"op":"add","path":"/a","value":1},{"op":"replace","path":"/metadata/resourceVersion","value":%s}]`,
		} {
			patchCondition(patchType, []byte(text))
			if got := patchCondition(patchType, fmt.Appendf(nil, format, quoted)); got != text && utf8.ValidString(text) {
				t.Errorf("%s: got %q, want %q", patchType, got, text)
			}
		}
	})
}
