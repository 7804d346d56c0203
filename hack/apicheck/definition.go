package main

import (
	"go/types"
	"slices"

	"github.com/vane/vane/hack/internal/typecheck"
)

// definition compares what two paired types are made of. Here, unlike in same, things may be added.
func (c *comparison) definition(p *pair) {
	tuple := func(all []types.Type) *types.Tuple {
		var vars []*types.Var
		for _, t := range all {
			vars = append(vars, types.NewParam(0, nil, "", t))
		}
		return types.NewTuple(vars...)
	}
	c.requireSame(p.route+"'s type parameters", tuple(typecheck.Constraints(p.old.TypeParams())), tuple(typecheck.Constraints(p.new.TypeParams())))
	switch old := p.old.Underlying().(type) {
	case *types.Struct:
		if new, ok := p.new.Underlying().(*types.Struct); ok {
			c.fields(p, old, new)
			c.methods(p)
			return
		}
	case *types.Basic:
		if !p.old.Obj().Exported() && p.old.NumMethods() > 0 { // an option, say, which users only pass on
			c.methods(p)
			return
		}
	case *types.Interface:
		if new, ok := p.new.Underlying().(*types.Interface); ok {
			c.requireSame(p.route, tuple(typecheck.TypeTerms(old)), tuple(typecheck.TypeTerms(new)))
			c.addedMethods(p.route, old, new)
			c.methods(p)
			return
		}
	}
	c.requireSame(p.route, p.old.Underlying(), p.new.Underlying())
	c.methods(p)
}

func (c *comparison) fields(p *pair, old, new *types.Struct) {
	if types.Comparable(old) && !types.Comparable(new) {
		c.report(p.route, "no longer comparable")
	}
	for _, name := range fieldNames(old, map[*types.Struct]bool{}) {
		before, oldPath, _ := types.LookupFieldOrMethod(p.old, true, nil, name)
		after, newPath, _ := types.LookupFieldOrMethod(p.new, true, nil, name)
		if before == nil { // ambiguous
			continue
		}
		if c.object(p.route+"."+name, before, after); len(oldPath) == 1 && len(newPath) > 1 {
			c.report(p.route+"."+name, "moved to an embedded struct, so a literal can't set it")
		}
	}
}

// fieldNames returns the exported fields, with those of embedded structs.
func fieldNames(t *types.Struct, seen map[*types.Struct]bool) (names []string) {
	seen[t] = true
	for field := range t.Fields() {
		if field.Exported() {
			names = append(names, field.Name())
		}
		inner := field.Type()
		if pointer, ok := types.Unalias(inner).(*types.Pointer); ok {
			inner = pointer.Elem()
		}
		if inner, ok := inner.Underlying().(*types.Struct); ok && field.Embedded() && !seen[inner] {
			names = append(names, fieldNames(inner, seen)...)
		}
	}
	return names
}

func (c *comparison) methods(p *pair) {
	for _, receivers := range [][2]types.Type{{p.old, p.new}, {types.NewPointer(p.old), types.NewPointer(p.new)}} {
		now := types.NewMethodSet(receivers[1])
		for method := range types.NewMethodSet(receivers[0]).Methods() {
			if name := method.Obj().Name(); method.Obj().Exported() {
				if after := now.Lookup(nil, name); after == nil {
					c.report(p.route+"."+name, "removed")
				} else {
					c.object(p.route+"."+name, method.Obj(), after.Obj())
				}
			}
		}
	}
}

// addedMethods reports new methods of an interface that users could implement.
func (c *comparison) addedMethods(route string, old, new *types.Interface) {
	had := map[string]bool{}
	for method := range old.Methods() {
		if had[method.Name()] = true; !method.Exported() {
			return
		}
	}
	for method := range new.Methods() {
		if !had[method.Name()] {
			c.report(route+"."+method.Name(), "added to an interface")
		}
	}
}

// implementations finds types that have ceased to satisfy one of the module's interfaces,
// which an unexported method can cause.
func (c *comparison) implementations() {
	plain := slices.DeleteFunc(slices.Clone(c.inOrder), func(p *pair) bool { return p.old.TypeParams().Len()+p.new.TypeParams().Len() > 0 })
	for _, wanted := range plain {
		old, wasInterface := wanted.old.Underlying().(*types.Interface)
		new, isInterface := wanted.new.Underlying().(*types.Interface)
		if !wasInterface || !isInterface {
			continue
		}
		for _, p := range plain {
			if types.Implements(p.old, old) && !types.Implements(p.new, new) ||
				types.Implements(types.NewPointer(p.old), old) && !types.Implements(types.NewPointer(p.new), new) {
				c.report(p.route, "no longer implements %s", wanted.route)
			}
		}
	}
}
