package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func TestTheDropinIsUpToDate(t *testing.T) {
	want, err := generate("../..")
	if err != nil {
		t.Fatal(err)
	}
	got, folder := map[string]string{}, os.DirFS("../../dropin")
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(folder, name)
		got[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(got, want); diff != "" {
		t.Errorf("dropin/ is out of date: run `make dropin`, which changes:\n%s", diff)
	}
}

// generateFor returns the stand-in for a package with the given declarations.
func generateFor(t *testing.T, declarations string) (string, error) {
	t.Helper()
	t.Setenv("GOWORK", "off")
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":          {Data: []byte("module example.com/m\ngo 1.26\n")},
		"internal/x/x.go": {Data: []byte("package x\ntype Hidden struct{}")},
		"pkg/rand/r.go":   {Data: []byte("package rand\ntype Seed int")},
		"pkg/p/p.go":      {Data: []byte("// Package p does things.\npackage p\n" + declarations)},
	})
	if err != nil {
		t.Fatal(err)
	}
	files, err := generate(dir)
	if _, ok := files["internal/x/dropin.go"]; ok {
		t.Error("an internal package has a stand-in")
	}
	return files["pkg/p/dropin.go"], err
}

func TestEachKindOfNameGetsItsStandInAndItsComment(t *testing.T) {
	got, err := generateFor(t, `
import (
	"math/rand"
	"testing"

	"example.com/m/internal/x"
	. "example.com/m/pkg/rand"
)

// The limits.
const (
	Low  = 1
	High = 2 // High is the most.
)

// Box holds a value:
//
//	b := Box[int]{}
//
// Deprecated: Use a slice.
type Box[T comparable] struct{ Value T }

// Shown has a public name.
type Shown = x.Hidden

// Port can be set.
var Port = 80

type option struct{}

// Quick is an option.
var Quick = option{}

// Slow is one too.
func Slow(*option) {}

// Check takes much.
func Check[T any](t testing.TB, _ Seed, vane *rand.Rand, rest ...Shown) (ok bool, err error) { return }

func private() {}`)
	if err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile(filepath.Join("testdata", "p.golden"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("(-want +got):\n%s\ngot:\n%s", diff, got)
	}
}

func TestAFunctionThatCannotBeForwardedIsNamed(t *testing.T) {
	_, err := generateFor(t, `import "example.com/m/internal/x"; func Make[T any]() map[string][]x.Hidden { return nil }`)
	if err == nil || !strings.Contains(err.Error(), "pkg/p.Make") || !strings.Contains(err.Error(), "x.Hidden") {
		t.Errorf("got %v, want an error that names the function and the type", err)
	}
}
