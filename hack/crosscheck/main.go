// Crosscheck type-checks the module in the current directory for $GOOS and $GOARCH,
// with its tests and all that they import. It reads source and generates no code, so
// it takes seconds where a first build for that system takes minutes. It can't find
// what only the assembler or the linker would.
package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if err := check(".", os.Environ()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(dir string, env []string) error {
	// With both NeedSyntax and NeedDeps, nothing is compiled for its export data.
	const mode = packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes | packages.NeedModule
	loaded, err := packages.Load(&packages.Config{Mode: mode, Dir: dir, Env: env, Tests: true}, "./...")
	if err != nil {
		return err
	}
	if len(loaded) == 0 {
		return errors.New("found no packages")
	}
	var errs []error
	seen := map[packages.Error]bool{} // a package is loaded both with and without its tests
	for pkg := range packages.Postorder(loaded) {
		for _, err := range pkg.Errors {
			if !seen[err] {
				seen[err], errs = true, append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}
