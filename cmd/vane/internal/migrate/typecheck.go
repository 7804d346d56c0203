package migrate

import (
	"cmp"
	"context"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const otherCause = "If this compiled before, an upgrade or an older controller-runtime's API is the cause: see docs/start/migrating-from-controller-runtime.md in Vane."

// typeCheck reports what would not compile in mod after the migration. It
// reads source, which is many times faster than compiling Kubernetes.
func (m *migration) typeCheck(ctx context.Context, mod *module, gowork string) error {
	out, err := runGo(ctx, mod.dir, "env", "GOROOT")
	if err != nil {
		return err
	}
	c := &checker{migration: m, mod: mod, gowork: gowork, goroot: strings.TrimSpace(string(out)), checked: map[string]bool{}}
	if err := c.check(ctx, "", []string{"./..."}); err != nil {
		return err
	}

	// Files behind build tags, such as end-to-end tests, need a pass of their own.
	dirsByTags := map[string][]string{}
	for _, src := range c.unchecked() {
		if tags := enablingTags(src.after); tags != "" {
			dirsByTags[tags] = append(dirsByTags[tags], filepath.Dir(src.path))
		}
	}
	for _, tags := range slices.Sorted(maps.Keys(dirsByTags)) {
		if err := c.check(ctx, tags, dirsByTags[tags]); err != nil {
			return err
		}
	}
	for _, src := range c.unchecked() {
		m.report.warn("%s is not built on this platform, so it was not type-checked.", m.tree.rel(src.path))
	}
	return nil
}

// checker type-checks one module.
type checker struct {
	*migration
	mod            *module
	gowork, goroot string
	checked        map[string]bool
}

func (c *checker) unchecked() []*source {
	return slices.DeleteFunc(slices.Clone(c.mod.sources), func(src *source) bool {
		return c.checked[src.path] || !src.importsLibrary
	})
}

func (c *checker) check(ctx context.Context, tags string, patterns []string) error {
	config := &packages.Config{
		Context:    ctx,
		Mode:       packages.LoadAllSyntax | packages.NeedModule,
		Dir:        c.mod.dir,
		Env:        append(os.Environ(), "GOWORK="+c.gowork, "GOPACKAGESDRIVER=off"),
		BuildFlags: []string{"-mod=readonly"},
		Tests:      true,
		Overlay:    c.overlay(),
		ParseFile:  c.parse,
	}
	if tags != "" {
		config.BuildFlags = append(config.BuildFlags, "-tags="+tags)
	}
	roots, err := packages.Load(config, patterns...)
	if err != nil {
		return err
	}
	all := slices.Collect(packages.Postorder(roots))
	c.checkEngine(all)
	brokenModules := map[string]bool{}
	for _, pkg := range all {
		for _, file := range pkg.GoFiles {
			c.checked[file] = true
		}
		errs := slices.DeleteFunc(pkg.Errors, c.needless)
		switch {
		case len(errs) == 0 || slices.Contains(c.report.missing, pkg.PkgPath) || c.trusted(pkg.Dir):
		case pkg.Module == nil || c.tree.moduleIn(pkg.Module.Dir) != nil:
			for _, err := range errs {
				c.report.addProblem(problem{c.tree.rel(cmp.Or(err.Pos, pkg.PkgPath)), err.Msg, otherCause})
			}
		case !brokenModules[pkg.Module.Path]:
			brokenModules[pkg.Module.Path] = true
			c.report.addProblem(c.brokenDependency(pkg.Module, errs[0]))
		}
	}
	return nil
}

// needless reports whether an error only continues or repeats another. A
// tools.go imports programs, which is an error only if it is built.
func (c *checker) needless(err packages.Error) bool {
	return strings.HasPrefix(err.Msg, "\t") || strings.Contains(err.Msg, "is a program, not an importable package") ||
		slices.ContainsFunc(c.report.missing, func(path string) bool { return strings.HasPrefix(err.Msg, "could not import "+path+" ") })
}

// checkEngine finds a controller-runtime in the build that is not the drop-in
// of its Vane. Only a workspace, which overrides go.mod, can put one there.
func (c *checker) checkEngine(all []*packages.Package) {
	used := map[string]*packages.Module{}
	for _, pkg := range all {
		if pkg.Module != nil {
			used[pkg.Module.Path] = cmp.Or(pkg.Module.Replace, pkg.Module)
		}
	}
	old, vane := used[oldModule], used[vaneModule]
	if old == nil || isDropIn(old.Path) && vane != nil && (old.Version == vane.Version || old.Version == "" || vane.Version == "") {
		return
	}
	c.report.addProblem(problem{
		place:  c.tree.rel(cmp.Or(c.mod.workspace, c.mod.goModPath())),
		cause:  fmt.Sprintf("the build has %s, not the drop-in of its Vane", strings.TrimSpace(old.Path+" "+old.Version)),
		wayOut: "Take any line for controller-runtime out of go.work, and migrate a directory that holds all its members.",
	})
}

// trusted reports whether dir holds the standard library or Kubernetes'
// generated types. Those are most of the code, and no migration breaks them.
func (c *checker) trusted(dir string) bool {
	return within(filepath.Join(c.goroot, "src"), dir) || strings.Contains(filepath.ToSlash(dir), "/k8s.io/api@")
}

// parse keeps only the declarations of a trusted file.
func (c *checker) parse(fset *token.FileSet, name string, src []byte) (*ast.File, error) {
	file, err := parser.ParseFile(fset, name, src, parser.SkipObjectResolution)
	if err == nil && c.trusted(filepath.Dir(name)) {
		for _, decl := range file.Decls {
			if function, ok := decl.(*ast.FuncDecl); ok {
				function.Body = nil
			}
		}
	}
	return file, err
}

func (c *checker) brokenDependency(dep *packages.Module, err packages.Error) problem {
	wayOut := upgradeDependency(dep.Path)
	if dep.Path == vaneModule || dep.Path == oldModule {
		wayOut = "Remove any replace directive that holds one of Vane's requirements at an older version."
	}
	return problem{
		place:  c.tree.rel(c.mod.goModPath()),
		cause:  fmt.Sprintf("%s %s does not compile: %s", dep.Path, dep.Version, err),
		wayOut: wayOut,
	}
}
