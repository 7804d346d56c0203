package fake_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// createTeams makes those of four Widgets that are missing.
func createTeams(t *testing.T, c backend) {
	t.Helper()
	for _, name := range []string{"blue-new", "blue-old", "red-new", "red-old"} {
		w := c.widget(name)
		team, age, _ := strings.Cut(name, "-")
		w.Labels, w.Spec.Color = labels.Set{"team": team, age: "yes"}, team
		must(t, client.IgnoreAlreadyExists(c.Create(t.Context(), w)))
	}
}

// selectsOld is a selector of a user's own type, which only its Matches describes.
type selectsOld struct{ labels.Selector }

func (selectsOld) Matches(l labels.Labels) bool { return l.Has("old") }

// assignsOld is an option of a user's own type.
type assignsOld struct{}

func (assignsOld) ApplyToDeleteAllOf(o *client.DeleteAllOfOptions) { o.LabelSelector = old.Selector }

var (
	red = client.MatchingLabels{"team": "red"}
	old = client.MatchingLabelsSelector{Selector: labels.Set{"old": "yes"}.AsSelector()}
)

type deleteOptions = []client.DeleteAllOfOption

func within(o client.ListOptions) client.DeleteAllOfOption {
	return &client.DeleteAllOfOptions{ListOptions: o}
}

func raw(o metav1.ListOptions) client.DeleteAllOfOption { return within(client.ListOptions{Raw: &o}) }

func TestDeleteAllOfSelectsWhatAllItsOptionsSelect(t *testing.T) {
	t.Parallel()
	const all, butRedOld = "blue-new blue-old red-new red-old", "blue-new blue-old red-new"
	redColor := client.MatchingFields{"spec.color": "red"}
	notNew := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.name", "red-new")}
	onBoth(t, func(t *testing.T, c backend) {
		for name, test := range map[string]struct {
			a, b client.DeleteAllOfOption
			left string
		}{
			"labels and a selector":  {red, old, butRedOld},
			"a struct":               {red, within(client.ListOptions{LabelSelector: old}), butRedOld},
			"a user's option":        {red, assignsOld{}, butRedOld},
			"raw labels":             {red, raw(metav1.ListOptions{LabelSelector: "old"}), butRedOld},
			"raw fields":             {notNew, raw(metav1.ListOptions{FieldSelector: "spec.color=red"}), butRedOld},
			"raw twice":              {raw(metav1.ListOptions{LabelSelector: "team=red"}), raw(metav1.ListOptions{LabelSelector: "old"}), butRedOld},
			"fields twice":           {redColor, notNew, butRedOld},
			"fields that clash":      {redColor, client.MatchingFields{"spec.color": "blue"}, all},
			"everything":             {old, client.MatchingLabelsSelector{Selector: labels.Everything()}, "blue-new red-new"},
			"no fields":              {redColor, client.MatchingFields{}, "blue-new blue-old"},
			"any namespace":          {red, client.InNamespace(""), "blue-new blue-old"},
			"two namespaces":         {red, client.InNamespace("default"), all},
			"two limits":             {within(client.ListOptions{Limit: 1}), within(client.ListOptions{Limit: 3}), "blue-old red-new red-old"},
			"a raw limit":            {red, raw(metav1.ListOptions{Limit: 1}), "blue-new blue-old red-old"},
			"nil labels":             {red, client.MatchingLabelsSelector{}, all},
			"nil fields":             {redColor, client.MatchingFieldsSelector{}, all},
			"nothing among terms":    {red, client.MatchingFieldsSelector{Selector: fields.AndSelectors(fields.Nothing(), notNew.Selector)}, all},
			"an empty key":           {client.MatchingFields{}, client.HasLabels{""}, all},
			"syntax in a label":      {client.MatchingFields{}, client.MatchingLabels{"team": "red,old"}, all},
			"an operator in a label": {client.MatchingFields{}, client.MatchingLabels{"team": "=red"}, all},
			"a space in a label":     {client.MatchingFields{}, client.MatchingLabels{"team": "red "}, all},
			"syntax in a field":      {red, client.MatchingFields{"spec.color": "red,metadata.name!=x"}, all},
		} {
			t.Run(name, func(t *testing.T) {
				here := client.InNamespace(c.namespace)
				for _, opts := range []deleteOptions{{here, test.a, test.b}, {test.b, test.a, here}} {
					createTeams(t, c)
					must(t, c.DeleteAllOf(t.Context(), &testapi.Widget{}, opts...))
					equal(t, strings.Join(widgetNames(t, c), " "), test.left)
				}
			})
		}
	})
}

