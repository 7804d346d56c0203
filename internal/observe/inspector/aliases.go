package inspector

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// A search is repeated every second, so it waits less for a server than a timeline does.
	searchPatience, timelinePatience = 2 * time.Second, 5 * time.Second
	// aliasesLast is how long a server's answer is kept, or the lack of one.
	aliasesLast = time.Minute
)

// aliases are the plural and short names that API servers have for kinds. It is safe for concurrent use.
type aliases struct {
	mu    sync.Mutex
	known map[schema.GroupKind]alias
}

type alias struct {
	names []string // nil if the server has not told
	asked time.Time
}

// learn asks about the kinds that have not been asked about lately or, with insist, are still unknown.
// Without an answer a kind keeps the names that it has.
func (a *aliases) learn(ctx context.Context, kinds map[schema.GroupKind]served, operator Operator, patience time.Duration, insist bool) {
	type question struct {
		cluster string
		at      schema.GroupVersion
	}
	questions := map[question][]schema.GroupKind{}
	for kind, where := range kinds {
		if known := a.of(kind); where.version != "" && (time.Since(known.asked) > aliasesLast || insist && known.names == nil) {
			q := question{where.cluster, schema.GroupVersion{Group: kind.Group, Version: where.version}}
			questions[q] = append(questions[q], kind)
		}
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var asking sync.WaitGroup
	for q, about := range questions {
		asking.Go(func() {
			resources, _ := operator.Resources(limited, q.cluster, q.at)
			if ctx.Err() != nil {
				return // The client has gone, which says nothing of the server.
			}
			for _, kind := range about {
				learned := alias{a.of(kind).names, time.Now()}
				for _, r := range resources {
					if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
						learned.names = append([]string{r.Name}, r.ShortNames...)
					}
				}
				a.set(kind, learned)
			}
		})
	}
	asking.Wait()
}

func (a *aliases) of(kind schema.GroupKind) alias {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.known[kind]
}

func (a *aliases) set(kind schema.GroupKind, to alias) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known[kind] = to
}

// kindsOf returns the kinds that a server calls by a name such as "deploy" or "deploy.apps".
func (a *aliases) kindsOf(name string, kinds map[schema.GroupKind]served) []schema.GroupKind {
	return kindsCalled(name, kinds, func(kind schema.GroupKind) []string { return a.of(kind).names })
}

// guessKinds does the same for the names that follow from a kind's own, such as "Deployment" or "deployments.apps".
func guessKinds(name string, kinds map[schema.GroupKind]served) []schema.GroupKind {
	return kindsCalled(name, kinds, func(kind schema.GroupKind) []string {
		plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		return []string{singular.Resource, plural.Resource}
	})
}

func kindsCalled(name string, kinds map[schema.GroupKind]served, namesOf func(schema.GroupKind) []string) (matches []schema.GroupKind) {
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	for kind := range kinds {
		if (!qualified || kind.Group == group) && slices.Contains(namesOf(kind), word) {
			matches = append(matches, kind)
		}
	}
	return matches
}
