package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/vane/vane/cmd/vane/internal/filewatch"
	"github.com/vane/vane/cmd/vane/internal/gorun"
	"github.com/vane/vane/internal/localcluster/controlplane"
)

// inputs are what a run of the command depends on.
type inputs struct {
	filewatch.Sources
	environment []string
}

// outdate reports whether a command that was started with those inputs must start again.
// If it may be writing the generated files itself, as `make run` does, they don't count.
func (now inputs) outdate(started inputs, mayGenerate bool) bool {
	return !maps.Equal(now.Written, started.Written) || !slices.Equal(now.environment, started.environment) ||
		!mayGenerate && !maps.Equal(now.Generated, started.Generated)
}

func (l *devLoop) watchFiles(ctx context.Context) (err error) {
	var roots, manifests []string
	if len(l.command) > 0 {
		// The present module or workspace, or else the present directory.
		roots = strings.Split(cmp.Or(askGo(ctx, "list", "-m", "-f", "{{.Dir}}"), "."), "\n")
	}
	for _, source := range l.sources {
		if !source.Piped {
			manifests = append(manifests, source.Path)
		}
	}
	if l.files, err = filewatch.New(roots, manifests, l.cluster.Dir.Path); err != nil {
		return err
	}
	if _, err := l.files.Scan(); err != nil {
		l.files.Close()
		return err
	}
	return nil
}

func (l *devLoop) scan(ctx context.Context) inputs {
	var packages []filewatch.Package
	if run, isGoRun := gorun.Parse(l.command); isGoRun {
		packages = filewatch.ListPackages(ctx, run.Go, run.BuildArgs)
	} else if len(l.command) > 0 {
		packages = filewatch.ListPackages(ctx, "go", []string{"./..."})
	}
	sources, err := l.files.Scan(packages...)
	if err != nil {
		l.say("%v", err)
	}
	return inputs{Sources: sources, environment: l.environment()}
}

func (l *devLoop) reload() error {
	var errs []error
	for _, source := range l.sources {
		errs = append(errs, source.Reload())
	}
	return errors.Join(errs...)
}

// refresh catches up with the files. Manifests come first, since new code may need them.
func (l *devLoop) refresh(ctx context.Context) {
	now, held := l.scan(ctx), l.applier.Held()
	l.report(ctx, l.reload())
	applied, err := l.applier.Apply(ctx, l.sources)
	l.report(ctx, err)
	if !slices.Equal(held, l.applier.Held()) {
		l.announceHeld()
	}

	before := now.environment
	now.environment = l.environment()
	_, isGoRun := gorun.Parse(l.command)
	switch running := l.child != nil; {
	case len(l.command) == 0:
		if !slices.Equal(before, now.environment) {
			l.announceOperator()
		}
	case now.outdate(l.started, running && !isGoRun), applied && !running:
		l.restart(ctx, now)
	}
}

// restart replaces the running command, unless the new one doesn't build.
func (l *devLoop) restart(ctx context.Context, now inputs) {
	if ctx.Err() != nil {
		return
	}
	l.started = now
	next, err := newChild(ctx, l.command, l.cluster.Scratch, l.console)
	if err == nil {
		err = l.replaceChild(ctx, next)
	}
	switch {
	case err != nil && l.child != nil:
		l.report(ctx, fmt.Errorf("%w; the last version runs on", err))
	case err != nil:
		l.report(ctx, fmt.Errorf("%w; waiting for a change", err))
	case l.inspector != "":
		l.say("started; the operator's inspector is at http://%s", l.inspector)
	default:
		l.say("started")
	}
}

func (l *devLoop) replaceChild(ctx context.Context, next *child) error {
	if l.child != nil {
		l.say("restarting")
		l.child.stop(l.console)
		l.child = nil
	}
	variables := append(l.environment(), goTempIn(next.dir))
	if l.inspector = l.chooseInspector(); l.inspector != "" {
		variables = append(variables, "VANE_INSPECT="+l.inspector)
	}
	next.keepTail()
	if err := next.start(ctx, variables); err != nil {
		return err
	}
	l.child = next
	return nil
}

// chooseInspector returns a free address, the usual one if it can, or none if the user has chosen.
func (l *devLoop) chooseInspector() string {
	if os.Getenv("VANE_INSPECT") != "" || l.noInspector {
		return ""
	}
	_, usual, _ := net.SplitHostPort(defaultInspector)
	_, last, _ := net.SplitHostPort(l.inspector)
	for _, port := range []string{cmp.Or(last, usual), "0"} {
		if listener, err := net.Listen("tcp", net.JoinHostPort(controlplane.Loopback, port)); err == nil {
			defer listener.Close()
			return listener.Addr().String()
		}
	}
	return ""
}

func (l *devLoop) commandEnded(ctx context.Context) {
	ended := l.child
	ended.stop(l.console)
	l.child = nil
	// The operator may want that port for itself, or have two managers.
	if _, port, _ := net.SplitHostPort(l.inspector); port != "" && strings.Contains(ended.tail.String(), ":"+port+": bind: ") {
		l.say("the command could not share port %s with the inspector, so it starts again without one", port)
		l.noInspector = true
		l.restart(ctx, l.scan(ctx))
		return
	}
	if _, isGoRun := gorun.Parse(l.command); !isGoRun {
		l.started.Generated = l.scan(ctx).Generated
	}
	status := cmp.Or(statusOf(ended.wait()), error(exitStatus(0)))
	l.report(ctx, fmt.Errorf("the command ended with %w; waiting for a change", status))
}
