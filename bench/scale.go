package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

const (
	pageSize = 100
	// pagesTarget bounds the cost of all pages, as a multiple of one List without a limit.
	pagesTarget = 1.2
	// relabelled is the most objects that one sample of updates changes.
	relabelled = 2000
)

// namespaceQueries are answered in a namespace as [cluster.Cluster.FillSmallNamespaces] makes it.
var namespaceQueries = []struct {
	id, title string
	protocol.Query
}{
	{"has", "HasLabels", protocol.Query{Labels: "id", Matches: 10}},
	{"lacks", "!key", protocol.Query{Labels: "!pinned", Matches: 8}},
	{"in", "in", protocol.Query{Labels: "rank in (3,4)", Matches: 2}},
	{"none", "a selector that matches nothing", protocol.Query{Labels: "tier,!id"}},
	{"field", "a field index", protocol.Query{Type: cluster.TokenType, Matches: 5}},
	{"several", "notin, !=, > and the index", protocol.Query{Labels: "rank notin (9),tier!=web,rank>4", Type: cluster.TokenType, Matches: 2}},
}

// scale measures what must not grow with the size of a kind, on a cluster that grows tenfold twice.
func (b *benchmark) scale(ctx context.Context) error {
	const size = protocol.SmallNamespaceSize
	fewest := max(1, b.contents.Objects/5/size)
	section := b.figures.Section(scaleSection, fmt.Sprintf("%s to %s small Secrets, ten to a namespace", report.Count(fewest*size), report.Count(100*fewest*size)))
	return b.withCluster(ctx, cluster.Contents{}, func(c *cluster.Cluster) error {
		var bySize []table
		for filled, namespaces := 0, fewest; namespaces <= 100*fewest; filled, namespaces = namespaces, 10*namespaces {
			b.log.Printf("growing to %s Secrets", report.Count(namespaces*size))
			if err := c.FillSmallNamespaces(ctx, filled, namespaces, b.contents.Seed); err != nil {
				return err
			}
			trials, err := b.trials(ctx, c, []string{protocol.Secrets})
			if err != nil {
				return err
			}
			t := trials[0]
			t.section = section
			section.Describe(protocol.Secrets, "They average "+report.Bytes.Format(t.objects.MeanSize())+" as the server stores them.")
			rows, err := t.atScale(ctx, namespaces)
			if err != nil {
				return err
			}
			bySize = append(bySize, rows)
		}
		for i := range bySize[0] {
			section.Put(bySize[0][i], bySize[1][i], bySize[2][i])
			if bySize[0][i].Unit != report.Times {
				section.Put(growth(bySize[0][i], bySize[2][i]))
			}
		}
		return nil
	})
}

// growth divides a figure at the largest size by that at the smallest.
func growth(smallest, largest *report.Row) *report.Row {
	row := &report.Row{ID: largest.ID + "-scaling", Title: "… the last ÷ the first", Unit: report.Times, Target: scalingTarget}
	for _, c := range contender.All {
		if before, ok := smallest.Median(c); ok {
			now, _ := largest.Median(c)
			row.Add(c, now/before)
		}
	}
	return row
}

func (t *trial) atScale(ctx context.Context, namespaces int) (rows table, _ error) {
	f, err := t.synced(ctx, t.rivals(), protocol.Variant{})
	if err != nil {
		return nil, err
	}
	defer f.stop()
	n := len(t.objects.Keys)
	row := func(id, title string, unit report.Unit) *report.Row {
		return rows.row(fmt.Sprint(id, "/", n), title+", among "+report.Count(n), unit)
	}

	// The updates come first, so that the Lists meet a cache that has been in use.
	update := row("update", "CPU per update of one label", report.Nanoseconds)
	if err := t.withCPUProfile(f, update, func() error { return t.relabel(ctx, f, update) }); err != nil {
		return nil, err
	}
	if _, err := f.ask(protocol.Request{Op: protocol.IndexTypes}); err != nil {
		return nil, err
	}
	for _, q := range namespaceQueries {
		list := row(q.id, "CPU of a List in a namespace with "+q.title, report.Nanoseconds)
		if err := t.sampleTimes(f, list, protocol.Request{Op: protocol.ListInNamespace, Query: q.Query, Count: namespaces}); err != nil {
			return nil, err
		}
	}
	if err := t.sampleTimes(f, row("first", "CPU of a List with Limit(1)", report.Nanoseconds), protocol.Request{Op: protocol.ListFirst}); err != nil {
		return nil, err
	}
	// controller-runtime's cache can't go on from a page.
	if i := slices.IndexFunc(f, func(p *contender.Process) bool { return p.Name == contender.Vane.Name }); i >= 0 {
		pages := row("pages", fmt.Sprintf("CPU of all pages of %d ÷ that of one List", pageSize), report.Times)
		pages.Target = pagesTarget
		err = t.withCPUProfile(f[i:i+1], pages, func() error { return t.comparePages(f[i], pages) })
	}
	return rows, err
}

// relabel samples the CPU per update, in operators that have only synced so far.
func (t *trial) relabel(ctx context.Context, f field, row *report.Row) error {
	seen, n := len(t.objects.Keys), min(relabelled, len(t.objects.Keys))
	for range t.runs {
		before, err := f.ask(protocol.Request{Op: protocol.Await, Count: seen})
		if err != nil {
			return err
		}
		var after []float64
		for from := 0; from < n; from += updateBatch {
			to := min(n, from+updateBatch)
			if err := t.objects.Edit(ctx, from, to, cluster.ToggleState); err != nil {
				return err
			}
			seen += to - from
			if after, err = f.ask(protocol.Request{Op: protocol.Await, Count: seen}); err != nil {
				return err
			}
		}
		for i, p := range f {
			row.Add(p.Contender, (after[i]-before[i])/float64(n))
		}
	}
	return f.agree()
}

func (t *trial) comparePages(p *contender.Process, row *report.Row) error {
	for range t.runs {
		paged, err := p.Ask(protocol.Request{Op: protocol.ListPages, Count: pageSize})
		if err != nil {
			return err
		}
		whole, err := p.Ask(protocol.Request{Op: protocol.ListAll})
		if err != nil {
			return err
		}
		row.Add(p.Contender, paged/whole)
	}
	return nil
}
