package migrate

import (
	"bytes"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"path"
	"strconv"
	"strings"
)

// oldRootName is the name of controller-runtime's root package. Vane's has
// another, so an import that relied on it has to spell it out.
const oldRootName = "controllerruntime"

func inModule(importPath, module string) bool {
	return importPath == module || strings.HasPrefix(importPath, module+"/")
}

// migratedPath returns Vane's path for a package of controller-runtime, and
// any other path as it is. Below tools/ are modules of their own, such as
// setup-envtest, which go on working.
func migratedPath(importPath string) string {
	if !inModule(importPath, oldModule) || inModule(importPath, oldModule+"/tools") {
		return importPath
	}
	return vaneModule + strings.TrimPrefix(importPath, oldModule)
}

// rewriteImports moves the imports of a Go file to Vane, and reports whether it
// has any of either library. A file that gofmt had formatted stays formatted.
// In any other, only the imports change.
func rewriteImports(name string, src []byte) ([]byte, bool, error) {
	text, style := plainText(src)
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, name, text, parser.ImportsOnly|parser.SkipObjectResolution)
	if err != nil {
		return nil, false, err
	}
	positions := fset.File(file.FileStart)

	var (
		out    []byte
		copied int
		seen   = map[[2]string]bool{}
	)
	replace := func(start, end int, with string) {
		out = append(append(out, text[copied:start]...), with...)
		copied = end
	}
	for _, decl := range file.Decls {
		decl := decl.(*ast.GenDecl) // ImportsOnly parses nothing else
		for _, spec := range decl.Specs {
			spec := spec.(*ast.ImportSpec)
			oldPath, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				return nil, false, err
			}
			newPath, local := migratedPath(oldPath), localName(spec, oldPath)
			if inModule(newPath, vaneModule) {
				// A half-migrated file can import one package from both libraries.
				if seen[[2]string{local, newPath}] {
					var node ast.Node = spec
					if !decl.Lparen.IsValid() {
						node = decl
					}
					start, end := extentToRemove(text, positions.Offset(node.Pos()), positions.Offset(node.End()))
					replace(max(start, copied), end, "")
					continue
				}
				seen[[2]string{local, newPath}] = true
			}
			if newPath != oldPath {
				literal := strconv.Quote(newPath)
				if spec.Name == nil && oldPath == oldModule {
					literal = oldRootName + " " + literal
				}
				start := positions.Offset(spec.Path.Pos())
				replace(start, literalEnd(text, start), literal)
			}
		}
	}
	if copied == 0 {
		return src, len(seen) > 0, nil
	}
	out = append(out, text[copied:]...)
	if formatted, err := format.Source(text); err == nil && bytes.Equal(formatted, text) {
		if out, err = format.Source(out); err != nil {
			return nil, false, err
		}
	}
	return style.restore(out), len(seen) > 0, nil
}

// localName is the name that a file uses for a package of either library.
func localName(spec *ast.ImportSpec, importPath string) string {
	switch {
	case spec.Name != nil:
		return spec.Name.Name
	case importPath == oldModule:
		return oldRootName
	}
	return path.Base(importPath)
}

// literalEnd finds the end of the import path at start. The parser's own end
// is short for a raw string that holds a carriage return.
func literalEnd(text []byte, start int) int {
	return start + 2 + bytes.IndexByte(text[start+1:], text[start])
}

// extentToRemove widens the extent of an import to its whole line if it stands
// alone there, and otherwise to the semicolon after it.
func extentToRemove(text []byte, start, end int) (int, int) {
	lineStart := bytes.LastIndexByte(text[:start], '\n') + 1
	rest, _, _ := bytes.Cut(text[end:], []byte("\n"))
	trimmed := bytes.TrimSpace(rest)
	alone := len(bytes.TrimSpace(text[lineStart:start])) == 0 && (len(trimmed) == 0 || bytes.HasPrefix(trimmed, []byte("//")))
	switch {
	case alone:
		return lineStart, min(end+len(rest)+1, len(text))
	case bytes.HasPrefix(trimmed, []byte(";")):
		return start, end + bytes.IndexByte(rest, ';') + 1
	}
	return start, end
}