func TestDeleteAllOfRefusesWhatTheServerWouldMisread(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		createTeams(t, c)
		here, widget := client.InNamespace(c.namespace), c.widget("red-old")
		for name, test := range map[string]struct {
			obj   client.Object
			opts  deleteOptions
			cause string
		}{
			"no namespace":             {widget, nil, "client.InNamespace"},
			"no namespace, built in":   {c.configMap("a"), deleteOptions{red}, "client.InNamespace"},
			"a namespace for nodes":    {&corev1.Node{}, deleteOptions{here}, "cluster-scoped"},
			"an invalid label key":     {widget, deleteOptions{here, client.HasLabels{"no/such/key"}}, "no/such/key"},
			"syntax in a label key":    {widget, deleteOptions{here, client.HasLabels{"!old"}}, "!old"},
			"an operator in a key":     {widget, deleteOptions{here, client.MatchingLabels{"team!": "red"}}, "team!"},
			"an operator in a field":   {widget, deleteOptions{here, client.MatchingFields{"metadata.name!": "x"}}, "metadata.name!"},
			"an empty field":           {widget, deleteOptions{here, client.MatchingFields{"": ""}}, "empty"},
			"an unknown field":         {&corev1.ConfigMap{}, deleteOptions{here, client.MatchingFields{"data.k": ""}}, "data.k"},
			"a bad raw selector":       {widget, deleteOptions{here, raw(metav1.ListOptions{LabelSelector: "a in (b"}), red, old}, "Raw"},
			"a user's selector":        {widget, deleteOptions{here, client.MatchingLabelsSelector{Selector: selectsOld{labels.Everything()}}, red}, "own type"},
			"two continue tokens":      {widget, deleteOptions{here, within(client.ListOptions{Continue: "a"}), within(client.ListOptions{Continue: "b"})}, "two continue"},
			"a shard that is replaced": {widget, deleteOptions{here, raw(metav1.ListOptions{ShardSelector: "a"}), raw(metav1.ListOptions{})}, "ShardSelector"},
		} {
			t.Run(name, func(t *testing.T) {
				for _, c := range []client.Client{c, client.NewDryRunClient(c)} {
					if err := c.DeleteAllOf(t.Context(), test.obj, test.opts...); !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), test.cause) {
						t.Errorf("got %v, want a BadRequest that mentions %q", err, test.cause)
					}
				}
				equal(t, len(widgetNames(t, c)), 4)
			})
		}
	})
}

func TestANamespaceSaysNothingAboutAClusterScopedKind(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		here, ours := client.InNamespace(c.namespace), client.MatchingLabels{"of": c.namespace}
		role := create(t, c, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: c.namespace, Labels: ours}})
		var roles rbacv1.ClusterRoleList
		must(t, c.List(t.Context(), &roles, here, ours))
		equal(t, len(roles.Items), 1)
		must(t, c.DeleteAllOf(t.Context(), role, here, ours))
		gone(t, c, role)
	})
}

func TestEveryPreconditionOfADeleteMustHold(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := c.widget("a")
		w.UID = types.UID("given") // for the fake
		create(t, c, w)
		uid, current, stale := client.Preconditions{UID: &w.UID}, client.Preconditions{ResourceVersion: &w.ResourceVersion}, client.Preconditions{ResourceVersion: new("7")}
		rawStale := &client.DeleteOptions{Raw: metav1.NewRVDeletionPrecondition("7")}
		for _, opts := range [][]client.DeleteOption{{stale, uid}, {stale, current}, {rawStale, uid}, {rawStale, &client.DeleteOptions{Raw: &metav1.DeleteOptions{}}}} {
			refused(t, c.Delete(t.Context(), w, opts...), metav1.StatusReasonConflict)
		}
		refused(t, c.DeleteAllOf(t.Context(), w, client.InNamespace(c.namespace), stale, uid), metav1.StatusReasonConflict)
		must(t, c.Delete(t.Context(), w, uid, current, uid))
	})
}

func TestAWatchForNothingReportsNothing(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		start := func(opt client.ListOption) (watch.Interface, error) {
			return c.Watch(t.Context(), &testapi.WidgetList{}, &client.ListOptions{Raw: testenv.WatchStart(t)}, client.InNamespace(c.namespace), opt)
		}
		_, err := start(client.HasLabels{"!old"})
		refused(t, err, metav1.StatusReasonBadRequest)

		var watches []watch.Interface
		for _, opt := range []client.ListOption{client.MatchingLabelsSelector{}, client.MatchingFieldsSelector{}, client.MatchingLabels{"team": "red,old"}, red} {
			events, err := start(opt)
			must(t, err)
			defer events.Stop()
			watches = append(watches, events)
		}
		createTeams(t, c)
		// The last shows that events have come. The others would have begun with an earlier one.
		equal(t, nextEvent(t, watches[3]).Type, watch.Added)
		equal(t, nextEvent(t, watches[3]).Type, watch.Added)
		for i, events := range watches[:3] {
			select {
			case event := <-events.ResultChan():
				t.Errorf("watch %d got %v", i, event)
			default:
			}
		}
	})
}

func TestAListKeepsTheMatchesOfAUsersSelector(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		createTeams(t, c)
		own := client.MatchingLabelsSelector{Selector: selectsOld{labels.Everything()}}
		equal(t, widgetNames(t, c, own), []string{"blue-old", "red-old"})
		equal(t, widgetNames(t, c, own, red), []string{"red-old"})
	})
}
