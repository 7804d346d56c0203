package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/types"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A file is the one file of the package that stands for source.
type file struct {
	source  *packages.Package
	imports map[string]string // the name of each import, by its path in Vane's source
	body    strings.Builder
}

func newFile(source *packages.Package) *file {
	return &file{source: source, imports: map[string]string{}}
}

func (f *file) render() (string, error) {
	comments := declarationComments(f.source.Syntax)
	var errs []error
	own := "_" // how the source package is imported
	for _, name := range f.source.Types.Scope().Names() {
		if object := f.source.Types.Scope().Lookup(name); object.Exported() {
			own = "vane"
			errs = append(errs, f.declare(object, comments[name]))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return "", err
	}

	name := f.source.Name
	if f.source.PkgPath == f.source.Module.Path {
		name = rootPackageName
	}
	var about string
	for _, syntax := range f.source.Syntax {
		about += syntax.Doc.Text()
	}
	about = strings.Replace(about, "Package "+f.source.Name, "Package "+name, 1) + "\nThis package stands for [" + f.source.PkgPath + "].\n"

	var imports strings.Builder
	for _, importPath := range slices.Sorted(maps.Keys(f.imports)) {
		if name := f.imports[importPath]; name != path.Base(importPath) {
			imports.WriteString(name)
		}
		fmt.Fprintf(&imports, " %q\n", f.inDropin(importPath))
	}
	text, err := format.Source(fmt.Appendf(nil, "%s%spackage %s\n\nimport (\n%s\n%s %q\n)\n%s", header, comment(about), name, &imports, own, f.source.PkgPath, &f.body))
	return string(text), err
}

// inDropin leads a signature to the drop-in's own packages, so that it reads as users would write it.
func (f *file) inDropin(importPath string) string {
	if rest, ok := strings.CutPrefix(importPath+"/", f.source.Module.Path+"/"); ok {
		return path.Join(modulePath, rest)
	}
	return importPath
}

// qualify imports pkg, and returns its name in this file.
func (f *file) qualify(pkg *types.Package) string {
	if pkg == f.source.Types {
		return ""
	}
	if name, ok := f.imports[pkg.Path()]; ok {
		return name
	}
	name := pkg.Name()
	for _, syntax := range f.source.Syntax {
		for _, spec := range syntax.Imports {
			if spec.Name != nil && len(spec.Name.Name) > 1 && spec.Path.Value == `"`+pkg.Path()+`"` { // neither . nor _
				name = spec.Name.Name
			}
		}
	}
	for name == "vane" || slices.Contains(slices.Collect(maps.Values(f.imports)), name) {
		name += "_"
	}
	f.imports[pkg.Path()] = name
	return name
}

// declarationComments returns the comment of each name: its own, or else that of its group.
func declarationComments(files []*ast.File) map[string]string {
	comments := map[string]string{}
	set := func(name *ast.Ident, candidates ...*ast.CommentGroup) {
		if i := slices.IndexFunc(candidates, func(c *ast.CommentGroup) bool { return c != nil }); i >= 0 {
			comments[name.Name] = candidates[i].Text()
		}
	}
	for _, syntax := range files {
		for _, declaration := range syntax.Decls {
			switch declaration := declaration.(type) {
			case *ast.FuncDecl:
				if declaration.Recv == nil {
					set(declaration.Name, declaration.Doc)
				}
			case *ast.GenDecl:
				for _, spec := range declaration.Specs {
					switch spec := spec.(type) {
					case *ast.TypeSpec:
						set(spec.Name, spec.Doc, spec.Comment, declaration.Doc)
					case *ast.ValueSpec:
						for _, name := range spec.Names {
							set(name, spec.Doc, spec.Comment, declaration.Doc)
						}
					}
				}
			}
		}
	}
	return comments
}

func comment(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(strings.TrimLeft(text, "\n")) {
		if line[0] != '\t' && line[0] != '\n' {
			line = " " + line
		}
		lines.WriteString("//" + line)
	}
	return lines.String()
}
