package informer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/store"
)

// Partitioner chooses the partitions of one informer from something that it has to learn
// first, and that may change.
type Partitioner interface {
	// Run calls Repartition until ctx ends. The informer can't sync before the first call.
	Run(ctx context.Context, inf *Informer)
	// Ready waits until the informer has the partitions that are wanted by now. It fails at once
	// if the server refuses to tell which those are.
	Ready(ctx context.Context, inf *Informer) error
	// Await waits for the same, by the rules of Informer.Await.
	Await(ctx context.Context, inf *Informer, orFailed bool) bool
	// Explain returns the error of a read that is not covered.
	Explain(*NotCoveredError) error
}

// NotCoveredError is the error of a read that the partitions can't answer in full.
type NotCoveredError struct {
	Kind string
	Read store.Scope
	// unknownNamespace says that no partition has any object of the read's namespace.
	unknownNamespace bool
}

func (e *NotCoveredError) Error() string {
	switch {
	case e.unknownNamespace:
		// Operators look for these words, to fall back on a live read.
		return fmt.Sprintf("can't read %s in %q because of unknown namespace for the cache: add it to the cache's options, or read from the API server",
			e.Kind, e.Read.Namespace)
	case e.Read.IsKey():
		return fmt.Sprintf("can't tell whether %s %s exists, since the cache holds only a part of its kind: read from the API server",
			e.Kind, toolscache.NamespacedNameAsObjectName(e.Read.Key()))
	default:
		return fmt.Sprintf("can't list %s, since the cache holds only a part of what is asked for: narrow the list, or read from the API server", e.Kind)
	}
}

func (inf *Informer) notCovered(read store.Scope) error {
	err := &NotCoveredError{Kind: inf.Kind().Kind, Read: read}
	err.unknownNamespace = read != store.Everything && inf.partitions.Load().mayHold(store.InNamespace(read.Namespace)) == nil
	if inf.opts.Partitioner != nil {
		return inf.opts.Partitioner.Explain(err)
	}
	return err
}

// Partitions returns the current partitions. The caller must not change the slice.
func (inf *Informer) Partitions() []*Partition { return inf.partitions.Load().all }

// wantedPartitions waits for the Partitioner, if there is one.
func (inf *Informer) wantedPartitions(ctx context.Context) (set *partitionSet, err error) {
	if inf.opts.Partitioner != nil {
		err = inf.opts.Partitioner.Ready(ctx, inf)
	}
	return inf.partitions.Load(), err
}

// Repartition adds and removes partitions in one step, before or after the start, and returns
// those that it has added. It changes nothing if a selector is not supported, or if one object
// could match two partitions. Each call costs time in proportion to the number of partitions.
//
// Handlers get a create, marked as initial, for each object of a new partition. They hear
// nothing of one that leaves, since its objects still exist.
func (inf *Informer) Repartition(add []PartitionConfig, remove []*Partition) (added []*Partition, err error) {
	inf.layout.Lock()
	defer inf.layout.Unlock()
	set, leaving := &partitionSet{byNamespace: map[string]*partitionGroup{}}, sets.New(remove...)
	for _, p := range inf.Partitions() {
		if !leaving.Has(p) {
			set.add(p)
		}
	}
	if len(set.all)+len(leaving) != len(inf.Partitions()) {
		return nil, fmt.Errorf("removing a partition that the informer of %s doesn't have", inf.Kind().Kind)
	}
	for _, config := range add {
		p, err := newPartition(inf, config)
		if err == nil {
			err = set.checkDisjoint(p)
		}
		if err != nil {
			return nil, fmt.Errorf("adding the partition %+v of %s: %w", config.Selector, inf.Kind().Kind, err)
		}
		if inf.opts.Share != nil && !p.unwatched {
			p.follow(inf.wanted)
		}
		for _, v := range inf.currentViews() {
			for _, index := range v.currentIndexes() {
				p.store.AddIndex(&index.Index)
			}
		}
		set.add(p)
		added = append(added, p)
	}

	inf.mu.Lock()
	defer inf.mu.Unlock()
	if previous := inf.partitions.Swap(set); previous != undecided {
		for _, p := range added {
			p.reportNamesReadable()
		}
	}
	// The new partitions list only now, so their lists have every write that they were not told of.
	inf.startPartitions(added)
	for p := range leaving {
		p.leave()
	}
	if len(leaving) > 0 {
		inf.forgetUndecodable()
	}
	inf.checkSynced()
	return added, nil
}

// startPartitions starts the watches and resyncs, if the informer runs. The caller holds mu.
func (inf *Informer) startPartitions(partitions []*Partition) {
	if inf.ctx == nil || closed(inf.stopped) {
		return
	}
	for _, p := range partitions {
		if p.unwatched {
			continue
		}
		ctx, stop := context.WithCancel(inf.ctx)
		p.stop = stop
		inf.running.Go(func() { p.run(ctx) })
	}
	for _, l := range inf.listeners {
		l.startResyncs(partitions)
	}
}

// partitionSet is the partitions of an informer at one time, of which no two overlap.
// It doesn't change once the informer has it.
//
// A partition that selects one namespace, or one name, is filed under it. So the cost of a
// lookup grows only with the partitions that select by other means, such as labels.
type partitionSet struct {
	all []*Partition
	// byNamespace has a group for each namespace that a selector names. It is empty if
	// selectors only exclude the namespace.
	byNamespace  map[string]*partitionGroup
	anyNamespace partitionGroup
	// divided says that a partition has only a part of a namespace.
	divided bool
	// byName says that one has ByName.
	byName bool
	order  namespaceOrder
}

