package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestWritesAreReportedToTheReconcile(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	run := &hooks.Run{}
	ctx := hooks.WithRun(t.Context(), run)
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, GenerateName: "cm-"}}
	var want []hooks.Write
	expect := func(w hooks.Write) {
		w.Kind, w.Key, w.UID = configMapKind, client.ObjectKeyFromObject(cm), cm.UID
		want = append(want, w)
	}

	must(t, c.Create(ctx, cm))
	expect(hooks.Write{Verb: hooks.Create, Outcome: change.Created, Version: cm.ResourceVersion})

	sent := cm.ResourceVersion
	cm.Data = map[string]string{"a": "1"}
	must(t, c.Update(ctx, cm))
	expect(hooks.Write{Verb: hooks.Update, Outcome: change.Updated, SentVersion: sent, Version: cm.ResourceVersion})

	for _, p := range []struct {
		patchType types.PatchType
		format    string
	}{
		{types.MergePatchType, `{"metadata":{"resourceVersion":%q},"data":{"a":"2"}}`},
		{types.JSONPatchType, `[{"op":"test","path":"/metadata/resourceVersion","value":%q},{"op":"remove","path":"/data"}]`},
	} {
		sent = cm.ResourceVersion
		body := fmt.Appendf(nil, p.format, sent)
		must(t, c.Patch(ctx, cm, client.RawPatch(p.patchType, body)))
		expect(hooks.Write{Verb: hooks.Patch, Outcome: change.Updated, SentVersion: sent, Version: cm.ResourceVersion, PatchType: p.patchType, PatchBody: body})
	}

	applied := corev1ac.ConfigMap(cm.Name, ns)
	body := fmt.Appendf(nil, `{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":%q,"namespace":%q}}`, cm.Name, ns)
	must(t, c.Apply(ctx, applied, client.FieldOwner("test")))
	expect(hooks.Write{Verb: hooks.Patch, Outcome: change.Updated, Version: *applied.ResourceVersion, PatchType: types.ApplyPatchType, PatchBody: body})

	must(t, c.Delete(ctx, cm, client.DryRunAll))
	must(t, c.Delete(ctx, cm, &client.DeleteOptions{Raw: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}))
	must(t, c.Delete(ctx, cm))
	expect(hooks.Write{Verb: hooks.Delete, Outcome: change.Removed})

	must(t, c.DeleteAllOf(ctx, cm, client.InNamespace(ns)))
	want = append(want, hooks.Write{Verb: hooks.DeleteCollection, Outcome: change.NotStored, Kind: configMapKind, Key: client.ObjectKey{Namespace: ns}})

	w := createWidget(t, c, ns, "w")
	sent, w.Status.Phase = w.ResourceVersion, "Ready"
	must(t, c.Status().Update(ctx, w))
	want = append(want, hooks.Write{
		Verb: hooks.Update, Outcome: change.Updated, Kind: testapi.WidgetKind, Key: client.ObjectKeyFromObject(w), Subresource: "status",
		SentVersion: sent, UID: w.UID, Version: w.ResourceVersion,
	})
	equal(t, "writes", run.End(), want)
}

func TestRefusedAndLostWritesAreReportedWithTheirErrors(t *testing.T) {
	t.Parallel()
	lost := errors.New("the response was lost")
	c := connect(t, observed(t, func(req *http.Request, _ *http.Response) error {
		if req.Method == http.MethodPost {
			return lost
		}
		return nil
	}), client.Options{})
	run := &hooks.Run{}
	ctx, ns := hooks.WithRun(t.Context(), run), testenv.Namespace(t)

	fails(t, c.Update(ctx, &corev1.ConfigMap{ObjectMeta: named(ns, "a")}), apierrors.IsNotFound)
	mentions(t, c.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(ns, "a")}), lost.Error())
	mentions(t, c.Update(ctx, &corev1.ConfigMap{ObjectMeta: named(ns, "")}), "name")

	writes := run.End()
	if len(writes) != 2 || !apierrors.IsNotFound(writes[0].Err) || !errors.Is(writes[1].Err, lost) ||
		writes[0].Outcome != change.NotStored || writes[1].Outcome != change.Unknown {
		t.Errorf("got %+v, want the refusal and the loss, and not the request that was never sent", writes)
	}
}

// observingCache notes what it is told of writes.
type observingCache struct {
	markingCache
	hooks.Cache
	identity *hooks.Identity
	told     []string
}

func (o *observingCache) Identity() *hooks.Identity { return o.identity }
func (*observingCache) Clusters() []*hooks.Cluster  { return nil }

func (o *observingCache) BeginWrite(w hooks.Write) func([]change.WriteResult) {
	o.told = append(o.told, "begin "+w.Key.Name)
	return func(results []change.WriteResult) { o.told = append(o.told, "stored at "+results[0].Version) }
}

func TestTheCacheIsToldOfWritesUnlessThatIsTurnedOff(t *testing.T) {
	t.Parallel()
	config, ns := testenv.Config(t), testenv.Namespace(t)
	cache := &observingCache{identity: hooks.Identify(config, nil)}
	on := connect(t, config, client.Options{Cache: &client.CacheOptions{Reader: cache}, FieldOwner: "test"})
	off := connect(t, config, client.Options{Cache: &client.CacheOptions{Reader: cache, EnableReadYourWritesConsistency: new(false)}})

	createWidget(t, off, ns, "off")
	createWidget(t, client.NewDryRunClient(on), ns, "dry")
	must(t, on.Create(t.Context(), &testapi.Widget{ObjectMeta: named(ns, "exempt")}, client.DisableReadYourWritesConsistency))
	w := createWidget(t, on, ns, "on")
	equal(t, "what the cache was told", cache.told, []string{"begin on", "stored at " + w.ResourceVersion})

}
