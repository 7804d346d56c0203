package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
)

// draft is a copy of a module's go.mod and go.sum for the go command to edit.
type draft struct {
	mod *module
	dir string
	// overlay is the flag that shows the go command the migrated tree.
	overlay string
	// incomplete is whether some imports are known not to resolve.
	incomplete bool
}

func (d *draft) goMod() string { return filepath.Join(d.dir, "go.mod") }
func (d *draft) goSum() string { return filepath.Join(d.dir, "go.sum") }

// run runs a go command, given as in "mod tidy", on the draft.
func (d *draft) run(ctx context.Context, command string, args ...string) (out []byte, log string, err error) {
	args = slices.Concat(strings.Fields(command), []string{"-modfile=" + d.goMod(), d.overlay}, args)
	if out, log, err = runGoWith(ctx, d.mod.dir, []string{"GOWORK=off"}, args...); err != nil {
		return nil, "", fmt.Errorf("go %s: %w", command, err)
	}
	return out, log, nil
}

var packageSearch = regexp.MustCompile(`(?m)^go: finding module for package (\S+)`)

// tidy runs `go mod tidy -e`, and returns the packages for which it found no
// module. Only it sees the imports behind every build tag.
func (d *draft) tidy(ctx context.Context) (unresolved []string, err error) {
	_, log, err := d.run(ctx, "mod tidy", "-e")
	for _, match := range packageSearch.FindAllStringSubmatch(log, -1) {
		if !strings.Contains(log, "go: found "+match[1]+" in ") {
			unresolved = append(unresolved, match[1])
		}
	}
	return unresolved, err
}

func (d *draft) read() (*modfile.File, error) {
	data, err := os.ReadFile(d.goMod())
	if err != nil {
		return nil, err
	}
	return modfile.Parse(d.mod.goModPath(), data, nil)
}

func (d *draft) edit(change func(*modfile.File) error) error {
	file, err := d.read()
	if err != nil {
		return err
	}
	if err := change(file); err != nil {
		return err
	}
	file.Cleanup()
	return os.WriteFile(d.goMod(), modfile.Format(file.Syntax), 0o600)
}

// updateModule plans the go.mod, go.sum and vendor directory of mod.
func (m *migration) updateModule(ctx context.Context, mod *module) error {
	dir, err := os.MkdirTemp(m.scratch, "module-")
	if err != nil {
		return err
	}
	d := &draft{mod: mod, dir: dir}
	goSumPath := filepath.Join(mod.dir, "go.sum")
	goSum, err := readIfExists(goSumPath)
	if err != nil {
		return err
	}
	plainMod, modStyle := plainText(mod.goMod)
	plainSum, sumStyle := plainText(goSum)
	if err := errors.Join(os.WriteFile(d.goMod(), plainMod, 0o600), os.WriteFile(d.goSum(), plainSum, 0o600)); err != nil {
		return err
	}
	if d.overlay, err = writeOverlay(dir, m.overlay()); err != nil {
		return err
	}
	if err := m.resolve(ctx, d); err != nil {
		return err
	}

	if mod.after, err = d.read(); err != nil {
		return err
	}
	newSum, err := os.ReadFile(d.goSum())
	if err != nil {
		return err
	}
	m.changes.setFile(mod.goModPath(), mod.goMod, modStyle.restore(modfile.Format(mod.after.Syntax)))
	m.changes.setFile(goSumPath, goSum, sumStyle.restore(newSum))
	m.reportUpgrades(mod)
	m.reportReplacements(mod)
	return m.updateVendor(ctx, d)
}

// overlay returns the planned content of each changed file.
func (m *migration) overlay() map[string][]byte {
	files := map[string][]byte{}
	for path, change := range m.changes.files {
		files[path] = change.after
	}
	for _, mod := range m.tree.modules {
		for _, src := range mod.sources {
			if after, changed := files[src.target]; changed {
				files[src.path] = after
			}
		}
	}
	return files
}

// resolve adds Vane and its drop-in, lets the go command settle the rest, and
// takes the drop-in out again if nothing needs it.
func (m *migration) resolve(ctx context.Context, d *draft) error {
	err := d.edit(func(file *modfile.File) error { return errors.Join(m.target.addTo(file, d.mod.dir), addDropIn(file)) })
	if err != nil {
		return err
	}
	if _, _, err := d.run(ctx, "mod download", vaneModule, oldModule); err != nil {
		return fmt.Errorf("cannot get Vane and its drop-in; choose another with --version or --local: %w", err)
	}
	if _, err := d.tidy(ctx); err != nil {
		return err
	}

	// Tidying has raised Kubernetes, and Vane too if a dependency needs a newer one.
	err = d.edit(func(file *modfile.File) error {
		return errors.Join(m.raiseCompanions(ctx, d.mod.before, file), addDropIn(file))
	})
	if err != nil {
		return err
	}
	raised, err := d.read()
	if err != nil {
		return err
	}
	unresolved, err := d.tidy(ctx)
	if err != nil {
		return err
	}
	if d.incomplete, err = m.reportMissingPackages(ctx, d, raised, unresolved); err != nil {
		return err
	}

	err = d.edit(func(file *modfile.File) error {
		reason := needsDropIn(d.mod, file, unresolved)
		if reason == "" {
			return dropReplacements(file, oldModule)
		}
		m.report.dropIns = append(m.report.dropIns, m.tree.rel(d.mod.goModPath())+", "+reason)
		return nil
	})
	if err != nil {
		return err
	}
	// Tidying ignores the workspace, so it cannot find the other members.
	_, _, err = d.run(ctx, "mod tidy", "-e="+strconv.FormatBool(d.incomplete || d.mod.workspace != ""))
	return err
}

// readIfExists returns nil for a file that is not there.
func readIfExists(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
