package faulttest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/manager"
)

const (
	cachesWidgets = `{apiGroups: [test.vane.dev], resources: [widgets], verbs: [list, watch]}`
	setsPhase     = `{apiGroups: [test.vane.dev], resources: [widgets/status], verbs: [update]}`
	makesChildren = `{apiGroups: [""], resources: [configmaps], verbs: [list, watch, create]}`
	makesEvents   = `{apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}`
)

// role returns the manifest of a Role or ClusterRole. metadata is as "name: a, namespace: b".
func role(kind, metadata string, rules ...string) string {
	return fmt.Sprintf("---\napiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata: {%s}\nrules: [%s]\n", kind, metadata, strings.Join(rules, ", "))
}

func clusterRole(rules ...string) string { return role("ClusterRole", "name: operator", rules...) }

func binding(kind, metadata, roleRef, subject string) string {
	return fmt.Sprintf("---\napiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata: {%s}\nroleRef: {%s}\nsubjects: [{%s}]\n", kind, metadata, roleRef, subject)
}

func manifests(t *testing.T, documents ...string) []string {
	path := filepath.Join(t.TempDir(), "role.yaml")
	testenv.Must(t, os.WriteFile(path, []byte(strings.Join(documents, "")), 0o600))
	return []string{path}
}

func roleScenario(t *testing.T, setup func(manager.Manager) error, documents ...string) Scenario {
	s := scenario(t, setup, createWidget)
	s.RBACPaths = manifests(t, documents...)
	return s
}

func TestARoleThatIsEnoughPassesAndIsRemoved(t *testing.T) {
	admin, err := client.New(testenv.Config(t), client.Options{})
	testenv.Must(t, err)
	installed := func() (n int) {
		var roles rbacv1.ClusterRoleList
		var bindings rbacv1.ClusterRoleBindingList
		testenv.Must(t, errors.Join(admin.List(t.Context(), &roles), admin.List(t.Context(), &bindings)))
		return len(roles.Items) + len(bindings.Items)
	}
	before := installed()
	t.Run("all runs", func(t *testing.T) {
		s := roleScenario(t, operator(simply(rests)), clusterRole(cachesWidgets, setsPhase, makesChildren), role("Role", "name: a, namespace: absent", makesEvents))
		s.Steps[0].Check = func(ctx context.Context, c Cluster) error { return c.List(ctx, &corev1.SecretList{}) }
		all := mustExplore(t, s)
		all.expectNoFailure(t)
		all.expect(t, "step1_crash_after_create_ConfigMap", passed)
		if installed() == before {
			t.Error("no role was installed")
		}
	})
	if after := installed(); after != before {
		t.Errorf("there are %d roles and bindings after the test, want %d", after, before)
	}
}

