package children_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
)

func (w *world) awkwardChildren() []client.Object {
	return []client.Object{
		w.statefulSet(), w.service(), w.configMap("empty"), w.configMap("blank", "a", ""),
		&corev1.Secret{ObjectMeta: w.meta("login"), StringData: map[string]string{"user": "ada", "none": ""}, Data: map[string][]byte{"key": {0}, "nil": nil}},
		&testapi.Widget{ObjectMeta: w.meta("part"), Spec: testapi.WidgetSpec{Tags: []string{""}, Settings: map[string]string{"a": ""}}},
		&rbacv1.RoleBinding{ObjectMeta: w.meta("db"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "db"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "ada"}}},
		w.fromYAML(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null, annotations: {}, finalizers: []}
spec:
	paused: false
	strategy: {}
	selector: {matchLabels: {app: web}, matchExpressions: []}
	template:
		metadata: {labels: {app: web}, annotations: null}
		spec:
			nodeSelector: {}
			volumes: []
			serviceAccountName: ""
			containers:
			- {name: web, image: web, args: [], env: [], workingDir: "", resources: {limits: {cpu: 0.5, memory: 1024Mi}}}
status: {}`),
	}
}

func TestChildrenRest(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]cache.Options{
		"by default":             {},
		"without managed fields": {DefaultTransform: cache.TransformStripManagedFields()},
		"outside the selector":   {DefaultLabelSelector: labels.Set{"cached": "yes"}.AsSelector()},
		"with declared kinds":    {ReaderFailOnMissingInformer: true},
		"with a transform that drops annotations": {DefaultTransform: func(obj any) (any, error) {
			obj.(client.Object).SetAnnotations(nil)
			return obj, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(o *manager.Options) { o.Cache = options })
			objs := w.awkwardChildren()
			w.must(w.apply(objs...))
			if made := w.requests(); len(made) != len(objs) {
				t.Errorf("%d children took the requests %v", len(objs), made)
			}
			w.rests(objs...)
		})
	}
}

func TestApplyFillsItsArgumentsAndNothingThatTheyShare(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, when := range []string{"a write", "rest"} {
		service, sts := w.service(), w.statefulSet()
		service.Namespace = ""
		shared := sts.Labels
		w.must(w.set().Apply(t.Context(), service, sts))
		if service.Spec.ClusterIP == "" || service.Namespace != w.namespace || !metav1.IsControlledBy(sts, w.owner) {
			t.Errorf("after %s, got %+v and the owners %v", when, service, sts.OwnerReferences)
		}
		if len(shared) != 1 || len(sts.Spec.Selector.MatchLabels) != 1 {
			t.Errorf("after %s, the program's map is %v, and the selector %v", when, shared, sts.Spec.Selector)
		}
	}
}

func TestOnlyWhatIsSetIsSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sts := w.statefulSet()
	sts.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
	sts.Spec.Template.Spec.AutomountServiceAccountToken = new(false)
	service := w.service()
	w.must(w.set().Apply(t.Context(), sts, service))
	owned := sts.ManagedFields[0].FieldsV1.GetRawString() + service.ManagedFields[0].FieldsV1.GetRawString()
	for field, want := range map[string]bool{
		"resources": false, "updateStrategy": false, "status": false, "replicas": false, "targetPort": false, "creationTimestamp": false,
		"emptyDir": true, "automountServiceAccountToken": true,
	} {
		if strings.Contains(owned, `"f:`+field+`"`) != want {
			t.Errorf("owning %s should be %t, in %s", field, want, owned)
		}
	}
}

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	const container = "/spec/template/spec/containers/0"
	for name, c := range map[string]struct {
		child int // of awkwardChildren
		patch string
	}{
		"a value":                    {0, `{"op":"replace","path":"` + container + `/image","value":"db:2"}`},
		"a removed item":             {0, `{"op":"remove","path":"` + container + `/env/0"}`},
		"a removed port":             {1, `{"op":"remove","path":"/spec/ports/0"}`},
		"the order of items":         {0, `{"op":"move","from":"` + container + `/env/0","path":"` + container + `/env/1"}`},
		"an item of an atomic list":  {0, `{"op":"add","path":"` + container + `/args/-","value":"--debug"}`},
		"a key of an atomic map":     {1, `{"op":"add","path":"/spec/selector/tier","value":"x"}`},
		"the only key of a map":      {3, `{"op":"remove","path":"/data/a"}`},
		"an empty string":            {3, `{"op":"replace","path":"/data/a","value":"x"}`},
		"an empty atomic list":       {7, `{"op":"add","path":"` + container + `/args","value":["x"]}`},
		"an explicit false":          {7, `{"op":"add","path":"/spec/paused","value":true}`},
		"a value from stringData":    {4, `{"op":"replace","path":"/data/user","value":"Ym9i"}`},
		"a custom resource's map":    {5, `{"op":"replace","path":"/spec/settings/a","value":"x"}`},
		"our labels":                 {3, `{"op":"remove","path":"/metadata/labels"}`},
		"our annotation":             {3, `{"op":"remove","path":"/metadata/annotations"}`},
		"a value, and managedFields": {3, `{"op":"replace","path":"/data/a","value":"x"},{"op":"replace","path":"/metadata/managedFields","value":[{}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			child := w.awkwardChildren()[c.child]
			content := func() client.Object {
				live := stored(w, child)
				live.SetResourceVersion("")
				live.SetGeneration(0)
				live.SetManagedFields(nil)
				return live
			}
			w.must(w.apply(child))
			want := content()
			w.edit(child, types.JSONPatchType, "["+c.patch+"]")
			w.must(w.apply(child))
			if diff := cmp.Diff(want, content()); diff != "" {
				t.Error(diff)
			}
			w.rests(child)
		})
	}
}

func TestOthersFieldsStayAndCostNoRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sts, web := w.statefulSet(), w.awkwardChildren()[7]
	w.must(w.apply(sts, web))
	w.must(w.other.SubResource("scale").Update(t.Context(), stored(w, sts), client.WithSubResourceBody(&autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 7}})))
	w.edit(web, types.StrategicMergePatchType, `{"spec":{"template":{"spec":{"containers":[{"name":"web","env":[{"name":"A"}]}]}}}}`)
	w.edit(sts, types.StrategicMergePatchType, `{"metadata":{"labels":{"team":"a"}},"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"proxy"}]}}}}`)
	w.rests(sts, web)

	sts.Spec.Template.Spec.Containers[0].Env = nil
	w.must(w.apply(sts))
	live := stored(w, sts)
	containers := live.Spec.Template.Spec.Containers
	if *live.Spec.Replicas != 7 || live.Labels["team"] != "a" || len(containers) != 2 || len(containers[0].Env)+len(containers[1].Env) > 0 {
		t.Errorf("got %+v", live)
	}
	w.rests(sts)
}

func TestAFieldIsRemovedAlsoAfterManagedFieldsWereCleared(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	both := w.configMap("c", "a", "1", "b", "2")
	w.must(w.apply(both))
	w.edit(both, types.MergePatchType, `{"metadata":{"managedFields":[{}]},"data":{"theirs":"3"}}`)
	w.must(w.apply(both))
	w.rests(both)
	w.must(w.apply(w.configMap("c", "a", "1")))
	if got := stored(w, both).Data; !maps.Equal(got, map[string]string{"a": "1", "theirs": "3"}) {
		t.Errorf("got %v", got)
	}
}

func TestASecretsValuesLeaveNoTraceInItsMetadata(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	login := func(values map[string]string) *corev1.Secret {
		secret := &corev1.Secret{ObjectMeta: w.meta("login"), StringData: values}
		w.must(w.set().Apply(t.Context(), secret))
		return secret
	}
	first, second := login(map[string]string{"password": "1", "user": "a"}), login(map[string]string{"password": "2", "user": "a"})
	if string(second.Data["password"]) != "2" || !maps.Equal(first.Annotations, second.Annotations) || !maps.Equal(first.Labels, second.Labels) {
		t.Errorf("got %+v, and then %+v", first, second)
	}
	if got := slices.Collect(maps.Keys(login(map[string]string{"user": "a"}).Data)); !slices.Equal(got, []string{"user"}) {
		t.Errorf("got the keys %v", got)
	}
}

func TestCreateOnceNeverRewrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	secret := &corev1.Secret{ObjectMeta: w.meta("password")}
	offer := func(password, want string) {
		t.Helper()
		s := &corev1.Secret{ObjectMeta: w.meta("password"), StringData: map[string]string{"p": password}}
		w.must(w.set().CreateOnce(t.Context(), s))
		if got, live := string(s.Data["p"]), stored(w, s); got != want || string(live.Data["p"]) != want || live.Labels["vane.dev/owner"] == "" {
			t.Errorf("got %q, and the server has %+v; want %q", got, live, want)
		}
	}
	offer("first", "first")
	w.restart()
	if offer("second", "first"); len(w.requests()) > 0 {
		t.Errorf("at rest, it has sent %v", w.requests())
	}
	w.edit(secret, types.MergePatchType, `{"stringData":{"p":"rotated"},"metadata":{"labels":null}}`)
	offer("third", "rotated")
	w.must(w.other.Delete(t.Context(), secret))
	w.restart()
	offer("fourth", "fourth")
}

func TestAChangeOfAnImmutableFieldNamesIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sts := w.statefulSet()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: w.meta("data"), Spec: *sts.Spec.VolumeClaimTemplates[0].Spec.DeepCopy()}
	w.must(w.apply(sts, claim))

	sts.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("2Gi")
	err := w.apply(sts)
	wantError(t, err, "StatefulSet.apps "+w.namespace+"/db", "change of spec.volumeClaimTemplates[0].spec.resources.requests.storage;")
	if !apierrors.IsInvalid(err) {
		t.Errorf("%v is not Invalid", err)
	}
	claim.Spec.AccessModes[0] = corev1.ReadWriteMany
	wantError(t, w.apply(claim), "change of spec.accessModes[0];")
}

func TestMistakesAreErrors(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, ctx := w.mgr.GetClient(), t.Context()
	filled := w.configMap("c")
	w.must(w.set().Apply(ctx, filled))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "1"}}
	for want, err := range map[string]error{
		"Deployment of apps/v1 is not declared": w.set().Apply(ctx, &appsv1.Deployment{ObjectMeta: w.meta("d")}),
		"has no name, which":                    w.set().Apply(ctx, &corev1.ConfigMap{}),
		"build it anew":                         w.set().Apply(ctx, filled),
		"not nil":                               w.set().CreateOnce(ctx, (*corev1.Secret)(nil)),
		"its metadata":                          w.set().Apply(ctx, w.fromYAML(`{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {a: 1}}}`)),
		"must be base64":                        w.set().Apply(ctx, w.fromYAML(`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: "!"}}`)),
		"needs a namespace":                     children.For(c, node, filled).Apply(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c"}}),
		"needs the kinds":                       children.For(c, w.owner).Prune(ctx),
		"the owner is nil":                      children.For(c, nil, filled).Prune(ctx),
		"the client is nil":                     children.For(nil, w.owner, filled).Apply(ctx),
	} {
		wantError(t, err, want)
	}
}

func TestAChildThatIsNamedTwiceMustNotDiffer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx := t.Context()
	login := func(password string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: w.meta("login"), StringData: map[string]string{"p": password}}
	}
	for _, again := range []func(*children.Set, context.Context, ...client.Object) error{(*children.Set).Apply, (*children.Set).CreateOnce} {
		set := w.set()
		w.must(set.Apply(ctx, login("1"), login("1")))
		wantError(t, again(set, ctx, login("2")), "/login", "has named it before")
	}
	if got := string(stored(w, login("")).Data["p"]); got != "1" {
		t.Errorf("got %q", got)
	}

	set := w.set()
	w.must(set.CreateOnce(ctx, login("3"), login("4")))
	wantError(t, set.Apply(ctx, w.configMap("c", "not a key", "")), "not a key")
	w.must(set.Apply(ctx, w.configMap("c", "fallback", "")))
}

func TestErrorsQuoteNoValueOfASecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: s}, `
	w.must(w.apply(w.fromYAML(secret + `immutable: true, stringData: {p: hunter1}}`)))
	for _, fields := range []string{
		`immutable: true, stringData: {p: hunter2}`, `stringData: {p: [hunter2]}`, `stringData: hunter2`, `data: {p: hunter2}`, `stringdata: {p: hunter2}`,
		`stringData: {"not a key": hunter2}`, `type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter2}`, `immutable: 5, stringData: {p: hunter2}`,
	} {
		err := w.apply(w.fromYAML(secret + fields + `}`))
		if err == nil || strings.Contains(err.Error(), "hunter") || strings.Contains(err.Error(), "aHVudGVy") {
			t.Errorf("with %s, got %v", fields, err)
		}
	}
}
