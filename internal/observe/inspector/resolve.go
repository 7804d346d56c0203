package inspector

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// resolve finds what a user means by a name such as "Deployment", "deploy" or
// "deployments.apps": a kind that the operator has dealt with, or else a controller.
func (in *Inspector) resolve(ctx context.Context, name string, entries []*entry) (target, error) {
	kinds := in.knownKinds(entries)
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	candidates := slices.DeleteFunc(slices.Collect(maps.Keys(kinds)), func(kind schema.GroupKind) bool { return qualified && kind.Group != group })

	matches := slices.DeleteFunc(slices.Clone(candidates), func(kind schema.GroupKind) bool {
		plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		return word != singular.Resource && word != plural.Resource
	})
	if len(matches) == 0 {
		for _, c := range in.currentControllers() {
			if c.name == name {
				return target{controller: name, kind: c.primary.Load().GroupKind()}, nil
			}
		}
		matches = in.askForAlias(ctx, word, candidates, kinds)
	}

	// As in kubectl, the core group wins.
	if i := slices.IndexFunc(matches, func(kind schema.GroupKind) bool { return kind.Group == "" }); i >= 0 {
		matches = matches[i : i+1]
	}
	switch {
	case len(matches) == 1:
		return target{kind: matches[0]}, nil
	case len(matches) > 1:
		return target{}, errorWithStatus(http.StatusBadRequest, "%q may be %s; add the group", name, listKinds(matches))
	case len(kinds) == 0:
		return target{}, errorWithStatus(http.StatusNotFound, "the operator has no kind %q, and has yet to watch any; is this replica a standby?", name)
	default:
		return target{}, errorWithStatus(http.StatusNotFound, "the operator has no kind %q; it has %s", name, listKinds(slices.Collect(maps.Keys(kinds))))
	}
}

// knownKinds returns the kinds that are cached or in the history, with a version where one is known.
func (in *Inspector) knownKinds(entries []*entry) map[schema.GroupKind]string {
	kinds := map[schema.GroupKind]string{}
	sources := map[*sourceID]bool{nil: true}
	for _, e := range entries {
		for i := range e.causes {
			if id := e.causes[i].source; !sources[id] {
				sources[id], kinds[id.kind.GroupKind()] = true, id.kind.Version
			}
		}
		if e.outcome != nil {
			for _, w := range e.outcome.writes {
				kinds[schema.GroupKind(w.Object.Kind)] = w.Version
			}
		}
	}
	for _, inf := range in.operator.Informers() {
		kinds[inf.Kind().GroupKind()] = inf.Kind().Version
	}
	delete(kinds, schema.GroupKind{})
	return kinds
}

// askForAlias returns the candidates for which the API server has word as a name.
func (in *Inspector) askForAlias(ctx context.Context, word string, candidates []schema.GroupKind, versions map[schema.GroupKind]string) (matches []schema.GroupKind) {
	asked := map[schema.GroupVersion]bool{}
	for _, kind := range candidates {
		at := schema.GroupVersion{Group: kind.Group, Version: versions[kind]}
		if asked[at] || at.Version == "" {
			continue
		}
		asked[at] = true
		// Without an answer the alias stays unknown, and the error lists the full names.
		resources, _ := in.operator.Resources(ctx, at)
		for _, r := range resources {
			match := schema.GroupKind{Group: at.Group, Kind: r.Kind}
			if (r.Name == word || slices.Contains(r.ShortNames, word)) && slices.Contains(candidates, match) && !slices.Contains(matches, match) {
				matches = append(matches, match)
			}
		}
	}
	return matches
}

func listKinds(kinds []schema.GroupKind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.String()
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