func TestAMissingRightIsNamedWithItsRule(t *testing.T) {
	t.Parallel()
	does := func(do func(context.Context, widgetOperator, *testapi.Widget) error) func(manager.Manager) error {
		return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			_ = do(ctx, o, w) // A dropped error hides no denial.
			return nil
		}))
	}
	for name, c := range map[string]struct {
		setup  func(manager.Manager) error
		roles  string
		report []string
	}{
		"a watch": {does(rests), clusterRole(setsPhase), []string{
			"After the operator's start", "cache the kind Widget", "to a ClusterRole", `{apiGroups: ["test.vane.dev"], resources: ["widgets"], verbs: ["list", "watch"]}`,
		}},
		"a cached read": {does(rests), clusterRole(cachesWidgets, setsPhase, `{apiGroups: [""], resources: [configmaps], verbs: [get, list, create]}`), []string{
			"doesn't let it list and watch configmaps", `// +kubebuilder:rbac:groups="",resources=configmaps,verbs=list;watch`,
		}},
		"a live read": {does(func(ctx context.Context, o widgetOperator, _ *testapi.Widget) error {
			return o.live.Get(ctx, client.ObjectKey{Namespace: "vault", Name: "key"}, &corev1.Secret{})
		}), clusterRole(cachesWidgets), []string{`get Secret "vault/key"`, `a Role in the namespace "vault"`, `namespace=vault,resources=secrets,verbs=get`}},
		"a status": {does(rests), clusterRole(cachesWidgets, makesChildren), []string{
			`update the status of Widget "w"`, `resources: ["widgets/status"], verbs: ["update"]`, `"403 update widgets.test.vane.dev/status"`,
		}},
		"an apply that creates": {does(appliesChild), clusterRole(cachesWidgets, `{apiGroups: [""], resources: [configmaps], verbs: [patch]}`), []string{
			`apply ConfigMap "w"`, `verbs: ["create"]`,
		}},
		"an Event beyond the Role's namespace": {recordsEvents, clusterRole(cachesWidgets) + role("Role", "name: election", makesEvents), []string{
			`{apiGroups: ["events.k8s.io"], resources: ["events"], verbs: ["create", "patch"]}`, `only in their namespaces, ["default"]`,
		}},
		"a role that is not bound": {does(rests), clusterRole(cachesWidgets) + role("ClusterRole", "name: editor", makesChildren) +
			binding("ClusterRoleBinding", "name: b", "kind: ClusterRole, name: operator", "kind: ServiceAccount, name: a"), []string{
			`resources: ["configmaps"]`, `No binding in RBACPaths gives it ClusterRole "editor"`,
		}},
		"a right that it grants": {does(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			return o.Create(ctx, &rbacv1.Role{ObjectMeta: childOf(w, "").ObjectMeta, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}},
			}})
		}), clusterRole(cachesWidgets, `{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [create]}`), []string{
			`create Role "w"`, `Resources:["secrets"], Verbs:["get"]`,
		}},
		"a path": {func(mgr manager.Manager) error {
			return discovery.NewDiscoveryClientForConfigOrDie(mgr.GetConfig()).RESTClient().Get().AbsPath("/metrics").Do(t.Context()).Error()
		}, clusterRole(cachesWidgets), []string{`{nonResourceURLs: ["/metrics"], verbs: ["get"]}`}},
		"acting as another": {func(mgr manager.Manager) error {
			config := rest.CopyConfig(mgr.GetConfig())
			config.Impersonate.UserName = "system:serviceaccount:shop:deployer"
			_, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion()
			return err
		}, clusterRole(cachesWidgets), []string{`resources: ["serviceaccounts"], verbs: ["impersonate"]`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := explore(t, roleScenario(t, c.setup, c.roles), "none")
			if err == nil {
				t.Fatal("the role was enough")
			}
			mustContain(t, err.Error(), append(c.report, "its role doesn't let it")...)
			t.Log(err)
		})
	}
}

func TestARightThatOnlyFaultsNeedIsReportedOnce(t *testing.T) {
	t.Parallel()
	rollsBack := simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		err := rests(ctx, o, w)
		if err != nil {
			_ = o.Delete(ctx, childOf(w, ""))
		}
		return err
	})
	counts := map[outcome]int{}
	for _, v := range mustExplore(t, roleScenario(t, operator(rollsBack), clusterRole(cachesWidgets, setsPhase, makesChildren)),
		"step1_500_on_create_ConfigMap", "step1_429_on_create_ConfigMap", "step1_500_on_update_Widget_status") {
		if counts[v.outcome]++; v.outcome == failed {
			mustContain(t, v.report, "The server refused", `resources: ["configmaps"], verbs: ["delete"]`)
		} else {
			mustContain(t, v.report, "it may not delete configmaps, as step1_")
		}
	}
	if diff := cmp.Diff(map[outcome]int{failed: 1, inconclusive: 2}, counts); diff != "" {
		t.Errorf("the outcomes (-want +got):\n%s", diff)
	}
}

func phaseIs(want string) Func {
	return func(ctx context.Context, c Cluster) error {
		w := widget()
		if err := c.Get(ctx, client.ObjectKeyFromObject(w), w); err != nil || w.Status.Phase == want {
			return err
		}
		return fmt.Errorf("the phase is %q, want %q", w.Status.Phase, want)
	}
}

const crashAfterPhase = "step1_crash_after_update_Widget_status"

