// Package protocol is what the benchmark and its operators say to each other: a
// line of JSON with the Settings, and then one Reply for each Request.
package protocol

import (
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The kinds that an operator can watch, by their resource's name.
const (
	Pods       = "pods"
	Shards     = "shards"
	Secrets    = "secrets"
	ConfigMaps = "configmaps"
)

// Settings configure one operator process.
type Settings struct {
	Resource string
	// Keys name every object that the server has.
	Keys []types.NamespacedName
	// Job is for the Shard operator.
	Job Job
	// Members are the clusters that the fleet's operator starts with.
	Members []Member
	// Replica is for the operator whose replicas divide the Pods.
	Replica Replica
	Variant
	// Profiled makes the heap profile finer than Go's default.
	Profiled bool
}

// Member is a cluster of a fleet. It is a connection to the one server, of which it sees one namespace.
type Member struct {
	// Name is that namespace, and may go on after a slash.
	Name       string
	Kubeconfig string
}

// MemberNamespace returns the namespace that stands for a fleet's i-th cluster.
func MemberNamespace(i int) string { return "cluster-" + strconv.Itoa(i) }

// Replica is one process of a sharded operator.
type Replica struct {
	ElectionID       string
	LeaseDuration    time.Duration
	ShardByNamespace bool
	// Journal is a file that gets a line for each reconcile: the namespace, the name, the
	// resourceVersion and the time in Unix nanoseconds. It has as many as Reconciles last returned.
	Journal string
}

// Job is what the Shard operator does for each Shard.
type Job string

// The jobs.
const (
	// ReadSecret reads the Secret that the Shard names in SecretAnnotation.
	ReadSecret Job = "read-secret"
	// KeepChildren keeps the Shard's children as they should be.
	KeepChildren Job = "keep-children"
)

// ShardWorkers is how many Shards are reconciled at a time.
const ShardWorkers = 4

// SecretAnnotation is where a Shard names a Secret of its namespace.
const SecretAnnotation = "bench.vane.example/secret"

// Checksum stands for a Secret's name and contents.
func Checksum(key types.NamespacedName, data map[string][]byte) uint32 {
	sum := crc32.ChecksumIEEE([]byte(key.String()))
	for _, name := range slices.Sorted(maps.Keys(data)) {
		sum = crc32.Update(sum, crc32.IEEETable, data[name])
	}
	return sum
}

// Variant is how an operator departs from its library's defaults.
type Variant struct {
	StripManagedFields bool
	DisableDeepCopy    bool
	// Unstructured has the operator watch and read unstructured objects, from the cache.
	Unstructured bool
	// Predicate adds a predicate of the operator's own, which sees whole objects.
	Predicate bool
	// Inspected turns on Vane's inspector, which nobody then asks.
	Inspected bool
	// Paged has the server refuse streaming lists.
	Paged bool
	// Cuttable allows Cut and Relist.
	Cuttable bool
	// Uncached has ReadSecret ask the server, and cache only the Secrets' metadata.
	Uncached bool
	// ServerSideApply has KeepChildren apply each child in each reconcile.
	ServerSideApply bool
}

// Op is a thing that an operator can be asked to do.
type Op string

// The operations. CPU times are the whole process's, in nanoseconds.
const (
	// Start runs the manager until each object has been reconciled. It returns the CPU time.
	Start Op = "start"
	// PeakRSS returns how far resident memory has been above its level before Start.
	PeakRSS Op = "peak-rss"
	// Memory returns the bytes in use beyond those before Start, in and outside Go's heap.
	Memory Op = "memory"
	// Heap returns the part of Memory that is the live heap, and Stacks the part that is goroutines' stacks.
	Heap   Op = "heap"
	Stacks Op = "stacks"
	// Resident returns the growth of anonymous resident memory, once free pages are given back.
	Resident Op = "resident"
	// Await waits until Count versions have been reconciled since Start. It returns the CPU time so far.
	Await Op = "await"
	// Digest returns a checksum of the objects as the cache gives them.
	// For ReadSecret it is the sum of each Checksum that a Shard has last read.
	Digest Op = "digest"

	// CPU returns the CPU time so far.
	CPU Op = "cpu"
	// Goroutines returns how many there are beyond those before Start.
	Goroutines Op = "goroutines"
	// Connections returns the number of open sockets.
	Connections Op = "connections"
	// Writes returns how many requests other than GET have passed the transport.
	Writes Op = "writes"
	// Reads returns how many GET requests have, watches among them.
	Reads Op = "reads"
	// Reconciles returns how many reconciles have ended.
	Reconciles Op = "reconciles"
	// Settle waits until no reconcile has run for a second.
	Settle Op = "settle"

	// GetRandom returns the CPU time of a Get of a random object.
	GetRandom Op = "get"
	// GetOne returns the CPU time of a Get of always the same object.
	GetOne Op = "get-one"
	// ListByLabel returns the CPU time of a List of one of Selections.
	ListByLabel Op = "list-by-label"
	// ListAll returns the CPU time of a List of everything.
	ListAll Op = "list-all"
	// Queue returns the wall time for one key to pass a work queue. The keys are of Count namespaces.
	Queue Op = "queue"
	// ControllerQueue is Queue for the one that a controller gives its sources.
	ControllerQueue Op = "controller-queue"

	// Cut ends the watch, and holds back the next until Relist.
	Cut Op = "cut"
	// Relist declares the watch expired, and waits as Await does.
	// It returns the peak of the live heap as a multiple of what it was before.
	Relist Op = "relist"

	// Visit adds Member to the fleet, waits until its Pods have been reconciled, and removes it.
	Visit Op = "visit"
	// Series returns the number of series that the metrics have.
	Series Op = "series"

	// Join starts the manager of a Replica or of the whole operator, and doesn't wait.
	Join Op = "join"
	// Leads returns 1 if the replica has been elected, and else 0.
	Leads Op = "leads"
	// Received returns the bytes that were read from all connections to the server.
	Received Op = "received"
	// Inflated returns the bytes that were read from the bodies of all responses, after gzip is undone.
	Inflated Op = "inflated"
	// EndWatch ends the watch of Pods as the server does after a few minutes, so that it is resumed.
	EndWatch Op = "end-watch"
	// Cached returns how many Pods the cache holds.
	Cached Op = "cached"
	// ServerReads returns how many reads the cache has passed on to the server.
	ServerReads Op = "server-reads"

	// StartCPUProfile begins a CPU profile at Path.
	StartCPUProfile Op = "start-cpu-profile"
	// StopCPUProfile ends that profile.
	StopCPUProfile Op = "stop-cpu-profile"
	// HeapProfile writes a heap profile to Path.
	HeapProfile Op = "heap-profile"
)

// Request asks for one operation.
type Request struct {
	Op         Op
	Count      int         `json:",omitempty"`
	Path       string      `json:",omitempty"`
	Selections []Selection `json:",omitempty"`
	Member     Member      `json:",omitzero"`
	Query      Query       `json:",omitzero"`
}

// Selection is a label, and how many objects have it.
type Selection struct {
	Label, Value string
	Matches      int
}

// Reply is the outcome of a Request.
type Reply struct {
	Value float64
	Error string `json:",omitempty"`
}
