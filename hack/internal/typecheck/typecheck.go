// Package typecheck type-checks a module and all that it imports from source, and compiles nothing.
package typecheck

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/packages"
)

// Load returns the packages of the module in config.Dir, or all their errors. Most of the
// work lies in function bodies, so it checks only those of the files that checkBodies picks.
func Load(config packages.Config, checkBodies func(*ast.File) bool) ([]*packages.Package, error) {
	// With both NeedSyntax and NeedDeps, nothing is compiled for its export data.
	config.Mode = packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes | packages.NeedModule
	var emptied sync.Map // by file name
	config.ParseFile = func(files *token.FileSet, name string, source []byte) (*ast.File, error) {
		file, err := parser.ParseFile(files, name, source, parser.ParseComments|parser.SkipObjectResolution)
		if err == nil && !checkBodies(file) {
			emptied.Store(name, nil)
			for _, declaration := range file.Decls {
				if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
					function.Body.List = []ast.Stmt{&ast.ForStmt{For: function.Body.Lbrace, Body: &ast.BlockStmt{Lbrace: function.Body.Lbrace, Rbrace: function.Body.Rbrace}}}
				}
			}
		}
		return file, err
	}
	loaded, err := packages.Load(&config, "./...")
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 {
		return nil, errors.New("found no packages")
	}

	var errs []error
	seen := map[string]bool{} // a package is loaded both with and without its tests
	add := func(err error) {
		if !seen[err.Error()] {
			seen[err.Error()], errs = true, append(errs, err)
		}
	}
	for pkg := range packages.Postorder(loaded) {
		for _, err := range pkg.Errors {
			if err.Kind != packages.TypeError || len(pkg.TypeErrors) == 0 {
				add(err)
			}
		}
		for _, err := range pkg.TypeErrors {
			// A file without its bodies has unused imports, which are soft errors.
			if _, ok := emptied.Load(err.Fset.PositionFor(err.Pos, false).Filename); !ok || !err.Soft {
				add(err)
			}
		}
	}
	return loaded, errors.Join(errs...)
}

// LoadPublic returns the packages of the module in dir that other modules are meant to import.
// It reads declarations only, which takes seconds where compiling takes minutes.
func LoadPublic(dir string) ([]*packages.Package, error) {
	loaded, err := Load(packages.Config{Dir: dir}, func(*ast.File) bool { return false })
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", dir, err)
	}
	loaded = slices.DeleteFunc(loaded, func(pkg *packages.Package) bool {
		path := strings.TrimPrefix(pkg.PkgPath, pkg.Module.Path)
		return pkg.Name == "main" || IsInternal(path) || strings.HasPrefix(path, "/examples/") || strings.HasPrefix(path, "/hack/")
	})
	if len(loaded) == 0 {
		return nil, fmt.Errorf("%s has no public package", dir)
	}
	return loaded, nil
}

// IsInternal reports whether other modules are barred from importing a path.
func IsInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }
