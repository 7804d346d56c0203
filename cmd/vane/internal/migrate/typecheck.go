package migrate

import (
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
		return c.checked[src.path] || len(src.imports) == 0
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
	holders := holdersOfOldModule(all)
	if len(holders) > 0 {
		c.report.warn("controller-runtime stays in the build of %s, because of %s.\n"+
			"The two libraries keep separate loggers and metrics registries: call SetLogger of both,\n"+
			"and note that Vane's metrics server serves only Vane's registry.",
			c.mod.path, strings.Join(holders, ", "))
	}
	brokenModules := map[string]bool{}
	for _, pkg := range all {
		for _, file := range pkg.GoFiles {
			c.checked[file] = true
		}
		switch {
		case len(pkg.Errors) == 0 || c.report.missing[pkg.PkgPath] || c.trusted(pkg.Dir):
		case pkg.Module == nil || c.isOurs(pkg.Module.Dir):
			c.diagnose(pkg, holders)
		case !brokenModules[pkg.Module.Path]:
			brokenModules[pkg.Module.Path] = true
			c.report.addProblem(c.brokenDependency(pkg))
		}
	}
	return nil
}

func (c *checker) isOurs(moduleDir string) bool {
	return slices.ContainsFunc(c.tree.modules, func(mod *module) bool { return mod.dir == moduleDir })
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

// holdersOfOldModule returns the modules that still import controller-runtime.
func holdersOfOldModule(all []*packages.Package) []string {
	holders := map[string]bool{}
	for _, pkg := range all {
		if pkg.Module == nil || inModule(pkg.PkgPath, oldModule) {
			continue
		}
		for path := range pkg.Imports {
			if migratedPath(path) != path {
				holders[pkg.Module.Path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(holders))
}

func (c *checker) brokenDependency(pkg *packages.Package) problem {
	dep := pkg.Module
	wayOut := fmt.Sprintf("Move to a release of it that works with the upgrades above: go get %s@VERSION", dep.Path)
	if dep.Path == vaneModule {
		wayOut = "Remove any replace directive that holds one of Vane's requirements at an older version."
	}
	return problem{
		place:  c.tree.rel(c.mod.goModPath()),
		cause:  fmt.Sprintf("%s %s does not compile: %s", dep.Path, dep.Version, pkg.Errors[0]),
		wayOut: wayOut,
	}
}
