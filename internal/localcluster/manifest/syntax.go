package manifest

import (
	"bytes"
	"regexp"
)

// A syntaxError is a parser's complaint about a line of the file.
type syntaxError struct {
	line    int
	problem string
}

const (
	unrenderedTemplate = "{{ }} is a template that has not been rendered; render it first, as with `helm template`"
	nonBreakingSpace   = "a non-breaking space, as pasted from a web page; replace it with a plain one"
)

// suspects are the mistakes that the parsers fail on without naming them.
var suspects = []struct {
	pattern     *regexp.Regexp
	replacement string
	cause       string
}{
	// No value may start with @, so this is harmless only inside a string.
	{regexp.MustCompile(`\{\{(.*?\}\})?`), "@", unrenderedTemplate + ", or put it in quotes if it is text"},
	{regexp.MustCompile("(?m)^```"), "#", "a Markdown fence; remove this line"},
	{regexp.MustCompile(`(?m)^[ \t]*//.*`), "", "a // comment, which neither JSON nor YAML allows"},
	{regexp.MustCompile(`\x{a0}`), " ", nonBreakingSpace},
	{regexp.MustCompile(`(?m)^( *)\t+`), "$1  ", "indented with a tab, and YAML needs spaces"},
}

// explain names the cause of a syntax error. Each suspect is also at home in a
// string, such as a script in a ConfigMap, so one is blamed only if replacing it
// changes the error.
func explain(file place, text []byte, found *syntaxError) error {
	for _, suspect := range suspects {
		if !suspect.pattern.Match(text) {
			continue
		}
		_, then := split(file, suspect.pattern.ReplaceAll(text, []byte(suspect.replacement)))
		if then != nil && *then == *found {
			continue
		}
		last := found.line
		if then != nil {
			last = min(last, then.line)
		}
		if line := lastMatch(suspect.pattern, text, last); line > 0 {
			return file.onLine(line).errorf("%s", suspect.cause)
		}
	}
	return file.onLine(found.line).errorf("%s", found.problem)
}

// lastMatch returns the last line up to limit that pattern matches, or 0.
func lastMatch(pattern *regexp.Regexp, text []byte, limit int) (found int) {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; number > limit {
			break
		}
		if pattern.Match(line) {
			found = number
		}
	}
	return found
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n"))
}
