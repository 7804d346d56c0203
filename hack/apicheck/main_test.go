package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

// release is a module's files. Each test changes some of their text.
var release = map[string]string{
	"go.mod": "module example.com/m\ngo 1.26\n",
	"m.go": `package m
		import x "example.com/m/internal/x"
		const Limit = 10
		type Error = x.Failure
		type Options struct { x.Common; Sizes map[string][]*x.Box[int]; Name string; hidden x.Hidden }
		func (Options) Valid() bool { return true }
		type Reader interface{ Read() x.Result }
		type Option interface{ apply() }
		type Flag bool
		func (Flag) apply() {}
		type Key struct{ ID int }
		type Queue[T comparable] struct{ Head T }
		func New(size int) *Error { return nil }
		type Setting func(target)
		type target interface{ set() }
		type mode int
		func (mode) Apply() {}
		var Quick mode
		func Wait() {}`,
	"internal/x/x.go": `package x
		type Failure struct{ Cause error; Next *Failure }
		func (*Failure) Retry() {}
		type Common struct{ Depth int }
		type Box[T any] struct{}
		func (Box[T]) Put(T) {}
		type Result struct{ Code int }
		type Hidden struct{ Secret int }
		type Other struct{ Cause error; Next *Other }
		type Line[T comparable] struct{ Head T }`,
	"pkg/p/p.go":      "package p\nvar V int",
	"examples/e/e.go": "package e\nvar Shown int",
}

// write makes the module, with each pair of old and new text replaced in its files and their names.
func write(t *testing.T, replacements ...string) string {
	t.Helper()
	files, replacer := fstest.MapFS{}, strings.NewReplacer(replacements...)
	for name, text := range release {
		files[replacer.Replace(name)] = &fstest.MapFile{Data: []byte(replacer.Replace(text))}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOnlyChangesThatUsersNoticeAreBreaks(t *testing.T) {
	t.Setenv("GOWORK", "off")
	old, err := load(write(t))
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct{ replace, want []string }{
		"internal types move and are renamed": {replace: []string{"internal/x", "internal/room/y", "Failure", "Fault", "Box", "Crate"}},
		"a type becomes an alias":             {replace: []string{"Queue[T comparable] struct{ Head T }", "Queue[T comparable] = x.Line[T]"}},
		"things are added": {replace: []string{
			"Name string", "Name, More string", "func Wait() {}", "var Wait = func() {}; func (Flag) More() {}", "interface{ apply() }", "interface{ apply(); More() }",
		}},
		"what users can't reach changes":     {replace: []string{"Secret int", "", "Shown", "Renamed", "size int", "n int"}},
		"private types are made another way": {replace: []string{"func(target)", "func(*Key)", "mode int", "mode struct{}"}},

		"a private type loses a method": {[]string{"func (mode) Apply() {}", ""}, []string{"m.Quick.Apply: removed"}},
		"a moved type loses a field and a method": {
			[]string{"internal/x", "internal/y", "Failure", "Fault", "Cause error;", "", "Retry", "retry"},
			[]string{"m.Error.Cause: removed", "m.Error.Retry: removed"},
		},
		"types without a public name lose something": {
			[]string{"Code int", "", "Put(T)", "Put()", "Depth int", ""},
			[]string{"m.Options.Common.Depth: removed", "m.Options.Depth: removed", "m.Options.Sizes.Put: changed from func(T) to func()", "m.Reader.Read.Code: removed"},
		},
		"one type becomes two": {
			[]string{"int) *Error", "int) *x.Other"},
			[]string{"m.New: changed from func(size int) *m.Error to func(size int) *x.Other"},
		},
		"names go": {[]string{"pkg/p", "pkg/q", "Wait", "Pause"}, []string{"m.Wait: removed", "pkg/p: removed"}},
		"types and values change": {
			[]string{"= 10", "= 11", "Name string", "Name []byte", "Flag bool", "Flag int", "var V int", "const V int = 0", "Queue[T comparable]", "Queue[T ~int]"},
			[]string{
				"m.Flag: changed from bool to int", "m.Limit: changed from 10 to 11", "m.Options.Name: changed from string to []byte",
				"m.Queue's type parameters: changed from (comparable) to (~int)", "pkg/p.V: changed from variable to constant",
			},
		},
		"an interface grows":       {[]string{"Read() x.Result", "Read() x.Result; Close()"}, []string{"m.Reader.Close: added to an interface"}},
		"a method needs a pointer": {[]string{"(Options) Valid", "(*Options) Valid"}, []string{"m.Options.Valid: removed"}},
		"an option no longer fits": {[]string{"func (Flag) apply() {}", ""}, []string{"m.Flag: no longer implements m.Option"}},
		"a key can't be compared":  {[]string{"ID int", "ID int; tags []string"}, []string{"m.Key: no longer comparable"}},
		"a field is embedded": {
			[]string{"Name string;", "", "Depth int", "Depth int; Name string"},
			[]string{"m.Options.Name: moved to an embedded struct, so a literal can't set it"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			changed, err := load(write(t, test.replace...))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(test.want, compare(old, changed)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestTheAcceptedChangesMustBeExactlyThoseMade(t *testing.T) {
	t.Setenv("GOWORK", "off")
	old, changed, file := write(t), write(t, "Wait", "Pause"), filepath.Join(t.TempDir(), "accepted.txt")
	for list, want := range map[string]string{
		"# a reason\r\nm.Wait: removed\r\n\r\n": "",
		"# m.Wait: removed":                     "\nm.Wait: removed",
		"m.Wait: removed\nm.New: removed":       "was not made: m.New: removed",
	} {
		if err := os.WriteFile(file, []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := run(old, changed, file); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("with %q: got %v, want %q", list, err, want)
		}
	}
}