func TestAnOperatorMayExpectADenial(t *testing.T) {
	t.Parallel()
	s := roleScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		live, cached := o.live.List(ctx, &corev1.NodeList{}), o.List(ctx, &corev1.SecretList{})
		return o.setPhase(ctx, w, fmt.Sprint(apierrors.IsForbidden(live), apierrors.IsForbidden(cached)))
	})), clusterRole(cachesWidgets, setsPhase))
	s.Steps[0].Check = phaseIs("true true")
	s.Ignore = []string{"403 list nodes"}
	expectRefusal(t, s, `add "403 list secrets" to the Scenario's Ignore`)
	s.Ignore = append(s.Ignore, "403 list secrets")
	mustExplore(t, s, crashAfterPhase).expect(t, crashAfterPhase, passed)
}

func TestADenialThatIsNotOfRBACIsTheOperatorsToHandle(t *testing.T) {
	t.Parallel()
	s := roleScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		pod := &corev1.Pod{ObjectMeta: childOf(w, "").ObjectMeta, Spec: corev1.PodSpec{PriorityClassName: "absent", Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
		return o.setPhase(ctx, w, fmt.Sprint(apierrors.IsForbidden(o.Create(ctx, pod))))
	})), clusterRole(cachesWidgets, setsPhase, `{apiGroups: [""], resources: [pods], verbs: [create]}`))
	s.Steps[0].Check = phaseIs("true")
	mustExplore(t, s, crashAfterPhase).expect(t, crashAfterPhase, passed)
}

func TestVanesOwnFallbacksNeedNoFurtherRight(t *testing.T) {
	t.Parallel()
	t.Run("a first status, without update", func(t *testing.T) {
		s := roleScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			twin := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "twin"}, Spec: w.Spec}
			_, err := controllerutil.CreateOrUpdate(ctx, o, twin, func() error { twin.Status.Phase = "New"; return nil })
			return err
		})), clusterRole(cachesWidgets, `{apiGroups: [test.vane.dev], resources: [widgets, widgets/status], verbs: [create, patch]}`))
		const name = "step1_crash_after_patch_Widget_status"
		mustExplore(t, s, name).expect(t, name, passed)
	})
	t.Run("the status of an object that has gone, without patch", func(t *testing.T) {
		s := roleScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			_, err := controllerutil.CreateOrPatch(ctx, o, w, func() error { w.Status.Phase = "Gone"; return o.Delete(ctx, w.DeepCopy()) })
			return client.IgnoreNotFound(err)
		})), clusterRole(`{apiGroups: [test.vane.dev], resources: [widgets], verbs: [list, watch, delete]}`,
			`{apiGroups: [test.vane.dev], resources: [widgets/status], verbs: [patch]}`))
		const name = "step1_crash_after_delete_Widget"
		mustExplore(t, s, name).expect(t, name, passed)
	})
	t.Run("a patch that reads again, without get", func(t *testing.T) {
		s := roleScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			patch := client.MergeFromWithOptions(w.DeepCopy(), client.MergeFromWithOptimisticLock{})
			metav1.SetMetaDataLabel(&w.ObjectMeta, "seen", "true")
			return o.Patch(ctx, w, patch)
		})), clusterRole(cachesWidgets, `{apiGroups: [test.vane.dev], resources: [widgets], verbs: [patch]}`))
		const name = "step1_conflict_on_patch_Widget"
		mustExplore(t, s, name).expect(t, name, passed)
	})
}

// Settling lists each cached kind through the operator's connection.
func TestFaulttestsOwnReadsKeepAllRights(t *testing.T) {
	t.Parallel()
	s := roleScenario(t, operator(dropsErrors), clusterRole(setsPhase, `{apiGroups: [test.vane.dev], resources: [widgets], verbs: [watch]}`))
	mustExplore(t, s, crashAfterPhase).expect(t, crashAfterPhase, passed)
}

func TestAClusterWithoutRBACIsRefused(t *testing.T) {
	t.Parallel()
	s := roleScenario(t, operator(dropsErrors), clusterRole(cachesWidgets))
	s.Config = serverWith(t, "authorization-mode", "AlwaysAllow")
	expectRefusal(t, s, "allows everyone everything")
}

