package migrate

import (
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/mod/semver"
)

var (
	// namesOldModule also matches the patterns that grep and awk are given.
	namesOldModule = regexp.MustCompile(`controller-runtime(/?([^/\w@-]|$))`)
	readsGoMod     = regexp.MustCompile(`\bgo\.mod\b|\slist\s.*-m\b|\$[({]call\s+\S*(?i:ver|mod)`)
	// toolVersion is an assignment to a variable such as SETUP_ENVTEST_VER.
	toolVersion = regexp.MustCompile(`^ *(?:(?:export|override)\s+)*(\w*(?:ENVTEST|RUNTIME)_(?:VER|VERSION|TAG|REF|BRANCH|RELEASE))\s*(?:\?|:{1,3}|!)?=`)
	// reshapes matches the commands that may take a version apart.
	reshapes = regexp.MustCompile(`\b(sed|tr|substr|subst|patsubst|g?sub|split|basename)\b|\s-F|\scut\s+-[bc]|-d\s*['"]?[.v]`)
)

func isMakefile(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return name == "makefile" || name == "gnumakefile" || strings.HasPrefix(name, "makefile.") || filepath.Ext(name) == ".mk"
}

// pinVersions replaces each computation of a tool's version from
// controller-runtime's entry in go.mod by the result that it had at version.
// It also returns the lines of the result that compute something it can't tell.
func pinVersions(makefile []byte, version string) (pinned []byte, left []int) {
	text, style := plainText(makefile)
	var out []string
	removedLines := 0
	for _, s := range statements(text) {
		code, _, _ := strings.Cut(" "+s.text(), " #")
		if !namesOldModule.MatchString(code) || !readsGoMod.MatchString(code) {
			out = append(out, s.raw)
			continue
		}
		match := toolVersion.FindStringSubmatch(s.raw)
		// Older scaffolds name the release branch, as their tool had no tags.
		branch := strings.Contains(code, "release-")
		if match == nil || !branch && reshapes.MatchString(code) {
			out, left = append(out, s.raw), append(left, s.line-removedLines)
			continue
		}
		assignment, variable, value := strings.Replace(match[0], "!=", ":=", 1), match[1], version
		if branch {
			value = "release-" + strings.TrimPrefix(semver.MajorMinor(version), "v")
		}
		if last := len(out) - 1; last >= 0 && strings.HasPrefix(out[last], "#") && strings.Contains(out[last], variable) {
			out[last] = "# " + variable + " is pinned, as go.mod no longer gives it." + lineEnding(out[last])
		}
		out = append(out, assignment+" "+value+lineEnding(s.raw))
		removedLines += strings.Count(strings.TrimRight(s.raw, "\r\n"), "\n")
	}
	return style.restore([]byte(strings.Join(out, ""))), left
}

func lineEnding(s string) string { return s[len(strings.TrimRight(s, "\r\n")):] }

// oldVersion returns the version of controller-runtime that mod was using.
func oldVersion(mod *module) string {
	if replace := replacement(mod.before, oldModule); replace != nil && replace.New.Path == oldModule {
		return replace.New.Version
	}
	if version := requiredVersion(mod.before, oldModule); version != "" && version != unpublishedVersion {
		return version
	}
	return mirroredVersion
}
