// Apicheck prints the changes between two copies of a module that would break a program
// which uses it, and fails if there are any:
//
//	apicheck [-accept FILE] OLD NEW
//
// It follows the rules of golang.org/x/exp/apidiff, with one difference that makes it a tool
// of its own: a type of an internal package is known by the public names that lead to it.
// So such a type may move or be renamed, but may not lose a field or a method.
//
// FILE lists the changes that are meant, one on a line as apicheck prints them. Lines that
// begin with # are comments.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/types"
	"os"
	"slices"
	"strings"

	"github.com/vane/vane/hack/internal/typecheck"
)

func main() {
	accept := flag.String("accept", "", "the `file` of the changes that are meant")
	if flag.Parse(); flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: apicheck [-accept FILE] OLD NEW")
		os.Exit(2)
	}
	if err := run(flag.Arg(0), flag.Arg(1), *accept); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func run(oldDir, newDir, acceptFile string) error {
	old, oldErr := load(oldDir)
	current, newErr := load(newDir)
	accepted, acceptErr := readAccepted(acceptFile)
	if err := errors.Join(oldErr, newErr, acceptErr); err != nil {
		return err
	}
	breaks := compare(old, current)
	var problems []string
	for _, line := range breaks {
		if !slices.Contains(accepted, line) {
			problems = append(problems, line)
		}
	}
	for _, line := range accepted {
		if !slices.Contains(breaks, line) {
			problems = append(problems, fmt.Sprintf("%s lists a change that was not made: %s", acceptFile, line))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("%s has incompatible changes:\n%s", old.module, strings.Join(problems, "\n"))
	}
	fmt.Printf("%s: %d public packages, and no incompatible change but the %d accepted\n", old.module, len(old.public), len(accepted))
	return nil
}

func readAccepted(file string) (lines []string, err error) {
	if file == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines, err
}

// An api is the packages of a module that other modules are meant to import.
type api struct {
	module string
	public map[string]*types.Package // by import path
}

func load(dir string) (*api, error) {
	public, err := typecheck.LoadPublic(dir)
	if err != nil {
		return nil, err
	}
	a := &api{module: public[0].Module.Path, public: map[string]*types.Package{}}
	for _, pkg := range public {
		a.public[pkg.PkgPath] = pkg.Types
	}
	return a, nil
}
