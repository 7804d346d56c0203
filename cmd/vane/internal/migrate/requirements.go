package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// draft is a copy of a module's go.mod and go.sum for the go command to edit.
type draft struct {
	mod *module
	dir string
	// overlay is the flag that shows the go command the migrated tree.
	overlay string
}

func (d *draft) goMod() string { return filepath.Join(d.dir, "go.mod") }
func (d *draft) goSum() string { return filepath.Join(d.dir, "go.sum") }

// run runs a go command, given as in "mod tidy", on the draft.
func (d *draft) run(ctx context.Context, command string, args ...string) ([]byte, error) {
	out, err := runGo(ctx, d.mod.dir, slices.Concat(strings.Fields(command), []string{"-modfile=" + d.goMod(), d.overlay}, args)...)
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", command, err)
	}
	return out, nil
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
	if err := d.edit(func(file *modfile.File) error { return m.target.addTo(file, mod.dir) }); err != nil {
		return err
	}
	if d.overlay, err = writeOverlay(dir, m.overlay()); err != nil {
		return err
	}
	if err := m.hideMissingPackages(ctx, d); err != nil {
		return err
	}
	if err := m.tidy(ctx, d); err != nil {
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

// hideMissingPackages reports the imports of packages that Vane lacks, and
// keeps them from the go command, which would search the network for them.
func (m *migration) hideMissingPackages(ctx context.Context, d *draft) error {
	if _, err := d.run(ctx, "mod download", vaneModule); err != nil {
		return fmt.Errorf("cannot get Vane; to use a checkout of it, pass --local PATH: %w", err)
	}
	out, err := d.run(ctx, "list", "-m", "-mod=mod", "-f={{.Dir}}", vaneModule)
	if err != nil {
		return err
	}
	vaneDir := strings.TrimSpace(string(out))
	missing := func(importPath string) bool {
		if !inModule(importPath, vaneModule) {
			return false
		}
		// Vane's nested modules, such as the bridge, are required on their own.
		if slices.ContainsFunc(d.mod.before.Require, func(r *modfile.Require) bool {
			return r.Mod.Path != vaneModule && inModule(importPath, r.Mod.Path)
		}) {
			return false
		}
		entries, _ := os.ReadDir(filepath.Join(vaneDir, strings.TrimPrefix(importPath, vaneModule)))
		return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" })
	}

	files := m.overlay()
	for _, mod := range m.tree.modules {
		for _, src := range mod.sources {
			for _, imp := range src.imports {
				if !missing(imp.path) {
					continue
				}
				m.report.addMissingPackage(fmt.Sprintf("%s:%d", m.tree.rel(src.path), imp.line), imp.path)
				files[src.path], _, err = rewriteImports(src.path, src.after, func(importPath string) string {
					if missing(importPath) {
						return "unsafe"
					}
					return importPath
				})
				if err != nil {
					return err
				}
			}
		}
	}
	d.overlay, err = writeOverlay(d.dir, files)
	return err
}

// tidy lets the go command settle the requirements. controller-runtime stays
// until then, so that a dependency that needs it keeps the version it had.
func (m *migration) tidy(ctx context.Context, d *draft) error {
	workspace, err := workspaceOf(ctx, d.mod)
	if err != nil {
		return err
	}
	var flags []string
	if workspace != "" {
		// Tidying ignores the workspace, so it cannot find the other members.
		flags = []string{"-e"}
	}
	if _, err := d.run(ctx, "mod tidy", flags...); err != nil {
		return err
	}
	var raised, dropped bool
	err = d.edit(func(file *modfile.File) (err error) {
		if raised, err = m.raiseCompanions(ctx, d.mod.before, file); err != nil {
			return err
		}
		fork := replacement(d.mod.before, oldModule)
		if dropped = fork != nil && requiredVersion(file, oldModule) == ""; !dropped {
			return nil
		}
		if fork.New.Path != oldModule {
			m.report.warn("%s replaced controller-runtime with %s. What that fork changed is not in Vane.", m.tree.rel(d.mod.goModPath()), fork.New)
		}
		return dropReplacements(file, oldModule)
	})
	if err == nil && (raised || dropped) {
		_, err = d.run(ctx, "mod tidy", flags...)
	}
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
