package main

import (
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/report"
)

// regions are the parts of the scorecard, with their tables in order and what the overview shows of them.
var regions = []report.Region{
	{Name: "whole", Sections: []string{wholeSection}, Overview: report.Overview{Chart: &chart, Also: contender.Children, Rows: []report.Pick{
		{Section: wholeSection, Row: "all", Label: "CPU"},
		{Section: wholeSection, Row: "all-peak-rss", Label: "peak RSS"},
		{Section: wholeSection, Row: "all-requests", Label: "requests"},
		{Section: wholeSection, Row: "stream-median", Label: "from a change to its status, median"},
		{Section: wholeSection, Row: "stream-p99", Label: "… 99th percentile"},
	}}},
	{Name: "single", Sections: []string{generatedSection, templatesSection, largeSection, awkwardSection, minimalSection}, Overview: report.Overview{Rows: []report.Pick{
		{Section: generatedSection, Row: "pods/memory", Label: "memory per Pod"},
		{Section: generatedSection, Row: "shards/memory", Label: "memory per custom resource"},
		{Section: generatedSection, Row: "pods/start", Label: "start on Pods"},
		{Section: generatedSection, Row: "shards/start", Label: "start on custom resources"},
		{Section: generatedSection, Row: "pods/get", Label: "Get of a Pod"},
		{Section: generatedSection, Row: "shards/get", Label: "Get of a custom resource"},
		{Section: generatedSection, Row: "pods/list-by-label", Label: "List of a workload's Pods, by label"},
		{Section: generatedSection, Row: "pods/list-all", Label: "List of all Pods"},
		{Section: generatedSection, Row: "pods/update", Label: "update of a Pod, from event to reconcile"},
		{Section: generatedSection, Row: "shards/update", Label: "update of a custom resource"},
	}}},
	{Name: "scale", Sections: []string{scaleSection}},
	{Name: "byname", Sections: []string{fewNamesSection, manyNamesSection}, Overview: report.Overview{Sentences: []report.Pick{
		{Section: fewNamesSection, Row: "memory", Label: "With %s, an operator holds %s against %s."},
		{Section: manyNamesSection, Row: "memory", Label: "With %s, it holds %s for each against %s."},
	}}},
	{Name: "children", Sections: []string{childrenSection}},
	{Name: "fleet", Sections: []string{fleetSection, roundsSection}, Overview: report.Overview{Sentences: []report.Pick{
		{Section: fleetSection, Row: "memory", Label: "With %s, each cluster takes %s against %s."},
	}}},
}

var chart = report.Chart{Section: wholeSection, Groups: []report.Group{
	{Title: "Start, changes, restart", Bars: []report.Bar{
		{Row: "all", Label: "CPU"},
		{Row: "all-peak-rss", Label: "peak RSS"},
		{Row: "all-requests", Label: "requests"},
	}},
	{Title: "Change to status", Bars: []report.Bar{
		{Row: "stream-median", Label: "median"},
		{Row: "stream-p99", Label: "99th percentile"},
	}},
}}
