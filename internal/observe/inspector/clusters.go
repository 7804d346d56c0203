package inspector

import (
	"fmt"
	"maps"
	"slices"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

// clusters has those with a name, for one overview.
type clusters map[string]*api.Cluster

// clusters returns the members of fleets, which may have no informer, and the others that kinds name.
func (in *Inspector) clusters(kinds []api.CachedKind) clusters {
	all, members := clusters{}, in.operator.Members()
	for name, err := range members {
		all.add(name).Error = redact.Error(err)
	}
	for _, kind := range kinds {
		if kind.Cluster == "" {
			continue
		}
		c := all.add(kind.Cluster)
		c.Objects += kind.Objects
		// A fleet knows better which watches matter.
		if _, member := members[kind.Cluster]; !member && c.Error == "" && kind.Error != "" {
			c.Error = fmt.Sprintf("the watch of %s is failing: %s", kind.Kind.Kind, kind.Error)
		}
	}
	return all
}

func (all clusters) add(name string) *api.Cluster {
	if all[name] == nil {
		all[name] = &api.Cluster{Name: name, Keys: map[api.State]int{}}
	}
	return all[name]
}

func (all clusters) count(key *keyState) {
	if c := all[key.name.Cluster]; c != nil {
		key.countIn(c.Keys)
	}
}

// sorted returns those with an error first, and otherwise goes by name.
func (all clusters) sorted() []api.Cluster {
	var failing, well []api.Cluster
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if c := all[name]; c.Error != "" {
			failing = append(failing, *c)
		} else {
			well = append(well, *c)
		}
	}
	return append(failing, well...)
}
