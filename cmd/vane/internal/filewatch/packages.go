package filewatch

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Package is one that goes into a program, as `go list` describes it.
type Package struct {
	Dir           string
	Standard      bool
	Module        *module // nil for files that are named on the command line
	EmbedPatterns []string
	EmbedFiles    []string
}

type module struct {
	Version string // empty for one in a directory of the user's
	GoMod   string
	Replace *module
}

// ListPackages returns those packages of a program that the user can edit. The arguments are
// those of its `go build`. What the go command cannot list is left for the build to report.
func ListPackages(ctx context.Context, goCommand string, arguments []string) (packages []Package) {
	list := []string{"list", "-e", "-deps", "-buildvcs=false", "-json=Dir,Standard,Module,EmbedPatterns,EmbedFiles"}
	output, _ := exec.CommandContext(ctx, goCommand, slices.Concat(list, arguments)...).Output()
	for decoder := json.NewDecoder(bytes.NewReader(output)); ; {
		var p Package
		if decoder.Decode(&p) != nil {
			return packages
		}
		if p.Module != nil && p.Module.Replace != nil {
			p.Module = p.Module.Replace
		}
		if p.Dir != "" && !p.Standard && (p.Module == nil || p.Module.Version == "") {
			packages = append(packages, p)
		}
	}
}

// An embedding is one pattern of a go:embed directive, with its package's directory.
type embedding struct{ dir, pattern string }

// covers reports whether the pattern matches the path, or a directory above it.
func (e embedding) covers(path string) bool {
	pattern := filepath.FromSlash(strings.TrimPrefix(e.pattern, "all:"))
	rest, below := strings.CutPrefix(path, e.dir+string(filepath.Separator))
	for ; below && rest != "."; rest = filepath.Dir(rest) {
		if matches, _ := filepath.Match(pattern, rest); matches {
			return true
		}
	}
	return false
}
