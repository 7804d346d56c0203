package client

import (
	"encoding/json"
	"fmt"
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
	f.Fuzz(func(t *testing.T, body []byte) {
		w := hooks.Write{Verb: hooks.Update, Kind: kind}
		opened, _ := w.Finish(hooks.Response{Body: body})
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: "before"}}
		switch err := decode(opened.Object, kind, cm); {
		case err != nil && cm.UID != "before":
			t.Errorf("a failed decode changed its target: %v", err)
		case err == nil && w.Outcome == change.Updated && (w.UID != cm.UID || w.Version != cm.ResourceVersion):
			t.Errorf("identified %q at %q, but decoded %q at %q", w.UID, w.Version, cm.UID, cm.ResourceVersion)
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
