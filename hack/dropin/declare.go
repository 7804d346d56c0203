package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/vane/vane/hack/internal/typecheck"
)

// declare adds the declaration that stands for object.
func (f *file) declare(object types.Object, about string) error {
	name := object.Name()
	var code string
	switch object := object.(type) {
	case *types.Const:
		code = fmt.Sprintf("const %s = vane.%[1]s", name)
	case *types.Var:
		code = f.variable(object)
	case *types.TypeName:
		params, args := f.typeParams(typeParamsOf(object.Type()))
		code = fmt.Sprintf("type %s%s = vane.%[1]s%[3]s", name, params, args)
		// "go doc" doesn't follow an alias to its members.
		if named, ok := types.Unalias(object.Type()).(*types.Named); ok && hasMembers(named) {
			home := object
			if hidden(named) == nil {
				home = named.Obj()
			}
			about += fmt.Sprintf("\nIts members are documented at [%s.%s].\n", home.Pkg().Path(), home.Name())
		}
	case *types.Func:
		switch t := hidden(object.Type()); {
		case t == nil:
			code = f.function(object)
		case object.Signature().TypeParams().Len() == 0: // an option, say, that takes a private struct
			code = fmt.Sprintf("var %s = vane.%[1]s", name)
		default:
			return fmt.Errorf("%s can't be forwarded, because %s has no public name", object.FullName(), t)
		}
	}
	fmt.Fprintf(&f.body, "\n%s%s\n", comment(about), code)
	return nil
}

// variable makes both names refer to one place in memory, so that an assignment to
// either takes effect. The linker compares no types, so a second line does.
func (f *file) variable(v *types.Var) string {
	if hidden(v.Type()) != nil { // users can make no other value of this type
		return fmt.Sprintf("var %s = vane.%[1]s", v.Name())
	}
	f.imports["unsafe"] = "_"
	return fmt.Sprintf("//go:linkname %s %s.%[1]s\nvar %[1]s %[3]s\n\nvar _ = &%[1]s == &vane.%[1]s", v.Name(), v.Pkg().Path(), f.spell(v.Type()))
}

func (f *file) function(fn *types.Func) string {
	signature := fn.Signature()
	var params, args []string
	var body string
	for i := range signature.Params().Len() {
		param := signature.Params().At(i)
		name, spelled := param.Name(), f.spell(param.Type())
		if name == "" || name == "_" || name == "vane" {
			name = fmt.Sprint("arg", i)
		}
		if spelled == "testing.TB" || spelled == "*testing.T" { // a failure names the user's line
			body = name + ".Helper()\n"
		}
		if signature.Variadic() && i == signature.Params().Len()-1 {
			params, args = append(params, name+" ..."+strings.TrimPrefix(spelled, "[]")), append(args, name+"...")
		} else {
			params, args = append(params, name+" "+spelled), append(args, name)
		}
	}
	results := ""
	if signature.Results().Len() > 0 {
		results, body = f.spell(signature.Results()), body+"return "
	}
	typeParams, typeArgs := f.typeParams(signature.TypeParams())
	return fmt.Sprintf("func %s%s(%s) %s {\n%svane.%[1]s%[6]s(%s)\n}", fn.Name(), typeParams, strings.Join(params, ", "), results, body, typeArgs, strings.Join(args, ", "))
}

func (f *file) spell(t types.Type) string { return types.TypeString(t, f.qualify) }

// typeParams returns "[K comparable, V any]" and "[K, V]", or nothing.
func (f *file) typeParams(list *types.TypeParamList) (declared, passed string) {
	if list.Len() == 0 {
		return "", ""
	}
	var params, args []string
	for param := range list.TypeParams() {
		params, args = append(params, param.Obj().Name()+" "+f.spell(param.Constraint())), append(args, param.Obj().Name())
	}
	return "[" + strings.Join(params, ", ") + "]", "[" + strings.Join(args, ", ") + "]"
}

func typeParamsOf(t types.Type) *types.TypeParamList {
	if alias, ok := t.(*types.Alias); ok {
		return alias.TypeParams()
	}
	return t.(*types.Named).TypeParams()
}

func hasMembers(t *types.Named) bool {
	switch t.Underlying().(type) {
	case *types.Struct, *types.Interface:
		return true
	}
	return t.NumMethods() > 0
}

// hidden returns a part of t that another module can't name, or nil.
func hidden(t types.Type) types.Type {
	var name *types.TypeName
	var parts []types.Type
	switch t := t.(type) {
	case *types.Alias:
		name, parts = t.Obj(), slices.Collect(t.TypeArgs().Types())
	case *types.Named:
		name, parts = t.Obj(), slices.Collect(t.TypeArgs().Types())
	default:
		_, parts = typecheck.Split(t)
	}
	if name != nil && name.Pkg() != nil && (!name.Exported() || typecheck.IsInternal(name.Pkg().Path())) {
		return t
	}
	for _, part := range parts {
		if found := hidden(part); found != nil {
			return found
		}
	}
	return nil
}
