package children

import (
	"runtime/debug"
	"testing"
)

func TestAProgramIsTheSameHoweverItIsBuilt(t *testing.T) {
	t.Parallel()
	if program != "github.com/vane/vane" {
		t.Errorf("this program is %q", program)
	}
	replaced := &debug.Module{Path: "a.com/lib", Version: "v0.0.0", Replace: &debug.Module{Path: "../lib", Version: "(devel)"}}
	for how, build := range map[string]*debug.BuildInfo{
		"from a package":     {Main: debug.Module{Path: "example.com/op"}, Deps: []*debug.Module{{Path: "a.com/workspace", Version: "(devel)"}}},
		"from files":         {Deps: []*debug.Module{replaced, {Path: "example.com/op", Version: "(devel)"}}},
		"in a major version": {Main: debug.Module{Path: "example.com/op/v2"}},
	} {
		if got := mainModule(build, true); got != "example.com/op" {
			t.Errorf("built %s, it is %q", how, got)
		}
	}
}
