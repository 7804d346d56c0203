package kindwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// request is a kind as the user wrote it, and perhaps the name of one object.
type request struct{ kind, name string }

func parseKinds(args []string) (requests []request, err error) {
	for _, arg := range args {
		for word := range strings.SplitSeq(arg, ",") {
			kind, name, named := strings.Cut(word, "/")
			if kind == "" || named && (name == "" || strings.Contains(name, "/")) {
				return nil, fmt.Errorf("%q is not KIND, KIND/NAME or a list of those with commas", arg)
			}
			requests = append(requests, request{kind, name})
		}
	}
	if len(requests) == 0 {
		return nil, errors.New("name a kind to watch, as in 'vane watch pods'")
	}
	return requests, nil
}

// target is a request that the server can serve.
type target struct {
	meta.RESTMapping
	name string
}

func (t target) namespaced() bool { return t.Scope.Name() == meta.RESTScopeNameNamespace }

func (t target) String() string {
	return strings.TrimSuffix(t.Resource.GroupResource().String()+"/"+t.name, "/")
}

// mapper knows only the target, so that its cache needs no discovery.
func (t target) mapper() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	m.AddSpecific(t.GroupVersionKind, t.Resource, t.Resource, t.Scope)
	return m
}

// server is an API server, and the kinds that it has.
type server struct {
	config     *rest.Config
	client     *http.Client
	mapper     meta.RESTMapperWithContext
	categories restmapper.CategoryExpanderWithContext
	watchable  map[schema.GroupVersionResource]bool
	kinds      map[string]schema.GroupKind // by their name in lower case
	silent     []string                    // the APIs that didn't say what they have
}

func discover(ctx context.Context, config *rest.Config, warn func(string)) (s *server, err error) {
	s = &server{config: rest.CopyConfig(config), watchable: map[schema.GroupVersionResource]bool{}, kinds: map[string]schema.GroupKind{}}
	s.config.QPS = -1 // a few requests per kind need no limit
	if s.client, err = rest.HTTPClientFor(s.config); err != nil {
		return nil, err
	}
	direct, err := discovery.NewDiscoveryClientForConfigAndClient(s.config, s.client)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClientWithContext(direct)
	_, lists, err := cached.ServerGroupsAndResourcesWithContext(ctx)
	if failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err); partly {
		for api := range failed {
			s.silent = append(s.silent, api.String())
		}
		slices.Sort(s.silent)
	} else if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return nil, fmt.Errorf("the server at %s won't say which kinds it has: %w", config.Host, err)
	} else if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("cannot reach the server at %s: it did not answer in time", config.Host)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the server at %s: %w", config.Host, rootCause(err))
	}
	for _, list := range lists {
		api := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion()
		for _, r := range list.APIResources {
			s.watchable[api.WithResource(r.Name)] = slices.Contains(r.Verbs, "watch")
			if name := strings.ToLower(r.Kind); !strings.Contains(r.Name, "/") {
				s.kinds[name] = cmp.Or(s.kinds[name], api.WithKind(r.Kind).GroupKind())
			}
		}
	}
	groups, err := restmapper.GetAPIGroupResourcesWithContext(ctx, cached)
	s.mapper = restmapper.NewShortcutExpanderWithContext(restmapper.NewDiscoveryRESTMapperWithContext(groups), cached, warn)
	s.categories = restmapper.NewDiscoveryCategoryExpanderWithContext(cached)
	return s, err
}

// resolve returns targets that don't overlap, so that no change is printed twice.
func (s *server) resolve(ctx context.Context, requests []request) (targets []target, err error) {
	for _, r := range requests {
		mappings, err := s.mappings(ctx, r)
		if err != nil {
			return nil, err
		}
		for _, m := range mappings {
			t := target{*m, r.name}
			if !slices.ContainsFunc(targets, func(other target) bool { return other.covers(t) }) {
				targets = append(slices.DeleteFunc(targets, t.covers), t)
			}
		}
	}
	return targets, nil
}

func (t target) covers(other target) bool {
	return t.Resource.GroupResource() == other.Resource.GroupResource() && (t.name == "" || t.name == other.name)
}

// mappings returns the kind that a request names, or those of a category such as "all".
func (s *server) mappings(ctx context.Context, r request) (found []*meta.RESTMapping, err error) {
	m, err := s.mapping(ctx, r.kind)
	switch {
	case err == nil && s.watchable[m.Resource]:
		return []*meta.RESTMapping{m}, nil
	case err == nil:
		return nil, fmt.Errorf("cannot watch %s: the server has no watch for this kind", m.Resource.GroupResource())
	case !meta.IsNoMatchError(err):
		return nil, err
	}
	members, _ := s.categories.ExpandWithContext(ctx, r.kind)
	for _, member := range members {
		if m, err := s.mapping(ctx, member.String()); err == nil && s.watchable[m.Resource] {
			found = append(found, m)
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case len(s.silent) > 0:
		return nil, fmt.Errorf("the server has no kind %q, unless it is in an API that isn't answering: %s", r.kind, strings.Join(s.silent, ", "))
	default:
		return nil, fmt.Errorf("the server has no kind %q; 'kubectl api-resources' lists those that it has", r.kind)
	}
}

// mapping reads a name as a resource and then as a kind. In both, a.b.c may have the
// version b and the group c, or the group b.c.
func (s *server) mapping(ctx context.Context, name string) (m *meta.RESTMapping, err error) {
	versioned, resource := schema.ParseResourceArg(strings.ToLower(name))
	var kinds []schema.GroupVersionKind
	for _, candidate := range []*schema.GroupVersionResource{versioned, new(resource.WithVersion(""))} {
		if candidate == nil || candidate.Resource == "" {
			continue
		}
		if kind, err := s.mapper.KindForWithContext(ctx, *candidate); err == nil {
			// A short name loses its version on the way.
			kinds = append(kinds, kind.GroupKind().WithVersion(cmp.Or(candidate.Version, kind.Version)))
		} else if meta.IsAmbiguousError(err) {
			return nil, err
		}
	}
	versionedKind, kind := schema.ParseKindArg(name)
	if versionedKind != nil {
		kinds = append(kinds, *versionedKind)
	}
	kind = cmp.Or(s.kinds[strings.ToLower(name)], kind)
	for _, candidate := range append(kinds, kind.WithVersion("")) {
		if m, err = s.mapper.RESTMappingWithContext(ctx, candidate.GroupKind(), candidate.Version); err == nil {
			break
		}
	}
	return m, err
}

// rootCause drops the URL, with its long query, from the error of a request.
func rootCause(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
