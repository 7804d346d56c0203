package main

import (
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func sampleSurface(t *testing.T) *surface {
	t.Setenv("GOWORK", "off")
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod": {Data: []byte("module example.com/m\ngo 1.26\n")},
		"m.go": {Data: []byte(`package m
			import "example.com/m/internal/x"
			type Error = x.Aliased
			type Options struct { x.Embedded; Sizes map[x.Key][]*x.Box[x.Argument]; hidden x.Hidden }
			func (Options) private(x.Hidden) {}
			func New[T x.Constraint]() interface{ Get() x.Returned } { return nil }
			func private(x.Hidden) {}`)},
		"internal/x/x.go": {Data: []byte(`package x
			type ( Aliased struct{ Next *Aliased }; Embedded struct{}; Key int; Argument int; Constraint any; Returned int; Hidden int; Taken int )
			type Box[T any] struct{}
			func (Box[T]) Put(Taken) {}`)},
		"examples/e/e.go": {Data: []byte("package e\nimport \"example.com/m/internal/x\"\nvar V x.Hidden")},
	})
	if err != nil {
		t.Fatal(err)
	}
	s, err := loadSurface(dir)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSurfaceHasTheInternalTypesThatUsersReach(t *testing.T) {
	var got []string
	for exposed := range sampleSurface(t).exposed {
		got = append(got, exposed.name)
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{"Aliased", "Argument", "Box", "Constraint", "Embedded", "Key", "Returned", "Taken"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOnlyChangesThatUsersNoticeAreBreaks(t *testing.T) {
	public := []string{"- New: removed", "- ./pkg/a.T.F: changed from int to string", "- package example.com/m/pkg/b: removed"}
	examples := []string{"- ./examples/e.V: removed", "- package example.com/m/examples/f: removed"}
	exposed := []string{
		"- ./internal/x.Aliased.Next: removed", "- ./internal/x.(*Box[T]).Put: removed", "- sync.(*Mutex).Lock, method set of *Embedded: removed",
	}
	hidden := []string{
		"- ./internal/x.Hidden: removed", "- ./internal/y.Aliased: removed", "- ./internal/x.AliasedToo: removed",
		"- sync.(*Mutex).Lock, method set of *Hidden: removed", "- package example.com/m/internal/z: removed",
	}
	got := sampleSurface(t).breaks(slices.Concat(public, examples), slices.Concat(public, examples, exposed, hidden))
	if diff := cmp.Diff(slices.Concat(public, exposed), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
