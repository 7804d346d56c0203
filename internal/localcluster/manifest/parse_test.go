package manifest_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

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

func read(content string) ([]manifest.Document, error) {
	return manifest.Read("file", strings.NewReader(content))
}

// savings are the ways in which editors save the same lines.
func savings(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"LF": text, "CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"),
		"byte-order mark": "\ufeff" + text, "UTF-16": inUTF16(binary.LittleEndian, crlf),
	}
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
		documents, err := read(content)
		if diff := cmp.Diff([]string{firstJSON, secondJSON}, asJSON(t, documents)); diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestOriginIsTheLineInTheFile(t *testing.T) {
	const text = "# licence\n---\nkind: A\n---\n\nkind: List\nitems:\n- kind: B\n  text: |\n    ---\n- &c {kind: C}\n- *c\n"
	const inJSON = "\n\n{\"kind\": \"A\", \"text\": \"\\ud83d\\ude00\\/\"}\n{\"kind\": \"List\",\n\n\"items\":\n[\n{\"kind\":\n\"B\"}\n,\n\t{\"kind\": \"C\"},\n{\"kind\": \"C\"}]}"
	for _, content := range []string{text, inJSON} {
		for name, saved := range savings(content) {
			documents, err := read(saved)
			var origins []string
			for _, document := range documents {
				origins = append(origins, document.Origin)
			}
			if diff := cmp.Diff([]string{"file:3", "file:8", "file:11", "file:12"}, origins); diff != "" {
				t.Errorf("%s of %q: %v\n%s", name, content, err, diff)
			}
		}
	}
}

func TestListWithoutItemsIsEmpty(t *testing.T) {
	for content, want := range map[string]int{
		"apiVersion: v1\nkind: List\nitems: null":                                   0,
		"apiVersion: v1\nkind: List\nitems:\nmetadata: {name: all}":                 0,
		"apiVersion: v1\nkind: List":                                                0,
		`{"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": null}`:    0,
		"apiVersion: a.test/v1\nkind: AllowList\nmetadata: {name: an-object}":       1,
		"apiVersion: a.test/v1\nkind: AllowList\nmetadata: {generateName: object-}": 1,
	} {
		documents, err := read(content)
		if err = errors.Join(err, manifest.Check(documents)); err != nil || len(documents) != want {
			t.Errorf("%q: got %d documents (%v), want %d", content, len(documents), err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := manifest.Read("stdin", endless{}); err == nil || !strings.HasPrefix(err.Error(), "stdin: larger than the limit of 64 MiB") {
		t.Errorf("got %v", err)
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
	for _, mistake := range mistakes {
		f.Add([]byte(mistake.content))
	}
	placed := regexp.MustCompile(`^file:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, content []byte) {
		documents, readErr := read(string(content))
		errs := []error{readErr, manifest.Check(documents)}
		for _, document := range documents {
			_, err := manifest.Decode[apiextensionsv1.CustomResourceDefinition](document)
			errs = append(errs, err)
		}
		for _, err := range errs {
			if err != nil && !placed.MatchString(err.Error()) {
				t.Fatalf("the error does not name its place: %v", err)
			}
			if err != nil && strings.Contains(err.Error(), "interface {}") && !strings.Contains(string(content), "interface") {
				t.Fatalf("the error is about Go values: %v", err)
			}
		}
		saved := strings.Join(asJSON(t, documents), "\n")
		again, err := read(saved)
		if err != nil || len(again) != len(documents) {
			t.Fatalf("%d documents became %d (%v):\n%s", len(documents), len(again), err, saved)
		}
	})
}

// The speed of each shape should be the same at every size.
func BenchmarkReadAndCheck(b *testing.B) {
	const head = "apiVersion: v1\nkind: A\nmetadata:\n  name: a\n  labels:\n"
	for _, shape := range []struct{ name, start, each, end string }{
		{"documents", "", head + "    a: b%d\n---\n", ""},
		{"labels", head, "    a%d: b\n", ""},
		{"JSON items", "[", `{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a%d"}},` + "\n", "null]"},
		{"late mistake", head, "    a%d: '{{ b }}'\n", "\tc: d"},
	} {
		for _, count := range []int{1000, 100_000} {
			content := []byte(shape.start)
			for i := range count {
				content = fmt.Appendf(content, shape.each, i)
			}
			text := string(content) + shape.end
			b.Run(fmt.Sprint(shape.name, "/", count), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					documents, err := read(text)
					if err = errors.Join(err, manifest.Check(documents)); (err != nil) != (shape.name == "late mistake") {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
