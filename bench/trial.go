package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
)

// trial measures one kind on one cluster, for one section of the report.
type trial struct {
	*benchmark
	cluster *cluster.Cluster
	objects *cluster.Population
	section *report.Section
}

var nouns = map[string]string{protocol.Pods: "Pod", protocol.Shards: "custom resource", protocol.Secrets: "Secret", protocol.ConfigMaps: "ConfigMap"}

func (t *trial) count() float64 { return float64(len(t.objects.Keys)) }

func (t *trial) describe() {
	t.section.Describe(t.objects.Resource, fmt.Sprintf("The %s %ss belong to %s workloads, and average %s as the server stores them.",
		report.Count(len(t.objects.Keys)), nouns[t.objects.Resource], report.Count(t.objects.Workloads()), report.Bytes.Format(t.objects.MeanSize())))
}

// row returns an empty row. Its title has a %s for the kind's name. A target of 0 is the default, as in [report.Row].
func (t *trial) row(id, title string, unit report.Unit, target float64) *report.Row {
	resource := t.objects.Resource
	return &report.Row{ID: resource + "/" + id, Title: fmt.Sprintf(title, nouns[resource]), Unit: unit, Target: target}
}

// rivals are Vane and the peer, as far as they were chosen. The lesser cases have only these.
func (b *benchmark) rivals() []contender.Contender { return b.chosen(contender.Vane, contender.Peer) }

// chosen returns those of a case's contenders that the user has asked for.
func (b *benchmark) chosen(among ...contender.Contender) []contender.Contender {
	return slices.DeleteFunc(slices.Clone(b.contenders), func(c contender.Contender) bool { return !slices.Contains(among, c) })
}

// launch starts an operator process, which does nothing yet.
func (t *trial) launch(ctx context.Context, c contender.Contender, variant protocol.Variant) (*contender.Process, error) {
	binary, err := t.binary(ctx, c, "operator")
	if err != nil {
		return nil, err
	}
	settings := protocol.Settings{Resource: t.objects.Resource, Keys: t.objects.Keys, Variant: variant, Profiled: t.profileDir != ""}
	return c.Run(ctx, binary, t.cluster.Kubeconfig, settings)
}

// field is some operators that run side by side.
type field []*contender.Process

// synced starts an operator for each contender, and has each reconcile all objects.
func (t *trial) synced(ctx context.Context, contenders []contender.Contender, variant protocol.Variant) (field, error) {
	var f field
	for _, c := range contenders {
		p, err := t.launch(ctx, c, variant)
		if err == nil {
			_, err = p.Ask(protocol.Request{Op: protocol.Start})
		}
		if err != nil {
			f.stop()
			return nil, err
		}
		f = append(f, p)
	}
	return f, nil
}

func (f field) stop() {
	for _, p := range f {
		p.Stop()
	}
}

// ask puts a request to each operator in turn.
func (f field) ask(req protocol.Request) ([]float64, error) {
	values := make([]float64, len(f))
	for i, p := range f {
		var err error
		if values[i], err = p.Ask(req); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// agree fails if operators that should read the same objects don't.
func (f field) agree() error {
	whole := slices.DeleteFunc(slices.Clone(f), func(p *contender.Process) bool { return p.Lossy })
	digests, err := whole.ask(protocol.Request{Op: protocol.Digest})
	if err != nil {
		return err
	}
	for i, digest := range digests {
		if digest != digests[0] {
			return fmt.Errorf("%s and %s read different objects from their caches", whole[0].Name, whole[i].Name)
		}
	}
	return nil
}

// sample adds to row what each operator answers, divided by per.
func (f field) sample(row *report.Row, req protocol.Request, per float64) error {
	values, err := f.ask(req)
	for i, value := range values {
		row.Add(f[i].Contender, value/per)
	}
	return err
}

// sampleMemory adds each operator's memory per object to row.
func (t *trial) sampleMemory(f field, row *report.Row) error {
	if err := f.sample(row, protocol.Request{Op: protocol.Memory}, t.count()); err != nil {
		return err
	}
	return t.profile(f, row, protocol.HeapProfile, "heap")
}

// sampleTimes takes all runs of a timed request. The operators take turns, so
// that a change in the machine's load touches them alike.
func (t *trial) sampleTimes(f field, row *report.Row, req protocol.Request) error {
	return t.withCPUProfile(f, row, func() error {
		for range t.runs {
			if err := f.sample(row, req, 1); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *trial) withCPUProfile(f field, row *report.Row, work func() error) error {
	if err := t.profile(f, row, protocol.StartCPUProfile, "cpu"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return t.profile(f, row, protocol.StopCPUProfile, "cpu")
}

// profile does nothing unless profiles were asked for.
func (t *trial) profile(f field, row *report.Row, op protocol.Op, what string) error {
	if t.profileDir == "" {
		return nil
	}
	for _, p := range f {
		name := fmt.Sprintf("%s-%s-%s.%s.pprof", t.section.ID, strings.ReplaceAll(row.ID, "/", "-"), p.Name, what)
		if _, err := p.Ask(protocol.Request{Op: op, Path: filepath.Join(t.profileDir, name)}); err != nil {
			return err
		}
	}
	return nil
}
