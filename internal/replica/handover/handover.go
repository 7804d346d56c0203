// Package handover makes the caches of a lease's next holder show what the previous
// one wrote.
//
// A holder that stops in order tells which resourceVersion each partition of its caches must
// reach to show its writes. Wherever that is unknown, or the successor's watch doesn't get
// there soon, the successor compares the partition with a consistent list. One that takes over
// slots first spends about a second on asking whether its watch lacks anything.
package handover

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/hooks"
)

const (
	// writtenWait is how long a holder waits for its watches to show its deletes.
	writtenWait = 250 * time.Millisecond
	// maxPartitions keeps Versions far below the size that an annotation may have.
	maxPartitions = 1000
	// A cache of many namespaces needs a request to the server for each. So many may be under
	// way at once: lists, and short watches, which mostly wait.
	maxLists, maxWatches = 16, 256
)

// Versions holds, by the name of a partition, the resourceVersion from which on that partition
// shows all that a holder wrote. Nothing is known of a partition that it lacks.
type Versions map[string]uint64

// Cache is a cache that can take part in a hand-over.
type Cache interface {
	// Partitions returns those that have begun. Any other will begin with a consistent list.
	Partitions() []hooks.Partition
}

// PartitionName names a partition alike in every replica. The scope is all else that decides
// which objects it covers.
func PartitionName(kind schema.GroupKind, scope ...string) string {
	hash := fnv.New64a()
	hash.Write([]byte(strings.Join(scope, "\x00")))
	return fmt.Sprintf("%s/%016x", kind, hash.Sum64())
}

// Written returns the versions that show the finished writes of this process, leaving
// out the unseen kinds: those with a write that no cache was told of.
func Written(ctx context.Context, caches []Cache, unseen []schema.GroupKind) Versions {
	ctx, cancel := context.WithTimeout(ctx, writtenWait)
	defer cancel()
	partitions := slices.DeleteFunc(partitionsOf(caches), func(p hooks.Partition) bool {
		return slices.ContainsFunc(unseen, func(kind schema.GroupKind) bool { return strings.HasPrefix(p.Name(), kind.String()+"/") })
	})
	partitions = partitions[:min(len(partitions), maxPartitions)]

	versions, unknown := Versions{}, map[string]bool{}
	for i, version := range each(partitions, maxLists, func(p hooks.Partition) uint64 { return p.Written(ctx) }) {
		// Of two caches with equal partitions, only one may have been told of a write.
		name := partitions[i].Name()
		versions[name] = max(versions[name], version)
		unknown[name] = unknown[name] || version == 0
	}
	maps.DeleteFunc(versions, func(name string, _ uint64) bool { return unknown[name] })
	return versions
}

// A successor waits for a watch before it lists, which costs more. It can afford to wait
// longer where reads go on meanwhile.
const (
	requireWait = 100 * time.Millisecond
	reachWait   = time.Second
)

// lastChangeWait is how long all partitions together may ask what their watches lack. Those
// that have had no turn by then list, which for thousands of small ones is faster.
const lastChangeWait = 4 * time.Second

// Require makes every later read of the caches show the given versions, and where it has
// none, all that was written before now. It returns at once. Calling catchUp does the
// work that this takes, which is otherwise left to the first reads.
func Require(caches []Cache, versions Versions) (catchUp func(context.Context) error) {
	partitions, now := partitionsOf(caches), time.Now()
	for _, p := range partitions {
		p.Require(versions[p.Name()])
	}
	return func(ctx context.Context) error {
		return errors.Join(each(partitions, maxLists, func(p hooks.Partition) error {
			return p.CatchUp(ctx, listAt(now, versions[p.Name()], requireWait))
		})...)
	}
}

// Reach returns when every later read of the caches shows what Require would make it.
// That holds after an error too, unless ctx has ended. Earlier reads don't wait.
func Reach(ctx context.Context, caches []Cache, versions Versions) error {
	partitions := partitionsOf(caches)
	asking, cancel := context.WithTimeout(ctx, lastChangeWait)
	defer cancel()
	targets := each(partitions, maxWatches, func(p hooks.Partition) target { return target{p, p.LastChange(asking, versions[p.Name()])} })
	now := time.Now()
	return errors.Join(each(targets, maxLists, func(t target) error {
		return t.partition.Reach(ctx, t.version, listAt(now, t.version, reachWait))
	})...)
}

// target is the version that a partition must reach.
type target struct {
	partition hooks.Partition
	version   uint64
}

func listAt(now time.Time, version uint64, wait time.Duration) time.Time {
	if version == 0 {
		return now
	}
	return now.Add(wait)
}

func partitionsOf(caches []Cache) (partitions []hooks.Partition) {
	for _, c := range caches {
		partitions = append(partitions, c.Partitions()...)
	}
	return partitions
}

// each calls f for up to limit items at a time, and returns the results in their order.
func each[Item, Result any](items []Item, limit int, f func(Item) Result) []Result {
	results := make([]Result, len(items))
	turns := make(chan struct{}, limit)
	var calls sync.WaitGroup
	for i, item := range items {
		turns <- struct{}{}
		calls.Go(func() {
			results[i] = f(item)
			<-turns
		})
	}
	calls.Wait()
	return results
}
