// Crosscheck type-checks the module in the current directory for $GOOS and $GOARCH,
// with its tests and all that they import. It reads source and generates no code, so
// it takes seconds where a first build for that system takes minutes. It can't find
// what only the assembler or the linker would, and trusts the bodies of generated functions.
package main

import (
	"fmt"
	"go/ast"
	"os"

	"golang.org/x/tools/go/packages"

	"github.com/vane/vane/hack/internal/typecheck"
)

func main() {
	if err := check(".", os.Environ()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(dir string, env []string) error {
	_, err := typecheck.Load(packages.Config{Dir: dir, Env: env, Tests: true}, func(file *ast.File) bool { return !ast.IsGenerated(file) })
	return err
}
