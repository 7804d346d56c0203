// Apicheck prints the incompatible changes between two copies of a module, and fails
// if there are any:
//
//	apicheck APIDIFF OLD NEW
//
// APIDIFF is the program golang.org/x/exp/cmd/apidiff. On its own, that succeeds whatever
// it finds, and doesn't look into the internal types that public packages expose.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("name the apidiff program, and the old and the new module's directories")
	}
	apidiff, oldDir, newDir := args[0], args[1], args[2]
	old, err := loadSurface(oldDir)
	if err != nil {
		return fmt.Errorf("load %s: %w", oldDir, err)
	}
	scratch, err := os.MkdirTemp("", "vane-api-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	oldData, newData := filepath.Join(scratch, "old"), filepath.Join(scratch, "new")
	if _, err := output(oldDir, apidiff, "-m", "-w", oldData, old.module); err != nil {
		return err
	}
	if _, err := output(newDir, apidiff, "-m", "-w", newData, old.module); err != nil {
		return err
	}
	public, err := output(scratch, apidiff, "-m", "-incompatible", oldData, newData)
	if err != nil {
		return err
	}
	all, err := output(scratch, apidiff, "-m", "-incompatible", "-allow-internal", oldData, newData)
	if err != nil {
		return err
	}
	if breaks := old.breaks(public, all); len(breaks) > 0 {
		return fmt.Errorf("%s has incompatible changes:\n%s", old.module, strings.Join(breaks, "\n"))
	}
	fmt.Println(old.module, "has no incompatible changes")
	return nil
}

// output runs a program in dir, and returns the lines that it printed.
func output(dir, program string, args ...string) ([]string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("apidiff in %s: %w\n%s", dir, err, failure.Stderr)
	}
	return slices.Collect(strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == '\n' })), err
}
