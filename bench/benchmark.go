package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/report"
)

// benchmark runs the chosen cases, one cluster at a time.
type benchmark struct {
	options
	log      *log.Logger
	figures  *report.Results
	binaries map[string]string
}

// run prints what it has measured even if a later case fails.
func (b *benchmark) run(ctx context.Context, stdout io.Writer) (err error) {
	b.figures = &report.Results{}
	if b.results != "" {
		if b.figures, err = report.Load(b.results); err != nil {
			return err
		}
	}
	if b.pages != "" {
		if err := b.pages.Check(regions); err != nil {
			return err
		}
	}
	if b.profileDir != "" {
		if err := os.MkdirAll(b.profileDir, 0o755); err != nil {
			return err
		}
	}

	err = b.runCases(ctx)
	var sectionOrder []string
	for _, region := range regions {
		sectionOrder = append(sectionOrder, region.Sections...)
	}
	slices.SortFunc(b.figures.Sections, func(x, y *report.Section) int {
		return slices.Index(sectionOrder, x.ID) - slices.Index(sectionOrder, y.ID)
	})
	if slices.ContainsFunc(b.figures.Sections, func(s *report.Section) bool { return len(s.Rows) > 0 }) {
		fmt.Fprint(stdout, b.figures.Markdown())
	}
	if err != nil || b.pages == "" {
		return err
	}
	return b.pages.Publish(regions, b.figures)
}

func (b *benchmark) runCases(ctx context.Context) error {
	shared := slices.DeleteFunc(slices.Clone(b.cases), func(c benchCase) bool { return c.apart != nil })
	if b.all && b.contents.Templates != nil {
		withTemplates := b.contents
		b.contents.Templates, b.contents.TemplatesName = nil, ""
		if err := b.runShared(ctx, b.contents, shared); err != nil {
			return err
		}
		core := slices.DeleteFunc(shared, func(c benchCase) bool { return !c.core })
		if err := b.runShared(ctx, withTemplates, core); err != nil {
			return err
		}
	} else if len(shared) > 0 {
		if err := b.runShared(ctx, b.contents, shared); err != nil {
			return err
		}
	}
	for _, c := range b.cases {
		if c.apart != nil {
			if err := b.runCase(c.name, func() error { return c.apart(b, ctx) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// runShared runs cases on the main cluster.
func (b *benchmark) runShared(ctx context.Context, contents cluster.Contents, cases []benchCase) error {
	run := func(c *cluster.Cluster) error {
		trials, err := b.trials(ctx, c, contents.Resources)
		if err != nil {
			return err
		}
		for _, t := range trials {
			t.section = b.figures.Section(mainSection(c.Templates), describe(len(t.objects.Keys), c.Templates))
			t.describe()
		}
		for _, bc := range cases {
			if bc.once != nil {
				if err := b.runCase(bc.name, func() error { return bc.once(trials[0], ctx) }); err != nil {
					return err
				}
				continue
			}
			for _, t := range trials {
				if err := b.runCase(bc.name+" on "+t.objects.Resource, func() error { return bc.perKind(t, ctx) }); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if b.use == "" {
		return b.withCluster(ctx, contents, run)
	}
	c, err := cluster.Attach(ctx, b.use)
	if err != nil {
		return err
	}
	return errors.Join(run(c), c.Close())
}

func (b *benchmark) runCase(name string, run func() error) error {
	b.log.Printf("measuring %s", name)
	if err := run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if b.results == "" {
		return nil
	}
	return b.figures.Save(b.results)
}

func (b *benchmark) withCluster(ctx context.Context, contents cluster.Contents, use func(*cluster.Cluster) error) error {
	dir := b.serve
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", "vane-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if contents.Objects > 0 {
		b.log.Printf("starting an API server with %s %s", report.Count(contents.Objects), strings.Join(contents.Resources, " and as many "))
	}
	c, err := cluster.Start(ctx, dir, contents)
	if err != nil {
		return err
	}
	return errors.Join(use(c), c.Close())
}

func (b *benchmark) keepServer(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(b.serve, "kubeconfig")); err == nil {
		return fmt.Errorf("%s has a kubeconfig already: name another directory, or remove what a killed server left", b.serve)
	}
	if err := os.MkdirAll(b.serve, 0o700); err != nil {
		return err
	}
	return b.withCluster(ctx, b.contents, func(*cluster.Cluster) error {
		b.log.Printf("ready: measure with --use %s, one run at a time, and stop this with Ctrl-C", b.serve)
		<-ctx.Done()
		return nil
	})
}

func (b *benchmark) describeSetup(ctx context.Context, c *cluster.Cluster) error {
	peer, err := contender.PeerVersion(ctx)
	b.figures.Setup = fmt.Sprintf("Measured on %s (%s/%s), with %s, Kubernetes %s and controller-runtime %s.",
		processor(), runtime.GOOS, runtime.GOARCH, runtime.Version(), c.Version, peer)
	return err
}

// trials returns one for each resource, without a section.
func (b *benchmark) trials(ctx context.Context, c *cluster.Cluster, resources []string) ([]*trial, error) {
	if err := b.describeSetup(ctx, c); err != nil {
		return nil, err
	}
	var trials []*trial
	for _, resource := range resources {
		objects, err := c.Population(ctx, resource)
		if err != nil {
			return nil, err
		}
		trials = append(trials, &trial{benchmark: b, cluster: c, objects: objects})
	}
	return trials, nil
}

func (b *benchmark) binary(ctx context.Context, c contender.Contender, program string) (string, error) {
	key := program + " for " + c.Name
	if b.binaries[key] == "" {
		b.log.Printf("building %s", key)
		path, err := c.Build(ctx, program)
		if err != nil {
			return "", err
		}
		b.binaries[key] = path
	}
	return b.binaries[key], nil
}

func mainSection(templates string) string {
	if templates != "" {
		return templatesSection
	}
	return generatedSection
}

func describe(objects int, templates string) string {
	if templates != "" {
		return report.Count(objects) + " objects from " + templates
	}
	return report.Count(objects) + " generated objects"
}

func processor() string {
	cores := fmt.Sprintf("%d cores", runtime.NumCPU())
	if model := processorModel(); model != "" {
		return cores + " of " + model
	}
	return cores
}
