package children_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
)

// Clusters have these. With other labels or another record, an upgraded operator would lose its
// children, and with another digest it would write each of them.
func TestTheStoredFormatOfVersion1(t *testing.T) {
	t.Parallel()
	const uid = "c33ac4ff-6c89-4ea2-8098-011a59645bf2"
	w := &world{t: t, namespace: "shop"}
	owner := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: uid}}
	c := client.WithFieldOwner(fake.NewClientBuilder().WithScheme(testapi.Scheme()).Build(), "operator")
	far := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "far", Name: "login"}, StringData: map[string]string{"b": "1", "a": "2"}}
	sts, web, once := w.statefulSet(), w.awkwardChildren()[7], w.configMap("once")
	set := children.For(c, owner, sts, web, far, once)
	w.must(set.Apply(t.Context(), sts, web, far))
	w.must(set.CreateOnce(t.Context(), once))

	const whose = `"owner":"` + uid + `","controller":"widget","manager":"operator"`
	for obj, record := range map[client.Object]string{
		sts:  `{"version":1,"child":"StatefulSet.apps shop/db",` + whose + `,"digest":"639f23abf1b1dec64762ceadd2159b99"}`,
		web:  `{"version":1,"child":"Deployment.apps shop/web",` + whose + `,"digest":"0ddac885a954b8d79506abe8b8e7700e"}`,
		far:  `{"version":1,"child":"Secret far/login",` + whose + `,"digest":"09baca791337a66196563bfba80182cf"}`,
		once: `{"version":1,"child":"ConfigMap shop/once",` + whose + `}`,
	} {
		delete(obj.GetLabels(), "app")
		want := []map[string]string{{"vane.dev/owner": uid, "vane.dev/controller": "widget"}, {"vane.dev/child": record}}
		if obj == far {
			want[0]["vane.dev/elsewhere"] = "true"
		}
		if diff := cmp.Diff(want, []map[string]string{obj.GetLabels(), obj.GetAnnotations()}); diff != "" {
			t.Error(diff)
		}
	}

	once = w.configMap("unnamed")
	w.must(children.For(fake.NewClientBuilder().WithScheme(testapi.Scheme()).Build(), owner, once).CreateOnce(t.Context(), once))
	if got := once.Annotations["vane.dev/child"]; !strings.HasSuffix(got, `"manager":"widget","program":"github.com/vane/vane"}`) {
		t.Errorf("without a FieldOwner, got the record %s", got)
	}

	// A label has the first half of the SHA-256 of what it can't hold.
	owner.UID, once = "no label", w.configMap("hashed")
	w.must(children.For(c, owner, once).CreateOnce(t.Context(), once))
	if got := once.Labels["vane.dev/owner"]; got != "dc5047be19555257e8f0c3f953046900" {
		t.Errorf("got the label %q", got)
	}
}
