package api

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Timeline is what is remembered of one object: its own reconciles, those that its
// events caused or that wrote it, and its events that a predicate filtered out.
type Timeline struct {
	Now    time.Time `json:"now"`
	Object Object    `json:"object"`
	// ClusterError is why the object's cluster, a member of a fleet, is not ready.
	ClusterError string `json:"clusterError,omitempty"`
	// OtherClusters are those in which an object of that name is known too. The manager's is "".
	OtherClusters []string `json:"otherClusters,omitempty"`
	// Keys has the object's state in each controller that has reconciled it, or is about to.
	Keys []Key `json:"keys"`
	// Notes are the reasons outside the queue why it may not have run.
	Notes []Note `json:"notes,omitempty"`
	// Entries are the newest of Total, or the newest before the number in the request, newest first.
	Entries []Entry `json:"entries"`
	Total   int     `json:"total"`
	// Older counts those that are older still. The parameter "before" gets them, with the value of Before.
	Older  int    `json:"older,omitempty"`
	Before uint64 `json:"before,omitempty"`
}

// Note is a reason why an object is not reconciled by this replica, or not yet.
type Note struct {
	Reason Reason `json:"reason"`
	// Controller is empty unless it concerns only one.
	Controller string `json:"controller,omitempty"`
	// Message is for people, and may change.
	Message string `json:"message"`
}

// Reason is the sort of a Note. More may be added.
type Reason string

// The reasons.
const (
	Standby         Reason = "standby"
	ShardElsewhere  Reason = "otherReplica"
	NotStarted      Reason = "notStarted"
	WatchFailing    Reason = "watchFailing"
	FilteredOut     Reason = "filtered"
	ObjectDeleted   Reason = "deleted"
	ObjectNotCached Reason = "notCached"
	Undecodable     Reason = "undecodable"
	HistoryFull     Reason = "historyFull"
)

// ListClusters names the first of some clusters, for a person to choose from.
func ListClusters(clusters []string) string {
	const most = 10
	var words []string
	for _, name := range clusters[:min(len(clusters), most)] {
		words = append(words, cmp.Or(name, `"" (the manager's)`))
	}
	if len(clusters) > most {
		words = append(words, fmt.Sprintf("and %d more", len(clusters)-most))
	}
	return strings.Join(words, ", ")
}

// Entry has either a Reconcile or a Filtered event.
type Entry struct {
	// Number is unique within the process.
	Number     uint64     `json:"number"`
	Time       time.Time  `json:"time"`
	Controller string     `json:"controller"`
	Reconcile  *Reconcile `json:"reconcile,omitempty"`
	Filtered   *Filtered  `json:"filtered,omitempty"`
}

// Filtered is an event that woke nothing.
type Filtered struct {
	Cause
	// Predicate is the one that rejected it, counted from 1 among those of its source.
	Predicate int `json:"predicate"`
}

// Result is how a reconcile ended.
type Result string

// The results.
const (
	Success       Result = "success"
	Requeue       Result = "requeue"
	RequeueAfter  Result = "requeueAfter"
	Error         Result = "error"
	TerminalError Result = "terminalError" // it is not retried
	Cancelled     Result = "cancelled"     // by a stop, or as its cluster left
)

// Reconcile is one finished reconcile.
type Reconcile struct {
	Key Object `json:"key"`
	// ID is the reconcileID of its log lines. One that logged nothing has none.
	ID     string  `json:"id,omitempty"`
	Causes []Cause `json:"causes"`
	Writes []Write `json:"writes,omitempty"`
	// MoreWrites counts those that were not kept.
	MoreWrites int `json:"moreWrites,omitempty"`

	// Wait counts from its first cause or, for a retry, from the end of its back-off.
	Wait         float64 `json:"waitSeconds"`
	Duration     float64 `json:"seconds"`
	Result       Result  `json:"result"`
	RequeueAfter float64 `json:"requeueAfterSeconds,omitempty"`
	Error        string  `json:"error,omitempty"`
}

// Cause is one reason for a reconcile, or an event that was filtered out.
type Cause struct {
	// Trigger is the word that the metric has for it, such as "update" or "initial_list".
	Trigger string `json:"trigger"`
	// Object is what changed. It has only a kind and a cluster for an initial list or a resync.
	Object *Object `json:"object,omitempty"`
	// Via is the source that passed it on, such as "Owns", or "Owns and TrackReads".
	Via string `json:"via,omitempty"`
	// Others counts further causes of this trigger and source.
	Others int `json:"others,omitempty"`
	// SameAs is the time of an earlier entry of the timeline that has this very event.
	SameAs time.Time `json:"sameAs,omitzero"`
	Change
}

// Change is what a create or an update did, as far as that is known.
type Change struct {
	Manager string `json:"manager,omitempty"`
	// Paths are the first of the changed fields, and MorePaths counts the others.
	Paths     []string `json:"paths,omitempty"`
	MorePaths int      `json:"morePaths,omitempty"`
}

// Write is one write request.
type Write struct {
	Verb        string `json:"verb"`
	Object      Object `json:"object"`
	Version     string `json:"version"` // of the API
	Subresource string `json:"subresource,omitempty"`
	// Outcome is set where the verb and the error alone would mislead.
	Outcome WriteOutcome `json:"outcome,omitempty"`
	Error   string       `json:"error,omitempty"`
}

// WriteOutcome is what a write's response has proved.
type WriteOutcome string

// The outcomes that are worth telling.
const (
	ChangedNothing    WriteOutcome = "changed nothing"
	MayHaveBeenStored WriteOutcome = "may have been stored"
)
