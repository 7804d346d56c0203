package typecheck

import (
	"fmt"
	"go/types"
	"slices"
)

// Split takes a type apart, into the types that it is made of and a text for all the rest.
func Split(t types.Type) (shape string, parts []types.Type) {
	switch t := t.(type) {
	case *types.Named:
		parts = slices.Collect(t.TypeArgs().Types())
		if len(parts) == 0 { // a generic type's declaration, which an alias writes as T[P]
			for param := range t.TypeParams().TypeParams() {
				parts = append(parts, param)
			}
		}
		return fmt.Sprint(t.Obj().Pkg(), t.Obj().Name()), parts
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
		return fmt.Sprint("func ", t.Variadic()), append(Constraints(t.TypeParams()), t.Params(), t.Results())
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
		return "interface" + shape, append(parts, TypeTerms(t)...)
	case *types.Basic:
		return types.Typ[t.Kind()].Name(), nil // byte is uint8
	}
	panic(fmt.Sprintf("unknown kind of type: %T", t))
}

// Constraints returns the constraint of each parameter.
func Constraints(params *types.TypeParamList) (all []types.Type) {
	for param := range params.TypeParams() {
		all = append(all, param.Constraint())
	}
	return all
}

// TypeTerms returns what limits a constraint besides its methods.
func TypeTerms(t *types.Interface) []types.Type {
	return slices.DeleteFunc(slices.Collect(t.EmbeddedTypes()), func(embedded types.Type) bool {
		i, ok := embedded.Underlying().(*types.Interface)
		return ok && i.IsMethodSet()
	})
}
