package manifest

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A topValue is one of the values that follow each other in a file.
type topValue struct {
	value any
	place place
}

func parse(file place, data []byte) ([]Document, error) {
	text, err := toUTF8(file, data)
	if err != nil {
		return nil, err
	}
	values, problem := split(file, text)
	if problem != nil {
		return nil, explain(file, text, problem)
	}
	var documents []Document
	for _, v := range values {
		if documents, err = flatten(documents, v.place, v.value); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// toUTF8 returns the text with \n at the end of its lines.
func toUTF8(file place, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, file.errorf("%w", err)
	}
	// The decoder would mend broken UTF-8 that follows a byte-order mark.
	if rest, marked := bytes.CutPrefix(data, []byte("\ufeff")); marked {
		text = rest
	}
	// Files that were joined with cat keep their marks.
	text = []byte(strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n").Replace(string(text)))
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, file.onLine(number).errorf("not UTF-8 text; save the file as UTF-8")
		}
	}
	return text, nil
}

var (
	looksLikeJSON = regexp.MustCompile(`^[\s\[]*\{\s*["/]`)
	separator     = regexp.MustCompile(`(?m)^---`)
)

func split(file place, text []byte) ([]topValue, *syntaxError) {
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return splitYAML(file, text)
	}
	values, jsonErr := splitJSON(file, text)
	if jsonErr == nil {
		return values, nil
	}
	// YAML's flow style starts as JSON does.
	values, yamlErr := splitYAML(file, text)
	if yamlErr == nil || !looksLikeJSON.Match(text) || separator.Match(text) {
		return values, yamlErr
	}
	return nil, jsonErr
}

func flatten(documents []Document, p place, value any) ([]Document, error) {
	switch value := value.(type) {
	case nil:
		return documents, nil
	case []any:
		for i, item := range value {
			var err error
			if documents, err = flatten(documents, p.item(i), item); err != nil {
				return nil, err
			}
		}
		return documents, nil
	case map[string]any:
		if err := checkSeparated(p); err != nil {
			return nil, err
		}
		document := Document{Unstructured: unstructured.Unstructured{Object: value}, Origin: p.String(), place: p}
		if items, isList := listItems(document); isList {
			return flatten(documents, p.field("items"), items)
		}
		if len(value) == 0 {
			return documents, nil
		}
		return append(documents, document), nil
	default:
		return nil, p.errorf("want an object with apiVersion and kind, found %s", p.describe(value))
	}
}

// checkSeparated refuses two objects that run into each other, of which YAML
// would silently keep the second.
func checkSeparated(p place) error {
	lines := map[string]int{}
	var second *yaml.Node // where the second object starts
	for pairs := p.content(yaml.MappingNode); len(pairs) > 1; pairs = pairs[2:] {
		key := pairs[0]
		if lines[key.Value] == 0 {
			lines[key.Value] = key.Line
			continue
		}
		second = cmp.Or(second, key)
		if key.Value == "kind" || key.Value == "metadata" || key.Value == "spec" || key.Value == "items" {
			return p.at(second).errorf("%q is already set on line %d; if another object starts here, put a line of --- before it", second.Value, lines[second.Value])
		}
	}
	return nil
}

// listItems opens a List. The API server leaves the type out of the items of a
// typed one, such as a PodList, so they get it here.
func listItems(list Document) (items []any, isList bool) {
	kind, named := strings.CutSuffix(list.GetKind(), "List")
	if !named {
		return nil, false
	}
	if list.Object["items"] == nil {
		// An object of a kind such as AllowList has a name, or something to say.
		return nil, strayField(list.Object) == "" && (kind == "" || list.GetName()+list.GetGenerateName() == "")
	}
	items, isList = list.Object["items"].([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok && kind != "" && fields["kind"] == nil {
			fields["kind"], fields["apiVersion"] = kind, list.GetAPIVersion()
		}
	}
	return items, isList
}

// strayField returns the first field that a List cannot have, or "".
func strayField(object map[string]any) (first string) {
	for name := range object {
		if name != "apiVersion" && name != "kind" && name != "metadata" && name != "items" && (first == "" || name < first) {
			first = name
		}
	}
	return first
}
