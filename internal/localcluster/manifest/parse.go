package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	yamlstream "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Parse returns the documents of one file's content. Empty documents are
// dropped, and arrays and Lists give their items. Every error names the file.
func Parse(file string, data []byte) ([]Document, error) {
	values, err := split(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var documents []Document
	for i, raw := range values {
		origin := file
		if len(values) > 1 {
			origin = fmt.Sprintf("%s, document %d", file, i+1)
		}
		var value any
		if err := kubejson.Unmarshal(raw, &value); err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		if documents, err = flatten(documents, origin, value); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func flatten(documents []Document, origin string, value any) ([]Document, error) {
	switch value := value.(type) {
	case nil:
		return documents, nil
	case []any:
		for i, item := range value {
			var err error
			if documents, err = flatten(documents, fmt.Sprintf("%s, item %d", origin, i+1), item); err != nil {
				return nil, err
			}
		}
		return documents, nil
	case map[string]any:
		document := Document{Unstructured: unstructured.Unstructured{Object: value}, Origin: origin}
		if items, isList := listItems(document); isList {
			return flatten(documents, origin, items)
		}
		if len(value) == 0 {
			return documents, nil
		}
		return append(documents, document), nil
	default:
		return nil, fmt.Errorf("%s: want an object with apiVersion and kind, found %.40q", origin, fmt.Sprint(value))
	}
}

// listItems opens a List. The API server leaves the type out of the items of a
// typed one, such as a PodList, so they get it here.
func listItems(list Document) ([]any, bool) {
	kind, named := strings.CutSuffix(list.GetKind(), "List")
	items, held := list.Object["items"].([]any)
	if !named || !held {
		return nil, false
	}
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok && kind != "" && fields["kind"] == nil {
			fields["kind"], fields["apiVersion"] = kind, list.GetAPIVersion()
		}
	}
	return items, true
}

// split returns each document as JSON.
func split(data []byte) ([][]byte, error) {
	text, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	var jsonErr error
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		var values [][]byte
		if values, jsonErr = splitJSON(text); jsonErr == nil {
			return values, nil
		} // It may still be YAML, whose flow style starts the same way.
	}
	values, err := splitYAML(text)
	if err != nil {
		return nil, fmt.Errorf("%w%s", cmp.Or(jsonErr, err), likelyCause(text, jsonErr != nil))
	}
	return values, nil
}

// likelyCause points to what pasting leaves in a file and the parsers' own
// messages do not name.
func likelyCause(text []byte, isJSON bool) string {
	for i, line := range strings.Split(string(text), "\n") {
		var cause string
		switch {
		case strings.HasPrefix(line, "```"):
			cause = "is a Markdown fence"
		case strings.HasPrefix(strings.TrimSpace(line), "//"):
			cause = "is a // comment, which neither JSON nor YAML allows"
		case strings.Contains(line, "\u00a0"):
			cause = "has a non-breaking space"
		case !isJSON && strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			cause = "is indented with a tab, and YAML needs spaces"
		default:
			continue
		}
		return fmt.Sprintf(" (line %d %s)", i+1, cause)
	}
	return ""
}

func toUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	// The decoder would mend broken UTF-8 that follows a byte-order mark.
	if rest, marked := bytes.CutPrefix(data, []byte("\ufeff")); marked {
		text = rest
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	// Files that were joined with cat keep their marks.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

func splitJSON(text []byte) ([][]byte, error) {
	var values [][]byte
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			before := text[:min(int(syntax.Offset), len(text))]
			return nil, fmt.Errorf("json: line %d: %w", 1+bytes.Count(before, []byte("\n")), err)
		}
		if err != nil {
			return nil, fmt.Errorf("json: %w", err)
		}
		values = append(values, value)
	}
}

func splitYAML(text []byte) ([][]byte, error) {
	var values [][]byte
	for decoder := yamlstream.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlDocument
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		// Kubernetes' converter takes one document at a time, and only as text.
		single, err := yamlstream.Marshal(document.value)
		if err != nil {
			return nil, err
		}
		value, err := yaml.YAMLToJSON(single)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}

// A yamlDocument refuses two objects with no separator between them, of which
// YAML would silently keep the second.
type yamlDocument struct{ value any }

func (d *yamlDocument) UnmarshalYAML(decode func(any) error) error {
	if err := decode(&d.value); err != nil {
		return err
	}
	if _, isMapping := d.value.(map[any]any); !isMapping {
		return nil
	}
	var fields yamlstream.MapSlice
	if err := decode(&fields); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, field := range fields {
		key := fmt.Sprint(field.Key)
		if seen[key] && (key == "kind" || key == "metadata" || key == "spec") {
			return fmt.Errorf("%q appears twice in one document; put a line of --- between objects", key)
		}
		seen[key] = true
	}
	return nil
}
