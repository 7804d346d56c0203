package migrate

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// report is what the user has to know about a migration.
type report struct {
	upgrades   []string
	dropIns    []string
	references []string
	warnings   []string
	problems   []problem
	// missing are the packages whose every import is among the problems.
	missing []string
}

// problem is a place that would not compile.
type problem struct {
	place, cause, wayOut string
}

func upgradeDependency(module string) string {
	return "Move to a release of it that works with the upgrades above: go get " + module + "@VERSION"
}

func (r *report) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// addProblem drops repeats: a file is checked with its package, again with
// that package's tests, and with each module that imports it.
func (r *report) addProblem(p problem) {
	if !slices.ContainsFunc(r.problems, func(known problem) bool { return known.place == p.place && known.cause == p.cause }) {
		r.problems = append(r.problems, p)
	}
}

func (r *report) print(out io.Writer) {
	section := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(out, "\n%s:\n", title)
		}
		for _, item := range items {
			fmt.Fprintf(out, "  %s\n", strings.ReplaceAll(item, "\n", "\n    "))
		}
	}
	var problems []string
	for _, p := range r.problems {
		problems = append(problems, fmt.Sprintf("%s: %s\n%s", p.place, p.cause, p.wayOut))
	}
	section("Upgrades that Vane forces", r.upgrades)
	section("Vane's drop-in replaces controller-runtime in", r.dropIns)
	section("References to controller-runtime that are left as they are", r.references)
	section("Warnings", r.warnings)
	section("Does not compile with Vane", problems)
}
