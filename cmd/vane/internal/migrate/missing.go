package migrate

import (
	"context"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// reportMissingPackages names each import, in the module or a dependency, of an
// unresolved package that Vane lacks or an upgrade removes. It reports whether
// there was one. file is the go.mod with which they were not resolved.
func (m *migration) reportMissingPackages(ctx context.Context, d *draft, file *modfile.File, unresolved []string) (bool, error) {
	causes := map[string]string{}
	for _, path := range unresolved {
		if cause := whyMissing(path, d.mod.before, file); cause != "" {
			causes[migratedPath(path)] = cause
			m.report.missing = append(m.report.missing, path)
		}
	}
	if len(causes) == 0 {
		return false, nil
	}

	const ownWayOut = "Use what takes its place. If that comes only with the upgrade, pass --force and then change the import."
	found := false
	search := func(path, name, wayOut string) {
		fset := token.NewFileSet()
		parsed, err := parser.ParseFile(fset, path, nil, parser.ImportsOnly|parser.SkipObjectResolution)
		if err != nil {
			return // the type check judges such a file
		}
		for _, spec := range parsed.Imports {
			if cause, ok := causes[migratedPath(strings.Trim(spec.Path.Value, "\"`"))]; ok {
				found = true
				m.report.addProblem(problem{fmt.Sprintf("%s:%d", name, fset.Position(spec.Pos()).Line), cause, wayOut})
			}
		}
	}
	for _, path := range d.mod.goFiles {
		search(path, m.tree.rel(path), ownWayOut)
	}
	out, _, err := d.run(ctx, "list", "-e", "-mod=readonly", "-f={{with .Module}}{{if not .Main}}{{.Path}} {{$.ImportPath}} {{$.Dir}}{{end}}{{end}}", "all")
	if err != nil {
		return false, err
	}
	for line := range strings.Lines(string(out)) {
		dependency, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		pkg, dir, _ := strings.Cut(rest, " ")
		entries, _ := os.ReadDir(dir) // a package that cannot be read fails the type check
		for _, entry := range entries {
			switch path := filepath.Join(dir, entry.Name()); {
			case filepath.Ext(path) != ".go":
			case slices.ContainsFunc(m.tree.modules, func(mod *module) bool { return mod.path == dependency && within(mod.dir, dir) }):
				search(path, m.tree.rel(path), ownWayOut)
			default:
				search(path, pkg+"/"+entry.Name(), upgradeDependency(dependency))
			}
		}
	}
	return found, nil
}

// whyMissing blames a package that no module provides on the migration, or
// returns "".
func whyMissing(importPath string, before, after *modfile.File) string {
	if inVane, ok := strings.CutPrefix(migratedPath(importPath), vaneModule+"/"); ok {
		return fmt.Sprintf("Vane, like controller-runtime %s, has no package %s", mirroredVersion, inVane)
	}
	owner := ""
	for _, require := range after.Require {
		if inModule(importPath, require.Mod.Path) {
			owner = max(owner, require.Mod.Path)
		}
	}
	switch from, to := requiredVersion(before, owner), requiredVersion(after, owner); {
	case from != "" && from != to:
		return fmt.Sprintf("the upgrade of %s from %s to %s removes the package %s", owner, from, to, importPath)
	case inModule(owner, "k8s.io"):
		return fmt.Sprintf("%s %s has no package %s", owner, to, importPath)
	}
	return ""
}
