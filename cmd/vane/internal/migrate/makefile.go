package migrate

import (
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/mod/semver"
)

var (
	envtestAssignment = regexp.MustCompile(`^ *(?:(?:export|override)\s+)*(\w*ENVTEST\w*)\s*(?:\?|:{1,3})?=`)
	oldModuleArgument = regexp.MustCompile(regexp.QuoteMeta(oldModule) + `([^/\w-]|$)`)
)

func isMakefile(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return name == "makefile" || name == "gnumakefile" || strings.HasPrefix(name, "makefile.") || filepath.Ext(name) == ".mk"
}

// pinEnvtest replaces each computation of setup-envtest's version from
// controller-runtime's entry in go.mod by the result that it had at version.
func pinEnvtest(makefile []byte, version string) []byte {
	text, style := plainText(makefile)
	var out []string
	for _, s := range statements(text) {
		match := envtestAssignment.FindStringSubmatch(s.raw)
		if match == nil || !derivesFromOldModule(s.text()) {
			out = append(out, s.raw)
			continue
		}
		assignment, variable := match[0], match[1]
		pinned := version
		if strings.Contains(s.raw, "release-") {
			// Older scaffolds name the release branch, as their tool had no tags.
			pinned = "release-" + strings.TrimPrefix(semver.MajorMinor(version), "v")
		}
		ending := s.raw[len(strings.TrimRight(s.raw, "\r\n")):]
		if last := len(out) - 1; last >= 0 && strings.HasPrefix(out[last], "#") && strings.Contains(out[last], variable) {
			comment := out[last]
			out[last] = "# " + variable + " is the version of setup-envtest." + comment[len(strings.TrimRight(comment, "\r\n")):]
		}
		out = append(out, assignment+" "+pinned+ending)
	}
	return style.restore([]byte(strings.Join(out, "")))
}

func derivesFromOldModule(assignment string) bool {
	value, _, _ := strings.Cut(assignment, " #")
	return strings.Contains(value, "$") && oldModuleArgument.MatchString(value)
}

// oldVersion returns the version of controller-runtime that mod was using.
func oldVersion(mod *module) string {
	if replace := replacement(mod.before, oldModule); replace != nil && replace.New.Path == oldModule {
		return replace.New.Version
	}
	if version := requiredVersion(mod.before, oldModule); version != "" {
		return version
	}
	return mirroredVersion
}
