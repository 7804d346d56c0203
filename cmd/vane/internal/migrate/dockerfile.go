package migrate

import (
	"fmt"
	"go/version"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	golangImage = regexp.MustCompile(`(?:^|/)(?:golang|go-toolset):v?(1\.\d+(?:\.\d+)?)`)
	goCommand   = regexp.MustCompile(`\bgo\s+(mod\s+download|build|install|test|run|vet)\b|\bmake\b`)
)

func isDockerfile(path string) bool {
	parts := strings.Split(strings.ToLower(filepath.Base(path)), ".")
	return (slices.Contains(parts, "dockerfile") || slices.Contains(parts, "containerfile")) && parts[len(parts)-1] != "dockerignore"
}

// imageNeeds is what an image must provide to build a migrated module.
type imageNeeds struct {
	goVersion string
	// checkout is the directory that replaces Vane, relative to the module if
	// it is inside it, or "".
	checkout string
	vendored bool
}

func needsOf(mod *module) imageNeeds {
	needs := imageNeeds{goVersion: goVersion(mod.after.Go), vendored: vendored(mod.dir)}
	if replace := replacement(mod.after, vaneModule); replace != nil && replace.New.Version == "" {
		needs.checkout = path.Clean(replace.New.Path)
	}
	return needs
}

// checkDockerfile returns the reasons, each led by its line number, why a
// Dockerfile can no longer build the module. It assumes that the module's
// directory is the build context.
func checkDockerfile(dockerfile []byte, needs imageNeeds) []string {
	text, _ := plainText(dockerfile)
	var (
		reasons []string
		args    = map[string]string{}
		// settled is whether the stage has the checkout, or was found to lack it.
		settled bool
	)
	fetchesToolchain := strings.Contains(string(text), "GOTOOLCHAIN=auto")
	for _, s := range statements(text) {
		fields := strings.Fields(s.text())
		if len(fields) < 2 {
			continue
		}
		operands := slices.DeleteFunc(slices.Clone(fields[1:]), func(field string) bool { return strings.HasPrefix(field, "--") })
		if len(operands) == 0 {
			continue
		}
		switch strings.ToUpper(fields[0]) {
		case "ARG":
			for _, operand := range operands {
				if name, value, ok := strings.Cut(operand, "="); ok {
					args[name] = expand(strings.Trim(value, `"'`), args)
				}
			}
		case "FROM":
			settled = needs.checkout == ""
			image := expand(operands[0], args)
			if !fetchesToolchain && tooOld(image, needs.goVersion) {
				reasons = append(reasons, fmt.Sprintf("%d: %s is older than Go %s, which go.mod needs. Use a newer image.", s.line, image, needs.goVersion))
			}
		case "COPY", "ADD":
			settled = settled || copies(operands[:len(operands)-1], needs.checkout)
		case "RUN":
			command := goCommand.FindStringSubmatch(s.text())
			if settled || needs.checkout == "" || command == nil || needs.vendored && !strings.HasPrefix(command[1], "mod") {
				continue
			}
			settled = true
			reasons = append(reasons, fmt.Sprintf("%d: go.mod replaces Vane with %s, which is not in the image at this step.\n"+
				"Run `go mod vendor`, copy vendor/ in (see .dockerignore too) and drop `go mod download`, or require a published version.", s.line, needs.checkout))
		}
	}
	return reasons
}

// expand substitutes build arguments, also in the form ${NAME:-default}.
func expand(s string, args map[string]string) string {
	return os.Expand(s, func(reference string) string {
		name, fallback, _ := strings.Cut(reference, ":-")
		if args[name] == "" {
			return fallback
		}
		return args[name]
	})
}

// tooOld reports whether image is known to hold a Go before needed. A tag with
// no patch number stands for the newest patch release.
func tooOld(image, needed string) bool {
	match := golangImage.FindStringSubmatch(image)
	if match == nil {
		return false
	}
	have, want := "go"+match[1], "go"+needed
	if have == version.Lang(have) {
		want = version.Lang(want)
	}
	return version.Compare(have, want) < 0
}

// copies reports whether one of the sources of a COPY holds dir.
func copies(sources []string, dir string) bool {
	return filepath.IsLocal(dir) && slices.ContainsFunc(sources, func(source string) bool {
		source = strings.Trim(source, `[]",`)
		return within(source, dir) || within(dir, source)
	})
}
