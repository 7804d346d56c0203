package migrate

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// tree is what a directory held when the migration began.
type tree struct {
	root    string // absolute, with no symbolic links
	modules []*module
	// keepImports is whether the Go files are to stay as they are.
	keepImports bool
	// others are the files that the migration does not rewrite as Go: those in
	// other languages, and Go files that the go command ignores.
	others []string
}

// module is one go.mod and the packages below it.
type module struct {
	dir, path string
	goMod     []byte
	// before is goMod parsed. after is its migrated form, and is nil until
	// that is planned, or if the module is not affected.
	before, after *modfile.File
	// workspace is the go.work that it is built with, or "".
	workspace string
	// goFiles are all its Go files, and sources those that name either library.
	goFiles []string
	sources []*source
}

func (m *module) goModPath() string { return filepath.Join(m.dir, "go.mod") }

// source is a Go file that names controller-runtime or Vane.
type source struct {
	path string
	// target is the file to write: path, unless that is a symbolic link.
	target         string
	before, after  []byte
	importsLibrary bool
}

func scanTree(dir string, keepImports bool) (*tree, error) {
	root, err := realDir(dir)
	if err != nil {
		return nil, err
	}
	t := &tree{root: root, keepImports: keepImports}
	if err := t.scanDir(root, nil, false); err != nil {
		return nil, err
	}
	if len(t.modules) > 0 || isFile(filepath.Join(root, "go.mod")) {
		return t, nil
	}
	for up := filepath.Dir(root); up != filepath.Dir(up); up = filepath.Dir(up) {
		if isFile(filepath.Join(up, "go.mod")) {
			return nil, fmt.Errorf("%s is only a part of a module; migrate the whole of it, in %s", dir, up)
		}
	}
	return nil, fmt.Errorf("found no go.mod to migrate in or below %s", dir)
}

// scanDir adds dir, which belongs to mod unless it has a go.mod of its own.
// Below a fixture directory nothing counts as Go code.
func (t *tree) scanDir(dir string, mod *module, fixture bool) error {
	if !fixture && isFile(filepath.Join(dir, "go.mod")) {
		var err error
		if mod, err = readModule(dir); err != nil {
			return err
		}
		switch mod.path {
		case vaneModule, oldModule:
			return nil // a copy of either library is not the user's code
		case "":
			if dir == t.root {
				return fmt.Errorf("%s has no module directive", mod.goModPath())
			}
			mod = nil // an empty go.mod fences a directory off
		default:
			t.modules = append(t.modules, mod)
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		hidden := name[0] == '.' || name[0] == '_'
		switch {
		case !entry.IsDir():
			if mod == nil || fixture || hidden || filepath.Ext(name) != ".go" {
				t.others = append(t.others, path)
			} else {
				err = t.scanSource(path, mod)
			}
		case name == ".git" || name == "vendor" || name == "node_modules" || strings.Contains(name, "@v"):
			// Not the user's files. The last kind is a module cache.
		case name == "testdata" || name[0] == '.':
			err = t.scanDir(path, nil, true)
		case hidden:
			err = t.scanDir(path, nil, fixture)
		default:
			err = t.scanDir(path, mod, fixture)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) scanSource(path string, mod *module) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(target)
	if err != nil {
		return err
	}
	if flaw := textFlaw(data); flaw != "" {
		return fmt.Errorf("%s %s, which the go command rejects", t.rel(path), flaw)
	}
	mod.goFiles = append(mod.goFiles, path)
	if !bytes.Contains(data, []byte(oldModule)) && !bytes.Contains(data, []byte(vaneModule)) {
		return nil
	}
	after, imports, err := rewriteImports(t.rel(path), data)
	if err != nil {
		return err
	}
	if t.keepImports {
		after = data
	}
	if !within(t.root, target) && !bytes.Equal(data, after) {
		return fmt.Errorf("%s is a link to %s, outside %s; migrate a directory that holds both", t.rel(path), target, t.root)
	}
	mod.sources = append(mod.sources, &source{path: path, target: target, before: data, after: after, importsLibrary: imports})
	return nil
}

func readModule(dir string) (*module, error) {
	mod := &module{dir: dir}
	var err error
	if mod.goMod, err = os.ReadFile(mod.goModPath()); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(mod.goMod, []byte(byteOrderMark)) {
		return nil, fmt.Errorf("%s starts with a byte-order mark, which the go command rejects; save it without one", mod.goModPath())
	}
	if flaw := textFlaw(mod.goMod); flaw != "" {
		return nil, fmt.Errorf("%s %s, which the go command rejects", mod.goModPath(), flaw)
	}
	if mod.before, err = modfile.Parse(mod.goModPath(), mod.goMod, nil); err != nil {
		if strings.Contains(err.Error(), "must be of the form v1.2.3") { // such as "latest"
			err = fmt.Errorf("%w; run `go mod tidy` first, which writes the version in", err)
		}
		return nil, err
	}
	if mod.before.Module != nil {
		mod.path = mod.before.Module.Mod.Path
	}
	return mod, nil
}

// affectedModules returns the modules that import either library or build on
// one that does, each after those that it builds on. A module that has
// controller-runtime only for a dependency may just hold tools, so it counts
// only if it is the one that was named, is in a workspace, or has Vane already.
func (t *tree) affectedModules() []*module {
	var affected []*module
	seen := map[*module]bool{}
	var visit func(*module)
	visit = func(mod *module) {
		if seen[mod] {
			return
		}
		seen[mod] = true
		forDependency := slices.ContainsFunc(mod.before.Require, func(r *modfile.Require) bool { return r.Mod.Path == oldModule && r.Indirect })
		uses := slices.ContainsFunc(mod.sources, func(s *source) bool { return s.importsLibrary }) ||
			forDependency && (mod.dir == t.root || mod.workspace != "" || requiredVersion(mod.before, vaneModule) != "")
		for _, dep := range t.localDependencies(mod) {
			visit(dep)
			uses = uses || slices.Contains(affected, dep)
		}
		if uses {
			affected = append(affected, mod)
		}
	}
	for _, mod := range t.modules {
		visit(mod)
	}
	return affected
}

// localDependencies returns the modules of the tree that mod requires through
// replace directives.
func (t *tree) localDependencies(mod *module) []*module {
	var deps []*module
	for _, other := range t.modules {
		if other != mod && requiredVersion(mod.before, other.path) != "" && replacementDir(mod.before, mod.dir, other.path) == other.dir {
			deps = append(deps, other)
		}
	}
	return deps
}

// moduleDirOf returns the directory of the nearest go.mod above path, or else the root.
func (t *tree) moduleDirOf(path string) string {
	dir := filepath.Dir(path)
	for dir != t.root && !isFile(filepath.Join(dir, "go.mod")) {
		dir = filepath.Dir(dir)
	}
	return dir
}

// moduleIn returns the module whose go.mod is in dir, or nil.
func (t *tree) moduleIn(dir string) *module {
	if i := slices.IndexFunc(t.modules, func(mod *module) bool { return mod.dir == dir }); i >= 0 {
		return t.modules[i]
	}
	return nil
}

func (t *tree) rel(path string) string { return relativeTo(t.root, path) }

// relativeTo shortens a path below root for the user to read.
func relativeTo(root, path string) string {
	if rel, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(rel) {
		return filepath.ToSlash(rel)
	}
	return path
}

func within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func realDir(dir string) (string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}