// serverWith starts a server that has a flag, and knows Widgets.
func serverWith(t *testing.T, flag, value string) *rest.Config {
	testenv.SkipIfShort(t)
	env := &envtest.Environment{UseExistingCluster: new(false), CRDs: []*apiextensionsv1.CustomResourceDefinition{testapi.CRD()}}
	env.ControlPlane.GetAPIServer().Configure().Set(flag, value)
	config, err := env.Start()
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, env.Stop()) })
	return config
}

func TestTheRunsNamespaceStandsInForTheWatchedOne(t *testing.T) {
	t.Parallel()
	s := roleScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Resource: "configmaps", Namespace: w.Namespace},
		}}
		if err := o.Create(ctx, review); err != nil || !review.Status.Allowed {
			return err
		}
		return rests(ctx, o, w)
	})), role("Role", "name: a, namespace: shop", cachesWidgets, setsPhase), role("Role", "name: b", makesChildren))
	s.Steps[0].Check = phaseIs("Ready")
	expectRefusal(t, s, "cache the kind Widget", "name that in Options.Cache.DefaultNamespaces")

	shop := map[string]cache.Config{"shop": {}}
	s.Options.Cache = cache.Options{DefaultNamespaces: shop, ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: shop}}}
	all := mustExplore(t, s)
	all.expectNoFailure(t)
	all.expect(t, crashAfterPhase, passed)

	s.RBACPaths = manifests(t, role("Role", "name: a, namespace: shop", cachesWidgets, makesChildren))
	expectRefusal(t, s, `a Role in the namespace "shop"`, "widgets/status")
}

// The real plugin shows that a cluster without it gets the same verdicts.
func TestOwnerReferencesNeedWhatTheAdmissionPluginAsksFor(t *testing.T) {
	t.Parallel()
	enforcing := serverWith(t, "enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	owns := func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		child := childOf(w, "")
		_, err := controllerutil.CreateOrUpdate(ctx, o, child, func() error {
			child.Data = map[string]string{"color": w.Spec.Color}
			return controllerutil.SetControllerReference(w, child, o.Scheme())
		})
		return errors.Join(err, o.setPhase(ctx, w, "Ready"))
	}
	createOrphan := Step{Do: func(ctx context.Context, c Cluster) error { return c.Create(ctx, childOf(widget(), "")) }}
	const (
		updates   = `{apiGroups: [""], resources: [configmaps], verbs: [update]}`
		deletes   = `{apiGroups: [""], resources: [configmaps], verbs: [delete]}`
		finalizes = `{apiGroups: [test.vane.dev], resources: [widgets/finalizers], verbs: [update]}`
	)
	for name, config := range map[string]*rest.Config{"with it": enforcing, "without it": testenv.Config(t)} {
		t.Run(name, func(t *testing.T) {
			with := func(first Step, rules ...string) Scenario {
				s := roleScenario(t, operator(simply(owns)), clusterRole(append(rules, cachesWidgets, setsPhase, makesChildren, updates)...))
				s.Config, s.Steps = config, []Step{first, createWidget, editWidget("paint it", `{"color":"blue"}`)}
				return s
			}
			const name = "step3_crash_after_update_ConfigMap"
			expectRefusal(t, with(createSecret), `create ConfigMap "w"`, "blockOwnerDeletion", `resources: ["widgets/finalizers"], verbs: ["update"]`)
			mustExplore(t, with(createSecret, finalizes), name).expect(t, name, passed)
			expectRefusal(t, with(createOrphan, finalizes), `update ConfigMap "w"`, `resources: ["configmaps"], verbs: ["delete"]`)
			mustExplore(t, with(createOrphan, finalizes, deletes), name).expect(t, name, passed)
		})
	}
}

// rivalAdopter gives an object a further owner just before each patch of the operator's.
type rivalAdopter struct {
	admin client.Client
	next  http.RoundTripper
}

