package migrate

import (
	"context"
	"errors"
	"go/version"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// workspaceOf returns the go.work that mod is built with, or "".
func workspaceOf(ctx context.Context, mod *module) (string, error) {
	// The answer needs no other toolchain, whatever a go.mod asks for.
	out, _, err := runGoWith(ctx, mod.dir, []string{"GOTOOLCHAIN=local"}, "env", "GOWORK")
	path := strings.TrimSpace(string(out))
	if err != nil || path == "" || path == "off" {
		return "", err
	}
	_, file, err := readWorkspace(path)
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(file.Use, func(use *modfile.Use) bool { return resolveDir(filepath.Dir(path), use.Path) == mod.dir }) {
		return "", nil
	}
	return path, nil
}

func readWorkspace(path string) ([]byte, *modfile.WorkFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	file, err := modfile.ParseWork(path, data, nil)
	return data, file, err
}

// updateWorkspaces plans the go.work files of the modules, and returns for each
// module the value of GOWORK to type-check it with.
func (m *migration) updateWorkspaces(modules []*module) (map[*module]string, error) {
	gowork := map[*module]string{}
	members := map[string][]*module{}
	for _, mod := range modules {
		gowork[mod] = "off"
		if mod.workspace != "" {
			members[mod.workspace] = append(members[mod.workspace], mod)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(members)) {
		file, err := m.updateWorkspace(path, members[path])
		if err != nil {
			return nil, err
		}
		standIn, err := m.copyWorkspace(path, file)
		if err != nil {
			return nil, err
		}
		for _, mod := range members[path] {
			gowork[mod] = standIn
		}
	}
	return gowork, nil
}

// updateWorkspace raises the Go version of a workspace to that of its members.
func (m *migration) updateWorkspace(path string, members []*module) (*modfile.WorkFile, error) {
	data, file, err := readWorkspace(path)
	if err != nil {
		return nil, err
	}
	if vendored(filepath.Dir(path)) && !m.changes.empty() {
		m.report.warn("%s has a vendor directory. Run `go work vendor` to bring it up to date.", m.tree.rel(path))
	}
	from := goVersion(file.Go)
	to := from
	for _, mod := range members {
		if needed := goVersion(mod.after.Go); version.Compare("go"+needed, "go"+to) > 0 {
			to = needed
		}
	}
	if to == from {
		return file, nil
	}
	if err := file.AddGoStmt(to); err != nil {
		return nil, err
	}
	if !within(m.tree.root, path) {
		m.report.warn("%s needs Go %s now. Run `go work use` to say so.", path, to)
		return file, nil
	}
	_, style := plainText(data)
	formatted, _ := plainText(modfile.Format(file.Syntax))
	m.changes.setFile(path, data, style.restore(formatted))
	m.report.upgrades = append(m.report.upgrades, m.tree.rel(path)+": go "+from+" -> "+to)
	return file, nil
}

// copyWorkspace writes an equivalent of file to scratch, because the go command
// updates the go.work.sum beside any workspace that it loads.
func (m *migration) copyWorkspace(path string, file *modfile.WorkFile) (string, error) {
	base := filepath.Dir(path)
	standIn := &modfile.WorkFile{Syntax: &modfile.FileSyntax{}}
	errs := []error{standIn.AddGoStmt(goVersion(file.Go))}
	for _, use := range file.Use {
		standIn.AddNewUse(resolveDir(base, use.Path), "")
	}
	for _, replace := range file.Replace {
		to := replace.New
		if to.Version == "" {
			to.Path = resolveDir(base, to.Path)
		}
		errs = append(errs, standIn.AddReplace(replace.Old.Path, replace.Old.Version, to.Path, to.Version))
	}
	sums, err := readIfExists(path + ".sum")
	if err := errors.Join(append(errs, err)...); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(m.scratch, "workspace-")
	if err != nil {
		return "", err
	}
	copied := filepath.Join(dir, "go.work")
	return copied, errors.Join(os.WriteFile(copied, modfile.Format(standIn.Syntax), 0o600), os.WriteFile(copied+".sum", sums, 0o600))
}
