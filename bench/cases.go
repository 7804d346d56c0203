package main

import (
	"context"

	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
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
)

// regions are the parts of the page, with their tables in order.
var regions = []report.Region{
	{Name: "figures", Sections: []string{wholeSection, generatedSection, templatesSection, largeSection, awkwardSection, minimalSection}, Chart: &chart},
	{Name: "byname", Sections: []string{fewNamesSection, manyNamesSection}},
	{Name: "children", Sections: []string{childrenSection}},
	{Name: "fleet", Sections: []string{fleetSection, roundsSection}},
}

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
	{name: "hot", about: "one object in a tight loop, and UnsafeDisableDeepCopy", perKind: (*trial).hot},
	{name: "update", about: "CPU per update, and memory after five of each object", perKind: (*trial).update, core: true},
	{name: "inspect", about: "what the inspector adds to the CPU per update", perKind: (*trial).inspect},
	{name: "queue", about: "a key through the work queue", once: (*trial).queue},
	{name: "minimal", about: "binary size and idle RSS of the smallest operator", once: (*trial).minimal},
	{name: "whole", about: "a whole operator: its start, a stream of changes, and a restart", apart: (*benchmark).whole},
	{name: "small", about: "a cluster of 50 objects", apart: (*benchmark).small},
	{name: "secrets", about: "Secrets of random bytes, up to 1 MiB", apart: (*benchmark).secrets},
	{name: "byname", about: "a few of many large Secrets, and many small ones, each read by name", apart: (*benchmark).byName},
	{name: "children", about: "six children for each owner: made, at rest, in a restart and changed", apart: (*benchmark).children},
	{name: "fleet", about: "many clusters of 50 Pods, and clusters that come and go", apart: (*benchmark).fleet},
	{name: "large", about: "ten times the objects, and a relist; Pods, unless --kinds is given", apart: (*benchmark).large},
}

// The targets: the most that Vane may cost, as a share of the peer.
const (
	memoryTarget      = 0.10
	peakRSSTarget     = 0.25
	startTarget       = 0.50
	listByLabelTarget = 0.10
	listAllTarget     = 1.0
	updateTarget      = 0.7
	predicateTarget   = 1.0
	queueTarget       = 0.15
	awkwardTarget     = 1.10
	byNameTarget      = 0.05
	fleetTarget       = 0.20
	wholeCPUTarget    = 0.5
	// parity is for every other row in which the two do the same job.
	parity = 1.0
)

var getTargets = map[string]float64{protocol.Pods: 0.8, protocol.Shards: 1.0}

// The targets that compare Vane with itself.
const (
	scalingTarget = 1.3
	relistTarget  = 2.0
	inspectTarget = 1.05
	roundsTarget  = 1.05
)

var chart = report.Chart{Section: generatedSection, Groups: []report.Group{
	{Title: "Memory", Bars: []report.Bar{
		{Row: "pods/memory", Label: "per cached Pod"},
		{Row: "shards/memory", Label: "per cached custom resource"},
		{Row: "pods/peak-rss", Label: "peak RSS growth, start on Pods"},
	}},
	{Title: "CPU", Bars: []report.Bar{
		{Row: "pods/start", Label: "start on Pods"},
		{Row: "shards/start", Label: "start on custom resources"},
		{Row: "pods/get", Label: "Get of a Pod"},
		{Row: "shards/get", Label: "Get of a custom resource"},
		{Row: "pods/list-by-label", Label: "List of Pods by label"},
		{Row: "pods/list-all", Label: "List of all Pods"},
		{Row: "pods/update", Label: "Pod update, event to reconcile"},
		{Row: "shards/update", Label: "custom resource update"},
	}},
	{Title: "Time", Bars: []report.Bar{{Row: "queue", Label: "key through the work queue"}}},
}}
