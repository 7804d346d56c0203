package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// plannedChanges edits a file, adds one and replaces a directory.
func plannedChanges(t *testing.T) (project, *changeSet) {
	p := newProject(t, "-- vendor/modules.txt --\nold\n")
	changes := &changeSet{root: p.dir}
	changes.setFile(filepath.Join(p.dir, "go.mod"), []byte(p.read("go.mod")), []byte("new"))
	changes.setFile(filepath.Join(p.dir, "go.sum"), nil, []byte("new"))
	changes.setDir(filepath.Join(p.dir, "vendor"), checkout)
	return p, changes
}

func TestFailureAtAnySwapRestoresTheTree(t *testing.T) {
	for failing := range 3 {
		p, changes := plannedChanges(t)
		before := p.snapshot()
		var tx transaction
		if err := changes.stage(&tx); err != nil {
			t.Fatal(err)
		}
		if err := os.RemoveAll(tx.swaps[failing].newPath()); err != nil {
			t.Fatal(err)
		}
		wantText(t, fmt.Sprint(tx.commit()), "nothing was changed")
		if diff := cmp.Diff(before, p.snapshot()); diff != "" {
			t.Errorf("after a failure at swap %d (-before +after):\n%s", failing, diff)
		}
	}
}

func TestEditDuringAMigrationIsNotOverwritten(t *testing.T) {
	p, changes := plannedChanges(t)
	p.write("-- go.sum --\nsomeone else's\n")
	before := p.snapshot()
	wantText(t, fmt.Sprint(changes.apply(t.Context())), "go.sum was edited")
	if diff := cmp.Diff(before, p.snapshot()); diff != "" {
		t.Errorf("the tree changed (-before +after):\n%s", diff)
	}
}

func TestInterruptedMigrationChangesNothing(t *testing.T) {
	p, changes := plannedChanges(t)
	before := p.snapshot()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := changes.apply(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	if diff := cmp.Diff(before, p.snapshot()); diff != "" {
		t.Errorf("the tree changed (-before +after):\n%s", diff)
	}
}
