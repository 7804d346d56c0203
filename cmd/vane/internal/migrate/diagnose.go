package migrate

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
	"golang.org/x/tools/go/packages"
)

const otherCause = "If this compiled before, an upgrade or an older controller-runtime's API is the cause: see docs/migrating.md in Vane."

const migrateOrBridge = "Migrate it too, or stay on controller-runtime and take only Vane's cache: see docs/bridge.md in Vane."

// successors say what to do about the modules whose work Vane does itself.
var successors = map[string]string{
	vaneModule + "/bridge": "Remove bridge.NewCache: Vane's manager has that cache already.",
	"github.com/open-policy-agent/cert-controller": "Replace its rotator with webhook.Options.SelfManaged: see docs/webhooks.md in Vane.\n" +
		"Or stay on controller-runtime and take only Vane's cache: see docs/bridge.md.",
}

// diagnose turns the errors of one of the user's packages into problems.
func (c *checker) diagnose(pkg *packages.Package, holders []string) {
	for _, err := range pkg.Errors {
		// A tools.go imports programs, which is an error only if it is built.
		if err.Kind != packages.TypeError && !strings.Contains(err.Msg, "is a program, not an importable package") {
			c.report.addProblem(problem{c.tree.rel(cmp.Or(err.Pos, pkg.PkgPath)), err.Msg, otherCause})
		}
	}
	for _, err := range pkg.TypeErrors {
		if strings.HasPrefix(err.Msg, "\t") {
			continue // a continuation of the error before
		}
		position := err.Fset.Position(err.Pos)
		p := problem{
			place:  fmt.Sprintf("%s:%d:%d", c.tree.rel(position.Filename), position.Line, position.Column),
			cause:  err.Msg,
			wayOut: otherCause,
		}
		nodes := enclosingNodes(pkg, err)
		if c.importsMissingPackage(nodes) {
			continue
		}
		if name := missingName(pkg.TypesInfo, nodes); name != "" {
			p.cause = "Vane has no " + name
		} else if len(holders) > 0 && strings.Contains(err.Msg, oldModule) {
			holder := cmp.Or(holderAround(pkg.TypesInfo, nodes, holders), strings.Join(holders, " or "))
			p.wayOut = holder + " works with controller-runtime's types, and Vane's are not the same.\n" + cmp.Or(successors[holder], migrateOrBridge)
		}
		c.report.addProblem(p)
	}
}

// enclosingNodes returns the syntax around an error, innermost first.
func enclosingNodes(pkg *packages.Package, err types.Error) []ast.Node {
	for _, file := range pkg.Syntax {
		if file.FileStart <= err.Pos && err.Pos < file.FileEnd {
			nodes, _ := astutil.PathEnclosingInterval(file, err.Pos, err.Pos+1)
			return nodes
		}
	}
	return nil
}

func (c *checker) importsMissingPackage(nodes []ast.Node) bool {
	return slices.ContainsFunc(nodes, func(node ast.Node) bool {
		spec, ok := node.(*ast.ImportSpec)
		if !ok {
			return false
		}
		path, err := strconv.Unquote(spec.Path.Value)
		return err == nil && c.report.missing[path]
	})
}

// missingName returns the name, field or method of Vane that the innermost
// node refers to in vain, as in "pkg/cache.Options.NewInformer", or "".
func missingName(info *types.Info, nodes []ast.Node) string {
	if len(nodes) < 3 {
		return ""
	}
	name, ok := nodes[0].(*ast.Ident)
	if !ok || info.Uses[name] != nil {
		return ""
	}
	var owner string
	switch parent := nodes[1].(type) {
	case *ast.SelectorExpr:
		if parent.Sel != name {
			return ""
		}
		owner = vaneTypeName(info.TypeOf(parent.X))
		if qualifier, ok := parent.X.(*ast.Ident); ok {
			if imported, ok := info.Uses[qualifier].(*types.PkgName); ok && inModule(imported.Imported().Path(), vaneModule) {
				owner = shortPath(imported.Imported().Path())
			}
		}
	case *ast.KeyValueExpr:
		if literal, ok := nodes[2].(*ast.CompositeLit); ok && parent.Key == name {
			owner = vaneTypeName(info.TypeOf(literal))
		}
	}
	if owner == "" {
		return ""
	}
	return owner + "." + name.Name
}

// vaneTypeName names the type of Vane that t is or points to, or returns "".
func vaneTypeName(t types.Type) string {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, ok := types.Unalias(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil || !inModule(named.Obj().Pkg().Path(), vaneModule) {
		return ""
	}
	return shortPath(named.Obj().Pkg().Path()) + "." + named.Obj().Name()
}

// holderAround returns the holder whose name is used nearest to an error,
// within its statement or declaration, or "".
func holderAround(info *types.Info, nodes []ast.Node, holders []string) string {
	for _, node := range nodes {
		for inner := range ast.Preorder(node) {
			name, ok := inner.(*ast.Ident)
			if !ok || info.Uses[name] == nil || info.Uses[name].Pkg() == nil {
				continue
			}
			for _, holder := range slices.Backward(holders) {
				if inModule(info.Uses[name].Pkg().Path(), holder) {
					return holder
				}
			}
		}
		switch node.(type) {
		case ast.Stmt, ast.Decl:
			return ""
		}
	}
	return ""
}

// shortPath names a package of Vane as the guide does.
func shortPath(importPath string) string {
	if importPath == vaneModule {
		return "ctrl"
	}
	return strings.TrimPrefix(importPath, vaneModule+"/")
}
