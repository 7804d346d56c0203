package contender

import (
	"debug/buildinfo"
	"slices"
	"testing"
)

func TestEachContenderLinksItsOwnLibrary(t *testing.T) {
	for c, want := range map[Contender][]string{
		Vane:   {vanePath},
		Peer:   {peerPath},
		Bridge: {vanePath, vanePath + "/bridge", peerPath},
	} {
		binary, err := c.Build(t.Context(), "operator")
		if err != nil {
			t.Fatal(err)
		}
		info, err := buildinfo.ReadFile(binary)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, m := range info.Deps {
			if m.Path == vanePath || m.Path == vanePath+"/bridge" || m.Path == peerPath {
				got = append(got, m.Path)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s links %v, want %v", c.Name, got, want)
		}
	}
}
