package main

import (
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"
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
	oldShape, oldParts := split(old)
	newShape, newParts := split(new)
	before, wasNamed := old.(*types.Named)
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

// mayChange reports whether t's definition is ours to check. Other modules' types are known by name.
func (c *comparison) mayChange(t *types.Named) bool {
	return strings.HasPrefix(pkgPath(t)+"/", c.module+"/") || isInternal(pkgPath(t))
}

func pkgPath(t *types.Named) string {
	if pkg := t.Obj().Pkg(); pkg != nil {
		return pkg.Path()
	}
	return "" // error and comparable
}

// split takes a type apart, into the types that it is made of and a text for all the rest.
func split(t types.Type) (shape string, parts []types.Type) {
	switch t := t.(type) {
	case *types.Named:
		parts = slices.Collect(t.TypeArgs().Types())
		if len(parts) == 0 { // a generic type's declaration, which an alias writes as T[P]
			for param := range t.TypeParams().TypeParams() {
				parts = append(parts, param)
			}
		}
		return pkgPath(t) + "." + t.Obj().Name(), parts
	case *types.TypeParam:
		return fmt.Sprint("parameter ", t.Index()), nil
	case *types.Pointer:
		return "*", []types.Type{t.Elem()}
	case *types.Slice:
		return "[]", []types.Type{t.Elem()}
	case *types.Array:
		return fmt.Sprint("array ", t.Len()), []types.Type{t.Elem()}
	case *types.Chan:
		return fmt.Sprint("chan ", t.Dir()), []types.Type{t.Elem()}
	case *types.Map:
		return "map", []types.Type{t.Key(), t.Elem()}
	case *types.Signature:
		return fmt.Sprint("func ", t.Variadic()), append(constraints(t.TypeParams()), t.Params(), t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			parts = append(parts, v.Type())
		}
		return "tuple", parts
	case *types.Union:
		for term := range t.Terms() {
			shape, parts = fmt.Sprint(shape, "|", term.Tilde()), append(parts, term.Type())
		}
		return shape, parts
	case *types.Struct:
		for i := range t.NumFields() {
			shape, parts = fmt.Sprintln(shape, t.Field(i).Name(), t.Field(i).Embedded(), t.Tag(i)), append(parts, t.Field(i).Type())
		}
		return "struct" + shape, parts
	case *types.Interface:
		for method := range t.Methods() {
			shape, parts = shape+" "+method.Name(), append(parts, method.Type())
		}
		return "interface" + shape, append(parts, typeTerms(t)...)
	case *types.Basic:
		return types.Typ[t.Kind()].Name(), nil // byte is uint8
	}
	panic(fmt.Sprintf("unknown kind of type: %T", t))
}

func constraints(params *types.TypeParamList) (all []types.Type) {
	for param := range params.TypeParams() {
		all = append(all, param.Constraint())
	}
	return all
}

// typeTerms returns what limits a constraint besides its methods.
func typeTerms(t *types.Interface) []types.Type {
	return slices.DeleteFunc(slices.Collect(t.EmbeddedTypes()), func(embedded types.Type) bool {
		i, ok := embedded.Underlying().(*types.Interface)
		return ok && i.IsMethodSet()
	})
}