func (a rivalAdopter) RoundTrip(req *http.Request) (*http.Response, error) {
	if call, _ := parseRequest(req); call.verb == patch && req.Header.Get(authenticationv1.ImpersonateUserHeader) != "" {
		w := widget()
		w.Namespace = call.namespace
		adoption := fmt.Appendf(nil, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"rival","uid":%q}]}}`, uuid.NewUUID())
		if err := a.admin.Patch(req.Context(), w, client.RawPatch(types.MergePatchType, adoption)); err != nil {
			return nil, err
		}
	}
	return a.next.RoundTrip(req)
}

func TestOwnersThatSomeoneElseSetsNeedNoRight(t *testing.T) {
	t.Parallel()
	labels := func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Labels["seen"] != "" {
			return nil
		}
		return o.Patch(ctx, w, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"seen":"yes"}}}`)))
	}
	s := roleScenario(t, operator(simply(labels)), clusterRole(cachesWidgets, `{apiGroups: [test.vane.dev], resources: [widgets], verbs: [patch]}`))
	admin, err := client.New(s.Config, client.Options{Scheme: testapi.Scheme()})
	testenv.Must(t, err)
	s.Config = rest.CopyConfig(s.Config)
	s.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return rivalAdopter{admin, next} })
	const name = "step1_crash_after_patch_Widget"
	mustExplore(t, s, name).expect(t, name, passed)
}

func TestBindingsSayWhichRulesCountWhere(t *testing.T) {
	rule := func(resource string) string {
		return fmt.Sprintf(`{apiGroups: [""], resources: [%s], verbs: [get]}`, resource)
	}
	const account = "kind: ServiceAccount, name: manager, namespace: system"
	files, err := readRBAC(manifests(t,
		"\ufeffresources: [role.yaml]\r\n",
		role("ClusterRole", "name: all")+"aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: of-all}}]}\n",
		role("ClusterRole", "name: part, labels: {part: of-all}", rule("pods")),
		role("ClusterRole", "name: editor", rule("secrets")),
		role("Role", "name: election", rule("events")),
		binding("ClusterRoleBinding", "name: a", "kind: ClusterRole, name: all", account),
		binding("ClusterRoleBinding", "name: b", "kind: ClusterRole, name: editor", "kind: Group, name: people"),
		binding("RoleBinding", "name: c", "kind: Role, name: election", "kind: ServiceAccount, name: manager"),
		binding("RoleBinding", "name: d, namespace: shop", "kind: ClusterRole, name: view", account),
	))
	testenv.Must(t, err)
	view := rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "view"}, Rules: []rbacv1.PolicyRule{{Resources: []string{"services"}}}}
	granted, err := files.rights([]rbacv1.ClusterRole{view}, "")
	testenv.Must(t, err)
	got := map[string][]string{}
	for namespace, rules := range granted.rules {
		for _, rule := range rules {
			got[namespace] = append(got[namespace], rule.Resources...)
		}
	}
	if diff := cmp.Diff(map[string][]string{"": {"pods"}, "system": {"events"}, "shop": {"services"}}, got); diff != "" {
		t.Errorf("the resources by namespace (-want +got):\n%s", diff)
	}
}

func TestBadRBACPathsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	bound := func(roleName, subject string) string {
		return binding("ClusterRoleBinding", "name: b", "kind: ClusterRole, name: "+roleName, subject)
	}
	for cause, paths := range map[string][]string{
		"no-such-file.yaml":                        {"no-such-file.yaml"},
		"has no Role, ClusterRole or binding":      {t.TempDir()},
		"role.yaml has no Role":                    manifests(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}"),
		"reading RBACPaths":                        manifests(t, clusterRole(cachesWidgets), "labels: {{- include \"labels\" . }}\n"),
		`rule 2 of ClusterRole "operator" needs`:   manifests(t, clusterRole(cachesWidgets, `{apiGroups: [""], resources: [pods], verb: [get]}`)),
		"none of the bindings is for a":            manifests(t, clusterRole(), bound("operator", "kind: User, name: ada")),
		"give only the operator's manifests":       manifests(t, bound("view", "kind: ServiceAccount, name: a"), bound("view", "kind: ServiceAccount, name: hook")),
		`ClusterRole "typo", which is not among`:   manifests(t, clusterRole(), bound("typo", "kind: ServiceAccount, name: a")),
		`to ignore "403 list pods", set RBACPaths`: nil,
	} {
		s := scenario(t, operator(dropsErrors), createWidget)
		s.RBACPaths, s.Ignore = paths, []string{"403 list pods"}
		expectRefusal(t, s, cause)
	}
}
