package manifest_test

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/vane/vane/internal/localcluster/manifest"
)

const (
	first      = "apiVersion: v1\nkind: A\nspec:\n  big: 9007199254740993\n  day: 2024-01-02\n  text: |\n    größe\n    ---\n  word: \"no\"\n"
	second     = "apiVersion: v1\nkind: B\n"
	firstJSON  = `{"apiVersion":"v1","kind":"A","spec":{"big":9007199254740993,"day":"2024-01-02","text":"größe\n---\n","word":"no"}}`
	secondJSON = `{"apiVersion":"v1","kind":"B"}`
	both       = first + "---\n" + second
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

var spellings = map[string]string{
	"plain":               both,
	"no final newline":    strings.TrimSpace(both),
	"CRLF":                strings.ReplaceAll(both, "\n", "\r\n"),
	"CR":                  strings.ReplaceAll(both, "\n", "\r"),
	"byte-order mark":     "\ufeff---\n" + both,
	"joined marked files": "\ufeff" + first + "\ufeff---\n" + second,
	"UTF-16LE":            inUTF16(binary.LittleEndian, both),
	"UTF-16BE":            inUTF16(binary.BigEndian, both),
	"empty documents":     "# licence\n---\n---\n" + first + "--- # next\n# nothing\n---\nnull\n---\n{}\n---  \n" + second + "---\n",
	"directive and ends":  "%YAML 1.1\n---\n" + first + "...\n---\n" + second + "...\n",
	"merge key":           first + "---\n<<: {apiVersion: v1, kind: C}\nkind: B\n",
	"JSON stream":         firstJSON + "\n" + secondJSON,
	"JSON array":          "\ufeff[\r\n\t" + firstJSON + ",\r\n\t" + secondJSON + "\r\n]",
	"JSON among YAML":     firstJSON + "\n---\n" + second,
	"List":                `{"kind": "List", "items": [` + firstJSON + "," + secondJSON + "]}",
	"typed list":          first + "---\napiVersion: v1\nkind: BList\nitems: [{}]",
}

func asJSON(t *testing.T, documents []manifest.Document) []string {
	t.Helper()
	var all []string
	for _, document := range documents {
		data, err := json.Marshal(document.Object)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, string(data))
	}
	return all
}

func TestEverySpellingGivesTheSameObjects(t *testing.T) {
	for name, content := range spellings {
		documents, err := manifest.Parse("file", []byte(content))
		if diff := cmp.Diff([]string{firstJSON, secondJSON}, asJSON(t, documents)); diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestBadContentIsNamedWithItsPlace(t *testing.T) {
	for content, want := range map[string]string{
		both + "\tspec: 1":                "file: yaml: line 13",
		"{\n\"a\": 1,\n\"b\" 2}":          "file: json: line 3",
		`{"a": [`:                         "file: json: unexpected EOF",
		first + second:                    `file: "kind" appears twice`,
		second + "---\n404 not found":     `file, document 2: want an object with apiVersion and kind, found "404 not found"`,
		second + "name: gr\xf6\xdfe":      "file: line 3 is not UTF-8",
		"\ufeff" + second + "name: \xf6e": "file: line 3 is not UTF-8",
	} {
		if _, err := manifest.Parse("file", []byte(content)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestErrorPointsToWhatPastingLeft(t *testing.T) {
	for content, want := range map[string]string{
		"```yaml\n" + second + "```":  "line 1 is a Markdown fence",
		"{\n\t// note\n\t\"a\": 1\n}": "line 2 is a // comment",
		"kind:\u00a0A\n" + second:     "line 1 has a non-breaking space",
		"spec:\n\tsize: 1":            "line 2 is indented with a tab",
	} {
		if _, err := manifest.Parse("file", []byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestDirectoryGivesItsOwnManifestsInOrder(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "below.yaml"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"a.YML": first, "b.json": secondJSON, "empty.yaml": "", "README.md": "text", "._a.yaml": "\x00", "below.yaml/c.yaml": second,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	documents, err := manifest.Load(dir)
	if diff := cmp.Diff([]string{firstJSON, secondJSON}, asJSON(t, documents)); diff != "" {
		t.Error(err, diff)
	}
}

func FuzzParsedDocumentsSurviveBeingSaved(f *testing.F) {
	for _, content := range spellings {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		documents, err := manifest.Parse("file", content)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "file") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		saved := strings.Join(asJSON(t, documents), "\n")
		again, err := manifest.Parse("saved", []byte(saved))
		if err != nil || len(again) != len(documents) {
			t.Fatalf("%d documents became %d (%v):\n%s", len(documents), len(again), err, saved)
		}
	})
}
