// Package migrate moves Go modules from controller-runtime to Vane.
//
// A migration is planned, checked and only then applied. Until the last step
// the new files exist in memory and in a scratch directory, and the go command
// sees them through its -overlay and -modfile flags.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	oldModule  = "sigs.k8s.io/controller-runtime"
	vaneModule = "github.com/vane/vane"
)

// ErrIncompatible means that the migrated code would not compile.
var ErrIncompatible = errors.New("the code would not compile with Vane")

// Options are the settings of one migration.
type Options struct {
	// Dir holds the modules to migrate, at any depth.
	Dir string
	// Local is a checkout of Vane for a replace directive to point at.
	Local string
	// Version is the version of Vane to require if Local is empty. Without
	// either, the modules keep the Vane that they have, or get the latest.
	Version string
	// KeepImports leaves the Go files as they are, so that they use Vane through
	// its drop-in.
	KeepImports bool
	// DryRun prints the diff instead of applying it.
	DryRun bool
	// Force applies the migration even if its result does not compile.
	Force bool
}

// migration is the state of one call to Run.
type migration struct {
	tree    *tree
	target  target
	scratch string
	changes changeSet
	report  report
}

// Run migrates the modules in opts.Dir and tells out what it did and what is
// left to do by hand. If it returns an error, the tree is as it was.
func Run(ctx context.Context, opts Options, out io.Writer) error {
	t, err := scanTree(opts.Dir, opts.KeepImports)
	if err != nil {
		return err
	}
	for _, mod := range t.modules {
		if mod.workspace, err = workspaceOf(ctx, mod); err != nil {
			return err
		}
	}
	modules := t.affectedModules()
	if len(modules) == 0 {
		fmt.Fprintf(out, "Nothing to migrate: no module in %s imports controller-runtime.\n", opts.Dir)
		return nil
	}
	scratch, err := os.MkdirTemp("", "vane-migrate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	m := &migration{tree: t, scratch: scratch, changes: changeSet{root: t.root}}
	if m.target, err = chooseTarget(ctx, opts, modules, scratch); err != nil {
		return err
	}
	if err := m.plan(ctx, modules, out); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}

	if opts.DryRun {
		m.changes.printDiff(out)
	}
	m.report.print(out)
	if len(m.report.problems) > 0 && !opts.Force {
		return fmt.Errorf("%w, so nothing was changed; fix the places above, or pass --force to migrate anyway", ErrIncompatible)
	}
	switch {
	case m.changes.empty():
		fmt.Fprintln(out, "\nAlready migrated: nothing to change.")
	case opts.DryRun:
		fmt.Fprintf(out, "\nDry run: would change %s.\n", m.changes.summary())
	default:
		if err := m.changes.apply(ctx); err != nil {
			return err
		}
		fmt.Fprintf(out, "\nChanged %s.\n", m.changes.summary())
	}
	return nil
}

// plan fills in the changes and the report, and writes only to scratch.
func (m *migration) plan(ctx context.Context, modules []*module, progress io.Writer) error {
	for _, mod := range modules {
		for _, src := range mod.sources {
			m.changes.setFile(src.target, src.before, src.after)
		}
	}
	for _, mod := range modules {
		fmt.Fprintf(progress, "Resolving the requirements of %s\n", m.tree.rel(mod.goModPath()))
		if err := m.updateModule(ctx, mod); err != nil {
			return fmt.Errorf("%s: %w", m.tree.rel(mod.goModPath()), err)
		}
	}
	workspaces, err := m.updateWorkspaces(modules)
	if err != nil {
		return err
	}
	for _, mod := range modules {
		fmt.Fprintf(progress, "Type-checking %s\n", mod.path)
		if err := m.typeCheck(ctx, mod, workspaces[mod]); err != nil {
			return fmt.Errorf("type-check %s: %w", mod.path, err)
		}
	}
	return m.reviewOtherFiles()
}
