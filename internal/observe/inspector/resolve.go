package inspector

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

// resolve finds what a user means by a name such as "Deployment", "deploy" or
// "deployments.apps": a kind that the operator has dealt with, or else a controller.
func (in *Inspector) resolve(ctx context.Context, name string, entries []*entry) (target, error) {
	kinds := in.knownKinds(entries)
	matches := guessKinds(name, kinds)
	if len(matches) == 0 {
		if c := in.controllerNamed(name); c != nil {
			return target{controller: name, kind: c.primary.Load().GroupKind()}, nil
		}
		// Without an answer the alias stays unknown, and the error lists the full names.
		in.aliases.learn(ctx, kinds, in.operator, timelinePatience, true)
		matches = in.aliases.kindsOf(name, kinds)
	}

	// As in kubectl, the core group wins.
	if i := slices.IndexFunc(matches, func(kind schema.GroupKind) bool { return kind.Group == "" }); i >= 0 {
		matches = matches[i : i+1]
	}
	switch replica := in.operator.Replica(); {
	case len(matches) == 1:
		return target{kind: matches[0]}, nil
	case len(matches) > 1:
		return target{}, errorWithStatus(http.StatusBadRequest, "%q may be %s; add the group", name, listKinds(matches))
	case isStandby(replica):
		return target{}, errorWithStatus(http.StatusNotFound, "no kind %q is watched here, and %s", name, standbyText(replica))
	case len(kinds) == 0:
		return target{}, errorWithStatus(http.StatusNotFound, "the operator has no kind %q, and has yet to watch any", name)
	default:
		return target{}, errorWithStatus(http.StatusNotFound, "the operator has no kind %q; it has %s", name, listKinds(slices.Collect(maps.Keys(kinds))))
	}
}

// served says where to ask about a kind. Its version is empty if none is known.
type served struct{ cluster, version string }

// knownKinds returns the kinds that are cached, in the history, or that a source waits for.
func (in *Inspector) knownKinds(entries []*entry) map[schema.GroupKind]served {
	kinds := map[schema.GroupKind]served{}
	for _, c := range in.currentControllers() {
		for _, kind := range c.sourceKinds() {
			kinds[kind.GroupKind()] = served{version: kind.Version}
		}
	}
	sources := map[*sourceID]bool{nil: true}
	for _, e := range entries {
		for i := range e.causes {
			if id := e.causes[i].source; !sources[id] {
				sources[id], kinds[id.kind.GroupKind()] = true, served{e.causes[i].key.Cluster, id.kind.Version}
			}
		}
		for _, w := range e.writes() {
			kinds[schema.GroupKind(w.Object.Kind)] = served{w.Object.Cluster, w.Version}
		}
	}
	for _, inf := range in.operator.Informers() {
		// A cluster that is down, or lacks the kind, can't tell its names.
		r := inf.Report()
		if _, known := kinds[r.Kind.GroupKind()]; !known || r.Synced && r.Err == nil {
			kinds[r.Kind.GroupKind()] = served{inf.Cluster(), r.Kind.Version}
		}
	}
	delete(kinds, schema.GroupKind{})
	return kinds
}

func listKinds(kinds []schema.GroupKind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.String()
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// locate completes the target's cluster and namespace from the places in which its name is known.
// given is nil if the user has named no cluster. It returns the other clusters that have the name.
func (t *target) locate(given *string, places sets.Set[place]) (others []string, err error) {
	name, clusters := t.key.Name, sets.New[string]()
	for p := range places {
		if !p.anyCluster && (t.key.Namespace == "" || p.namespace == "" || p.namespace == t.key.Namespace) {
			clusters.Insert(p.cluster)
		}
	}
	switch found := sets.List(clusters); {
	case given != nil:
		t.key.Cluster = *given
	case len(found) == 1:
		t.key.Cluster = found[0]
	case len(found) > 1:
		return nil, errorWithStatus(http.StatusBadRequest, "%q is in %d clusters, so name one: %s", name, len(found), api.ListClusters(found))
	}

	namespaces := sets.New[string]()
	for p := range places {
		if p.anyCluster || p.cluster == t.key.Cluster {
			namespaces.Insert(p.namespace)
		}
	}
	switch found := sets.List(namespaces); {
	case namespaces.Has(t.key.Namespace) || len(found) == 0:
	case len(found) == 1 && (t.key.Namespace == "" || found[0] == ""): // as in kubectl, a cluster's object ignores the namespace
		t.key.Namespace = found[0]
	case t.key.Namespace == "":
		return nil, errorWithStatus(http.StatusBadRequest, "%q is in %d namespaces, so name one: %s", name, len(found), redact.Clip(strings.Join(found, ", "), 200))
	}
	return sets.List(clusters.Delete(t.key.Cluster)), nil
}
