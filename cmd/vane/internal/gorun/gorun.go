// Package gorun splits `go run` into its two steps, so that a program can be built
// while its last version runs, and gets its signals with nothing in between.
package gorun

import (
	"path/filepath"
	"slices"
	"strings"
)

// valueFlags are the build flags that may have their value in the next argument.
var valueFlags = strings.Fields(`asmflags buildmode compiler covermode coverpkg gccgoflags gcflags installsuffix
	ldflags mod modfile overlay p pgo pkgdir tags toolexec`)

// A Command is a `go run` command line.
type Command struct {
	// Go is the go command, as it was named.
	Go string
	// BuildArgs are the flags, and the package or its files.
	BuildArgs []string
	// Args are the program's own arguments.
	Args []string
}

// Parse reports false for another command, and for a `go run` that `go build` cannot stand in for.
func Parse(command []string) (Command, bool) {
	if len(command) < 3 || strings.TrimSuffix(filepath.Base(command[0]), ".exe") != "go" || command[1] != "run" {
		return Command{}, false
	}
	args, end := command[2:], 0
	for ; end < len(args) && strings.HasPrefix(args[end], "-"); end++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[end], "-"), "=")
		if slices.Contains([]string{"C", "exec", "n", "h", "help"}, name) {
			return Command{}, false
		}
		if !hasValue && slices.Contains(valueFlags, name) {
			end++
		}
	}
	if end >= len(args) || strings.Contains(args[end], "@") {
		return Command{}, false
	}
	isFile := func(i int) bool { return i < len(args) && strings.HasSuffix(args[i], ".go") }
	for isFile(end) && isFile(end+1) {
		end++
	}
	return Command{Go: command[0], BuildArgs: args[:end+1], Args: args[end+1:]}, true
}

// Build returns the command line that writes the program into dir, which must exist.
func (c Command) Build(dir string) []string {
	// Like `go run`, it asks git for nothing.
	return append([]string{c.Go, "build", "-buildvcs=false", "-o", dir}, c.BuildArgs...)
}
