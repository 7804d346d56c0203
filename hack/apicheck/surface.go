package main

import (
	"errors"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A surface is what the users of a module can reach.
type surface struct {
	module string
	// exposed has the types of internal packages that public ones alias, embed, take or return.
	exposed map[typeName]bool
	visited map[types.Type]bool
}

// typeName has its package's path as apidiff prints it: "./internal/store".
type typeName struct{ pkg, name string }

func loadSurface(dir string) (*surface, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule, Dir: dir}, "./...")
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 {
		return nil, errors.New("found no packages")
	}
	s := &surface{exposed: map[typeName]bool{}, visited: map[types.Type]bool{}}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			return nil, pkg.Errors[0]
		}
		s.module = pkg.Module.Path
		if path := s.relative(pkg.PkgPath); isInternal(path) || isExample(path) {
			continue
		}
		for _, name := range pkg.Types.Scope().Names() {
			if object := pkg.Types.Scope().Lookup(name); object.Exported() {
				s.visit(object.Type())
			}
		}
	}
	return s, nil
}

// relative leaves the paths of other modules as they are.
func (s *surface) relative(path string) string {
	if rest, ours := strings.CutPrefix(path+"/", s.module+"/"); ours {
		return strings.TrimSuffix("./"+rest, "/")
	}
	return path
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }
func isExample(path string) bool  { return strings.HasPrefix(path, "./examples/") }

func (s *surface) visit(t types.Type) {
	if s.visited[t] {
		return
	}
	s.visited[t] = true
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		s.visitNamed(t)
	case *types.Struct:
		for field := range t.Fields() {
			if field.Exported() || field.Embedded() {
				s.visit(field.Type())
			}
		}
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			s.visit(embedded)
		}
		for method := range t.ExplicitMethods() {
			s.visitMethod(method)
		}
	case *types.Signature:
		for param := range t.TypeParams().TypeParams() {
			s.visit(param.Constraint())
		}
		s.visit(t.Params())
		s.visit(t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			s.visit(v.Type())
		}
	case *types.Union:
		for term := range t.Terms() {
			s.visit(term.Type())
		}
	case *types.Map:
		s.visit(t.Key())
		s.visit(t.Elem())
	case interface{ Elem() types.Type }: // pointer, slice, array or channel
		s.visit(t.Elem())
	}
}

func (s *surface) visitNamed(t *types.Named) {
	for arg := range t.TypeArgs().Types() {
		s.visit(arg)
	}
	if t.Origin() != t {
		s.visit(t.Origin())
		return
	}
	if t.Obj().Pkg() == nil {
		return
	}
	path := s.relative(t.Obj().Pkg().Path())
	if !strings.HasPrefix(path, ".") {
		return
	}
	if isInternal(path) {
		s.exposed[typeName{path, t.Obj().Name()}] = true
	}
	for param := range t.TypeParams().TypeParams() {
		s.visit(param.Constraint())
	}
	for method := range t.Methods() {
		s.visitMethod(method)
	}
	s.visit(t.Underlying())
}

func (s *surface) visitMethod(method *types.Func) {
	if method.Exported() {
		s.visit(method.Type())
	}
}

var (
	// As in "- ./internal/run.(*Error).Unwrap: removed".
	subject = regexp.MustCompile(`^- (\./[^.]+)\.(?:\(\*)?(\w+)`)
	// As in "- sync.(*Mutex).Lock, method set of *Error: removed", which doesn't say whose Error.
	promotedTo = regexp.MustCompile(`^[^:]*, method set of \*?(?:\S*\.)?(\w+)`)
)

// breaks picks what users would notice out of apidiff's two reports: the one without the
// internal packages, and the one with them.
func (s *surface) breaks(public, all []string) (breaks []string) {
	for _, line := range all {
		var about typeName
		if match := subject.FindStringSubmatch(line); match != nil {
			about = typeName{match[1], match[2]}
		} else if removed, ok := strings.CutPrefix(line, "- package "); ok {
			about.pkg = s.relative(removed)
		}
		if !isExample(about.pkg) && slices.Contains(public, line) || s.exposed[about] || s.promotesToExposed(line) {
			breaks = append(breaks, line)
		}
	}
	return breaks
}

func (s *surface) promotesToExposed(line string) bool {
	match := promotedTo.FindStringSubmatch(line)
	for exposed := range s.exposed {
		if match != nil && exposed.name == match[1] {
			return true
		}
	}
	return false
}
