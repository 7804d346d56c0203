// Package api is the JSON that the inspector serves, to its page and to `vane why`.
// It has names and field paths, and no place for a value of an object.
package api

import "time"

// Root is the path of this version of the API. Fields may be added within a version.
const Root = "/api/v1/"

// Failure is the body of a response that is not 200.
type Failure struct {
	Message string `json:"message"`
}

// Overview is the operator as a whole.
type Overview struct {
	Program     string       `json:"program"`
	Host        string       `json:"host"`
	Started     time.Time    `json:"started"`
	Now         time.Time    `json:"now"`
	Controllers []Controller `json:"controllers"`
	// Attention has the first few keys that are looping, failing or stuck in a reconcile.
	Attention []Key        `json:"attention"`
	Kinds     []CachedKind `json:"kinds"` // without Bytes
	// Clusters has those with a name: those with an error first, and otherwise by name.
	Clusters []Cluster `json:"clusters,omitempty"`
	Replica  Replica   `json:"replica"`
	History  History   `json:"history"`
}

// Cluster is a member of a fleet, or another cluster that has a name.
type Cluster struct {
	Name string `json:"name"`
	// Error is why it is not ready: its status in the fleet or, outside one, a failing watch.
	Error   string `json:"error,omitempty"`
	Objects int    `json:"objects"`
	// Keys counts its keys in each state that has any, in all controllers.
	Keys map[State]int `json:"keys"`
}

// History says how much is remembered.
type History struct {
	Entries    int       `json:"entries"`
	MaxEntries int       `json:"maxEntries"`
	Bytes      int       `json:"bytes"`
	MaxBytes   int       `json:"maxBytes"`
	Oldest     time.Time `json:"oldest,omitzero"`
	// Full says that the oldest entries have had to make room, so that a key may have none left.
	Full bool `json:"full,omitempty"`
}

// Kind is a kind of objects. It is empty for keys that name none.
type Kind struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind,omitempty"`
}

