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

// statement is a line of a Makefile with its continuation lines.
type statement struct {
	line int    // of its start, from 1
	raw  string // as written, with the line ending
}

// statements splits text so that the raw parts add up to it.
func statements(text string) []statement {
	var all []statement
	number, start, end, continued := 0, 0, 0, false
	for line := range strings.Lines(text) {
		if number++; !continued {
			all, start = append(all, statement{line: number}), end
		}
		end += len(line)
		all[len(all)-1].raw = text[start:end]
		continued = strings.HasSuffix(strings.TrimRight(line, " \t\r\n"), `\`)
	}
	return all
}

// split joins the continuation lines, and cuts the comment off.
func (s statement) split() (code, comment string) {
	var joined strings.Builder
	for line := range strings.Lines(s.raw) {
		joined.WriteString(" " + strings.TrimSuffix(strings.TrimSpace(line), `\`))
	}
	code, _, _ = strings.Cut(joined.String(), " #")
	return code, joined.String()[len(code):]
}

func readsOldEntry(code string) bool {
	return namesOldModule.MatchString(code) && readsGoMod.MatchString(code)
}

// linesThatReadOldEntry finds where a Makefile computes something from
// controller-runtime's entry in a go.mod.
func linesThatReadOldEntry(makefile []byte) (lines []int) {
	text, _ := plainText(makefile)
	for _, s := range statements(string(text)) {
		if code, _ := s.split(); readsOldEntry(code) {
			lines = append(lines, s.line)
		}
	}
	return lines
}

// pinVersions replaces each computation of a tool's version from
// controller-runtime's entry in go.mod by the result that it had at version.
// It leaves those whose result it can't tell.
func pinVersions(makefile []byte, version string) []byte {
	text, style := plainText(makefile)
	var out []string
	for _, s := range statements(string(text)) {
		code, comment := s.split()
		match := toolVersion.FindStringSubmatch(s.raw)
		// Older scaffolds name the release branch, as their tool had no tags.
		branch := strings.Contains(code, "release-")
		if match == nil || !readsOldEntry(code) || !branch && reshapes.MatchString(code) {
			out = append(out, s.raw)
			continue
		}
		assignment, variable, value := strings.Replace(match[0], "!=", ":=", 1), match[1], version
		if branch {
			value = "release-" + strings.TrimPrefix(semver.MajorMinor(version), "v")
		}
		// Kubebuilder's comment would go on saying that the value is computed.
		if last := len(out) - 1; last >= 0 && strings.HasPrefix(out[last], "#"+variable+" is ") {
			out[last] = "# " + variable + " is pinned, as go.mod no longer gives it." + lineEnding(out[last])
		}
		out = append(out, assignment+" "+value+comment+lineEnding(s.raw))
	}
	return style.restore([]byte(strings.Join(out, "")))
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
