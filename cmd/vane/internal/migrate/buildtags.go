package migrate

import (
	"go/build/constraint"
	"slices"
	"strings"
)

// platformTags are set by the go command. Setting one by hand would mix the
// standard library's files for two platforms.
var platformTags = strings.Fields(`
	aix android darwin dragonfly freebsd hurd illumos ios js linux netbsd openbsd plan9 solaris wasip1 windows zos unix
	386 amd64 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x wasm
	cgo gc gccgo race msan asan ignore`)

// enablingTags returns, as a value for -tags, the custom tags that a Go file's
// build constraint asks for.
func enablingTags(src []byte) string {
	text, _ := plainText(src)
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "package ") {
			break
		}
		if !constraint.IsGoBuild(line) {
			continue
		}
		if expr, err := constraint.Parse(line); err == nil {
			return strings.Join(slices.Compact(slices.Sorted(slices.Values(wantedTags(expr, true)))), ",")
		}
	}
	return ""
}

// wantedTags returns the custom tags that help expr to have the given value.
func wantedTags(expr constraint.Expr, value bool) []string {
	switch expr := expr.(type) {
	case *constraint.NotExpr:
		return wantedTags(expr.X, !value)
	case *constraint.AndExpr:
		return append(wantedTags(expr.X, value), wantedTags(expr.Y, value)...)
	case *constraint.OrExpr:
		return append(wantedTags(expr.X, value), wantedTags(expr.Y, value)...)
	case *constraint.TagExpr:
		if value && !slices.Contains(platformTags, expr.Tag) && !strings.HasPrefix(expr.Tag, "go1.") {
			return []string{expr.Tag}
		}
	}
	return nil
}
