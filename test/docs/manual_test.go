package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	loggedText = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")
	namedPage  = regexp.MustCompile(`\bdocs/[\w/-]+\.md\b`)
)

// manual returns the paths of its pages, without the index.
func manual(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("../../docs/*/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	return pages
}

func TestEachPageIsInTheIndexUnderItsTitleAndNamedAfterIt(t *testing.T) {
	index := prose(t, "../../docs/README.md")
	for _, page := range manual(t) {
		text := prose(t, page)
		if want := anchors(text)[0] + ".md"; filepath.Base(page) != want {
			t.Errorf("%s should be called %s", page, want)
		}
		title := strings.TrimSpace(heading.FindStringSubmatch(text)[1])
		if entry := "[" + title + "](" + strings.TrimPrefix(filepath.ToSlash(page), "../../docs/") + ")"; !strings.Contains(index, entry) {
			t.Errorf("docs/README.md lacks %s", entry)
		}
	}
}

func TestTroubleshootingQuotesWhatVaneLogs(t *testing.T) {
	_, section, _ := strings.Cut(prose(t, "../../docs/guides/troubleshooting.md"), "## By log line")
	quotes := loggedText.FindAllStringSubmatch(section, -1)
	if len(quotes) == 0 {
		t.Fatal("found no log lines")
	}
	code := goCode(t)
	for _, quote := range quotes {
		if !regexp.MustCompile(`"[^"\n]*` + regexp.QuoteMeta(quote[1])).MatchString(code) {
			t.Errorf("no string of Vane's has %q", quote[1])
		}
	}
}

func TestThePagesThatTheCodeNamesExist(t *testing.T) {
	pages := namedPage.FindAllString(goCode(t), -1)
	if len(pages) == 0 {
		t.Fatal("the code names no page")
	}
	for _, page := range pages {
		if _, err := os.Stat("../../" + page); err != nil {
			t.Error(err)
		}
	}
}

// goCode returns the source of the library and the command, without tests.
func goCode(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for _, dir := range []string{"cmd", "internal", "pkg"} {
		err := filepath.WalkDir("../../"+dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			all.Write(text)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return all.String()
}
