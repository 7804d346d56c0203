package main

import (
	"context"

	"github.com/vane/vane/bench/internal/protocol"
)

// The tables of the report.
const (
	wholeSection     = "whole"
	generatedSection = "generated"
	templatesSection = "templates"
	awkwardSection   = "awkward"
	largeSection     = "large"
	minimalSection   = "minimal"
	fewNamesSection  = "few-names"
	manyNamesSection = "many-names"
	childrenSection  = "children"
	fleetSection     = "fleet"
	roundsSection    = "rounds"
	scaleSection     = "scale"
)

// benchCase is something to measure. It has one of the three functions.
type benchCase struct {
	name, about string

	// perKind and once run on the main cluster.
	perKind, once func(*trial, context.Context) error
	// apart starts a cluster of its own.
	apart func(*benchmark, context.Context) error

	// core marks the cases that --all repeats on templates.
	core bool
}

// allCases has those that change the main cluster's objects after those that don't.
var allCases = []benchCase{
	{name: "start", about: "memory per object, peak RSS and CPU of the start", perKind: (*trial).start, core: true},
	{name: "paged", about: "the start, on a server that refuses streaming lists", perKind: (*trial).paged, core: true},
	{name: "read", about: "Get, List by label and List of all", perKind: (*trial).read, core: true},
	{name: "hot", about: "one object in a tight loop, UnsafeDisableDeepCopy, and unstructured objects", perKind: (*trial).hot},
	{name: "update", about: "CPU per update, and memory after five of each object", perKind: (*trial).update, core: true},
	{name: "inspect", about: "what the inspector adds to the CPU per update", perKind: (*trial).inspect},
	{name: "queue", about: "a key through the work queue", once: (*trial).queue},
	{name: "minimal", about: "binary size and idle RSS of the smallest operator", once: (*trial).minimal},
	{name: "whole", about: "a whole operator: its start, a stream of changes, and a restart", apart: (*benchmark).whole},
	{name: "small", about: "a cluster of 50 objects", apart: (*benchmark).small},
	{name: "secrets", about: "Secrets of random bytes, up to 1 MiB", apart: (*benchmark).secrets},
	{name: "bulky", about: "a Secret or ConfigMap of 1 MB in a tight loop", apart: (*benchmark).bulky},
	{name: "byname", about: "a few of many large Secrets, and many small ones, each read by name", apart: (*benchmark).byName},
	{name: "children", about: "six children for each owner: made, at rest, in a restart and changed", apart: (*benchmark).children},
	{name: "fleet", about: "many clusters of 50 Pods, and clusters that come and go", apart: (*benchmark).fleet},
	{name: "scale", about: "Lists in a small namespace, pages and updates of a label, as the kind grows a hundredfold", apart: (*benchmark).scale},
	{name: "large", about: "ten times the objects, with a paged start and a relist; Pods, unless --kinds is given", apart: (*benchmark).large},
}

// The targets: the most that Vane may cost, as a share of the peer. That of every other row is 1.
const (
	wholeCPUTarget      = 0.50
	peakRSSTarget       = 0.25
	startTarget         = 0.35
	getTarget           = 0.70
	listByLabelTarget   = 0.10
	listAllTarget       = 0.70
	updateTarget        = 0.45
	predicateTarget     = 0.70
	updatedMemoryTarget = 0.10
	queueTarget         = 0.15
	byNameTarget        = 0.05
	fleetTarget         = 0.20
)

var memoryTargets = map[string]float64{protocol.Pods: 0.05, protocol.Shards: 0.06}

// The targets that compare Vane with itself.
const (
	scalingTarget = 1.3
	relistTarget  = 2.0
	inspectTarget = 1.05
	roundsTarget  = 1.05
)
