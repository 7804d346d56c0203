package main

import (
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/vane/vane/hack/internal/typecheck"
)

// A comparison walks two versions of an API side by side, from their exported names.
type comparison struct {
	module string
	// pairs has what each of the module's old types has become: the new type that was
	// first found in its place. It must then be found in all its places.
	pairs   map[*types.TypeName]*pair
	inOrder []*pair
	breaks  []string
}

type pair struct {
	route    string // how users reach the type, as in "pkg/cache.Options.ByObject"
	old, new *types.Named
}

// compare returns one line for each incompatible change.
func compare(old, current *api) []string {
	c := &comparison{module: old.module, pairs: map[*types.TypeName]*pair{}}
	type exported struct {
		route    string
		old, new types.Object
	}
	var declaredTypes, aliases, others []exported
	for _, path := range slices.Sorted(maps.Keys(old.public)) {
		short := strings.TrimPrefix(path, old.module+"/")
		if path == old.module {
			short = old.public[path].Name()
		}
		if current.public[path] == nil {
			c.report(short, "removed")
			continue
		}
		for _, name := range old.public[path].Scope().Names() {
			e := exported{short + "." + name, old.public[path].Scope().Lookup(name), current.public[path].Scope().Lookup(name)}
			switch typeName, isType := e.old.(*types.TypeName); {
			case !e.old.Exported():
			case !isType:
				others = append(others, e)
			case typeName.IsAlias():
				aliases = append(aliases, e)
			default:
				declaredTypes = append(declaredTypes, e)
			}
		}
	}
	// In this order, each type is reported under the name that users know best.
	for _, e := range slices.Concat(declaredTypes, aliases, others) {
		c.object(e.route, e.old, e.new)
	}
	for i := 0; i < len(c.inOrder); i++ { // it grows meanwhile
		c.definition(c.inOrder[i])
	}
	c.implementations()
	slices.Sort(c.breaks)
	return slices.Compact(c.breaks)
}

func (c *comparison) report(route, format string, args ...any) {
	c.breaks = append(c.breaks, route+": "+fmt.Sprintf(format, args...))
}

// object compares a package's constant, variable, function or type, or a field or method.
func (c *comparison) object(route string, old, new types.Object) {
	if new == nil {
		c.report(route, "removed")
		return
	}
	if kind(old) != kind(new) && (kind(old) != "function" || kind(new) != "variable") {
		c.report(route, "changed from %s to %s", kind(old), kind(new))
		return
	}
	c.requireSame(route, old.Type(), new.Type())
	if before, ok := old.(*types.Const); ok {
		if was, is := before.Val().ExactString(), new.(*types.Const).Val().ExactString(); was != is {
			c.report(route, "changed from %s to %s", was, is)
		}
	}
}

func kind(object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		return "constant"
	case *types.Var:
		if object.IsField() {
			return "field"
		}
		return "variable"
	case *types.Func:
		return "function"
	}
	return "type"
}

func (c *comparison) requireSame(route string, old, new types.Type) {
	if !c.same(route, old, new) {
		c.report(route, "changed from %s to %s", describe(old), describe(new))
	}
}

func describe(t types.Type) string { return types.TypeString(types.Unalias(t), (*types.Package).Name) }

// same reports whether new is old, once the module's types are replaced by their pairs.
func (c *comparison) same(route string, old, new types.Type) bool {
	all := func(old, new []types.Type) bool {
		return slices.EqualFunc(old, new, func(old, new types.Type) bool { return c.same(route, old, new) })
	}
	old, new = types.Unalias(old), types.Unalias(new)
	oldShape, oldParts := typecheck.Split(old)
	newShape, newParts := typecheck.Split(new)
	before, wasNamed := old.(*types.Named)
	if wasNamed && opaque(before) {
		return true
	}
	after, isNamed := new.(*types.Named)
	if !wasNamed || !isNamed || !c.mayChange(before) {
		return oldShape == newShape && all(oldParts, newParts)
	}
	p := c.pairs[before.Obj()]
	if p == nil {
		p = &pair{route, before.Origin(), after.Origin()}
		c.pairs[before.Obj()], c.inOrder = p, append(c.inOrder, p)
	}
	return p.new == after.Origin() && all(oldParts, newParts)
}

// opaque reports whether t is a private interface that users can neither implement nor call.
func opaque(t *types.Named) bool {
	i, ok := t.Underlying().(*types.Interface)
	return ok && pkgPath(t) != "" && !t.Obj().Exported() && i.NumMethods() > 0 && !slices.ContainsFunc(slices.Collect(i.Methods()), (*types.Func).Exported)
}

// mayChange reports whether t's definition is ours to check. Other modules' types are known by name.
func (c *comparison) mayChange(t *types.Named) bool {
	return strings.HasPrefix(pkgPath(t)+"/", c.module+"/") || typecheck.IsInternal(pkgPath(t))
}

func pkgPath(t *types.Named) string {
	if pkg := t.Obj().Pkg(); pkg != nil {
		return pkg.Path()
	}
	return "" // error and comparable
}