type partitionGroup struct {
	all     []*Partition
	byName  map[string][]*Partition
	anyName []*Partition
}

// undecided is the set of an informer whose Partitioner has yet to choose.
var undecided = &partitionSet{}

func (set *partitionSet) add(p *Partition) {
	set.all = append(set.all, p)
	set.byName = set.byName || p.ByName
	set.divided = set.divided || !p.covers.includes(&coverage{})
	for namespace := range p.covers.namespaces.listed {
		if set.byNamespace[namespace] == nil {
			set.byNamespace[namespace] = &partitionGroup{}
		}
	}
	group := &set.anyNamespace
	if namespace, ok := p.covers.namespaces.single(); ok {
		group = set.byNamespace[namespace]
	}
	group.all = append(group.all, p)
	if name, ok := p.covers.names.single(); ok {
		if group.byName == nil {
			group.byName = map[string][]*Partition{}
		}
		group.byName[name] = append(group.byName[name], p)
	} else {
		group.anyName = append(group.anyName, p)
	}
}

// candidates returns the group's partitions that may have a name, or all if that is empty.
func (g *partitionGroup) candidates(name string) [2][]*Partition {
	switch {
	case g == nil:
		return [2][]*Partition{}
	case name == "":
		return [2][]*Partition{g.all}
	}
	return [2][]*Partition{g.byName[name], g.anyName}
}

func (set *partitionSet) checkDisjoint(p *Partition) error {
	groups := []*partitionGroup{&set.anyNamespace}
	if namespace, ok := p.covers.namespaces.single(); ok {
		groups = append(groups, set.byNamespace[namespace])
	} else {
		groups = slices.AppendSeq(groups, maps.Values(set.byNamespace))
	}
	name, _ := p.covers.names.single()
	for _, group := range groups {
		lists := group.candidates(name)
		for _, rival := range slices.Concat(lists[:]...) {
			if p.covers.overlaps(&rival.covers) {
				return fmt.Errorf("an object could also be in %+v: make one selector exclude the other", rival.Selector)
			}
		}
	}
	return nil
}

// mayHold returns the partitions that may have objects of a key or namespace. The caller must
// not change the slice.
func (set *partitionSet) mayHold(scope store.Scope) (found []*Partition) {
	own := set.byNamespace[scope.Namespace]
	if !set.divided {
		// The namespace is whole in a partition of its own, in the one for all others, or in none.
		return cmp.Or(own, &set.anyNamespace).all
	}
	for _, group := range [...]*partitionGroup{own, &set.anyNamespace} {
		for _, list := range group.candidates(scope.Name) {
			for i, p := range list {
				switch {
				case !p.covers.allows(scope):
				case found == nil:
					found = list[i : i+1 : i+1] // one match allocates nothing
				default:
					found = append(found, p)
				}
			}
		}
	}
	return found
}

// unnamed stands for any namespace or name that no selector mentions. No object can have it.
const unnamed = "/"

// forList returns the partitions that a List must read, and whether they have all that it selects.
//
// Within a namespace, a single partition must have it all. Two that divide a namespace by labels
// are not enough: each has its own watch, so an object whose labels change can be in neither for a moment.
func (set *partitionSet) forList(sel Selector, ownNamespacesOnly bool) (found []*Partition, covered bool) {
	if !set.divided && sel.Namespace != metav1.NamespaceAll {
		found = set.mayHold(store.InNamespace(sel.Namespace))
		return found, found != nil
	}
	if !set.divided && ownNamespacesOnly {
		return set.all, true
	}
	wanted, _ := sel.coverage()
	name, _ := wanted.names.single()
	in := func(namespace string) []*Partition {
		candidates := set.mayHold(store.Scope{Namespace: namespace, Name: cmp.Or(name, unnamed)})
		if i := slices.IndexFunc(candidates, func(p *Partition) bool { return p.covers.includes(&wanted) }); i >= 0 {
			return candidates[i : i+1 : i+1]
		}
		return nil
	}
	if sel.Namespace != metav1.NamespaceAll {
		found = in(sel.Namespace)
		return found, found != nil
	}
	rest := in(unnamed)
	if rest == nil && (!ownNamespacesOnly || len(set.anyNamespace.all) > 0) {
		return nil, false
	}
	found = rest
	for _, namespace := range slices.Sorted(maps.Keys(set.byNamespace)) {
		switch here := in(namespace); {
		case here == nil:
			return nil, false
		case !slices.Equal(here, rest):
			found = append(found, here...)
		}
	}
	return found, true
}

// newest returns the latest visible version of a key. If there is none, it has no Record, and
// the partition is the first of those given.
func newest(partitions []*Partition, key types.NamespacedName) (h hit) {
	for _, p := range partitions {
		if r := p.store.Get(key); h.partition == nil || r != nil && (h.Record == nil || r.Version() > h.Version()) {
			h = hit{r, p}
		}
	}
	return h
}

// lookup returns what is cached now under a key.
func (inf *Informer) lookup(key types.NamespacedName) hit { return newest(inf.watchesOf(key), key) }

// listed is lookup without the single names: it finds what a List would.
func (inf *Informer) listed(key types.NamespacedName) hit {
	return newest(inf.partitions.Load().mayHold(store.Scope(key)), key)
}