// Object names an object or, without a kind, a controller's key.
type Object struct {
	Kind
	// Cluster is empty for the manager's own, and any other that has no name.
	Cluster   string `json:"cluster,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Controller is the state of one controller. Rates are per second, over the last ten.
type Controller struct {
	Name    string `json:"name"`
	For     Kind   `json:"for"`
	Workers int    `json:"workers"`
	// Started says that its sources have synced and its workers run.
	Started bool     `json:"started"`
	Sources []Source `json:"watches"`

	Depth      int     `json:"depth"`
	Reconciles uint64  `json:"reconciles"`
	Errors     uint64  `json:"errors"`
	Rate       float64 `json:"rate"`
	ErrorRate  float64 `json:"errorRate"`
	// Keys counts the keys in each state. A key can be in several.
	Keys map[State]int `json:"keys"`
	// LostWakeUps counts, by the event's kind, the keys that were queued for a replica which doesn't get that event.
	LostWakeUps map[string]uint64 `json:"lostWakeUps,omitempty"`
	// Samples has one element a second, oldest first.
	Samples []Sample `json:"samples"`
}

// Source is one source of a controller's events. An event counts once for each key
// that it wakes, or once if it is filtered out.
type Source struct {
	Kind
	// Cluster is set if its events have come from a named cluster, to keys that are in none.
	Cluster      string  `json:"cluster,omitempty"`
	Via          string  `json:"via"`
	Events       uint64  `json:"events"` // the filtered ones too
	Filtered     uint64  `json:"filtered"`
	Rate         float64 `json:"rate"`
	FilteredRate float64 `json:"filteredRate"`
}

// Sample describes the reconciles that ended in one second, and the queue at its end.
type Sample struct {
	Depth       int     `json:"depth,omitempty"`
	Reconciles  int     `json:"reconciles,omitempty"`
	Errors      int     `json:"errors,omitempty"`
	MeanSeconds float64 `json:"meanSeconds,omitempty"`
	MaxSeconds  float64 `json:"maxSeconds,omitempty"`
	MeanWait    float64 `json:"meanWaitSeconds,omitempty"`
}

// State is something noteworthy about a key.
type State string

// The states of a key.
const (
	Looping    State = "looping"
	Failing    State = "failing"    // its last reconcile returned an error
	BackingOff State = "backingOff" // its retry is not due yet
	Running    State = "running"
	Queued     State = "queued"    // it is due, and waits for a worker, or for the end of its own run
	Scheduled  State = "scheduled" // it waits for a timer, or is slowed
)

// States lists them all.
var States = []State{Looping, Failing, BackingOff, Running, Queued, Scheduled}

// Absence is why this replica has no object of a name.
type Absence string

// The absences.
const (
	Deleted      Absence = "deleted" // or it has left the cache's selectors
	NotCached    Absence = "notCached"
	OtherReplica Absence = "otherReplica" // its shard is not with this one
)

// Key is a key of a controller.
type Key struct {
	Controller string `json:"controller"`
	Object
	States []State `json:"states,omitempty"`
	// Last is when its latest reconcile began.
	Last time.Time `json:"last,omitzero"`
	// Running is for how long that one has been running, if it still is.
	Running float64 `json:"runningSeconds,omitempty"`
	// Failures counts the reconciles that have failed in a row, and Error is the last one's.
	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
	// Terminal says that this error is not retried.
	Terminal bool  `json:"terminal,omitempty"`
	Loop     *Loop `json:"loop,omitempty"`
	// Next is nil unless a run is pending.
	Next   *NextRun `json:"next,omitempty"`
	Absent Absence  `json:"absent,omitempty"`
}

// NextRun is the pending run of a key that is queued, backing off or scheduled.
type NextRun struct {
	// Due is when it is due or, for a key that is queued, since when.
	Due      time.Time `json:"due,omitzero"`
	Priority int       `json:"priority,omitempty"`
	// Slowed says that an event is delayed, because of a hot loop or to check for one.
	Slowed bool `json:"slowed,omitempty"`
	// CustomQueue says that the program's own queue has the key. All this is then only what
	// that queue was asked for, with no priority, no position, and no time for a retry.
	CustomQueue bool `json:"customQueue,omitempty"`
	// Causes and Position are set only in a Timeline.
	Causes   []Cause   `json:"causes,omitempty"`
	Position *Position `json:"position,omitempty"`
}

// Position is where a key stands among those that are queued.
type Position struct {
	// Ahead estimates how many keys of its priority will run first. Higher counts those of higher priorities.
	Ahead  int `json:"ahead"`
	Higher int `json:"higher,omitempty"`
	// OtherNamespaces counts those, in all clusters, that take turns with the key's.
	OtherNamespaces int `json:"otherNamespaces,omitempty"`
	Workers         int `json:"workers"`
	// ClusterWorkers, if set, is how many of those the key's cluster may have now: few if it
	// is slow, and none while it is not ready or rests.
	ClusterWorkers *int `json:"clusterWorkers,omitempty"`
}

// Loop describes a hot loop.
type Loop struct {
	Rewrites Object   `json:"rewrites,omitzero"`
	Paths    []string `json:"paths,omitempty"`
	// Contested says that another writer changes those fields too. Rival is its field manager.
	Contested bool   `json:"contested,omitempty"`
	Rival     string `json:"rival,omitempty"`
	// Suspected says that the key still runs at full speed, since its work may yet end.
	Suspected bool `json:"suspected,omitempty"`
}

// Keys are the first of Total keys: those in trouble, and then the others by name.
type Keys struct {
	Now   time.Time `json:"now"`
	Total int       `json:"total"`
	Keys  []Key     `json:"keys"`
	// Others are the first of OthersTotal objects that match too and have a timeline, but are no
	// key, such as children. A request for one controller or state has none.
	Others      []Other `json:"others,omitempty"`
	OthersTotal int     `json:"othersTotal,omitempty"`
	// Notes say that other replicas have keys which this one doesn't show.
	Notes []Note `json:"notes,omitempty"`
}

// Other is an object that has caused a reconcile, was written by one, or had an event filtered out.
type Other struct {
	Object
	// Last is the time of its newest entry.
	Last   time.Time `json:"last"`
	Absent Absence   `json:"absent,omitempty"`
}

// CachedKind describes one informer.
type CachedKind struct {
	Kind
	Cluster string `json:"cluster,omitempty"`
	Version string `json:"version"`
	// Form is "protobuf", "json" or "metadata".
	Form    string `json:"form"`
	Synced  bool   `json:"synced"`
	Objects int    `json:"objects"`
	// Bytes is the size of the records, without their indexes.
	Bytes int `json:"bytes,omitempty"`
	// Silence is how long its quietest watch has heard nothing from the server.
	Silence float64 `json:"silenceSeconds"`
	// Error is why a watch is failing.
	Error string `json:"error,omitempty"`
	// Undecodable counts the objects that don't fit their Go type, and Examples names the first few.
	Undecodable int      `json:"undecodable"`
	Examples    []Object `json:"undecodableObjects,omitempty"`
}

// Replica is this process's place among the operator's replicas. It is empty without
// leader election.
type Replica struct {
	Identity string  `json:"identity,omitempty"`
	Lease    string  `json:"lease,omitempty"`
	Holder   string  `json:"holder,omitempty"`
	Shards   []Shard `json:"shards,omitempty"`
}

// Shard is one replica's share of a sharded controller. It has no Holder if the
// controller's slots have yet to be assigned.
//
// With ByNamespace it is a share of the namespaces. Controller then lists all that follow it, and
// Count is zero, since the number of those slots says nothing of how many namespaces are in them.
type Shard struct {
	Controller  string `json:"controller"`
	ByNamespace bool   `json:"byNamespace,omitempty"`
	Holder      string `json:"holder,omitempty"`
	Count       int    `json:"count"`
	Slots       string `json:"slots,omitempty"` // as ranges, such as "0-255,300"
}
