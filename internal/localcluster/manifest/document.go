// Package manifest reads Kubernetes objects from YAML and JSON files, as
// editors and tools save them. An error in a file reads "file:line: cause".
package manifest

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Document is one mapping from a file. It need not be a Kubernetes object:
// directories of manifests also hold kustomize's files.
type Document struct {
	unstructured.Unstructured
	// Origin is "file:line" of the mapping's start, for error messages.
	Origin string

	place place
}

// GetName returns metadata.name as Decode reads it, so also one that YAML takes
// for a number or a boolean.
func (d *Document) GetName() string {
	name, _, _ := unstructured.NestedFieldNoCopy(d.Object, "metadata", "name")
	switch name.(type) {
	case bool, int64, float64:
		return d.place.field("metadata").field("name").text(name)
	}
	return d.Unstructured.GetName()
}

// A place is where a value was written. Values come from the libraries that
// kubectl reads with, which keep no lines, so the syntax tree is kept beside them.
type place struct {
	file string
	line int        // 0 if unknown
	node *yaml.Node // nil if the value is not written here, and line is that of what holds it
}

func (p place) String() string {
	if p.line == 0 {
		return p.file
	}
	return p.file + ":" + strconv.Itoa(p.line)
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

func (p place) onLine(line int) place { return place{file: p.file, line: line} }

func (p place) at(node *yaml.Node) place {
	p.line, p.node = node.Line, node
	if node.Kind == yaml.AliasNode {
		p.node = node.Alias
	}
	return p
}

func (p place) content(kind yaml.Kind) []*yaml.Node {
	if p.node == nil || p.node.Kind != kind {
		return nil
	}
	return p.node.Content
}

func (p place) item(i int) place {
	if items := p.content(yaml.SequenceNode); i < len(items) {
		return p.at(items[i])
	}
	return p.onLine(p.line)
}

func (p place) field(name string) place { return p.fields()(name) }

// fields indexes a mapping, for many lookups. A field has the line of its key.
func (p place) fields() func(name string) place {
	places := map[string]place{}
	for pairs := p.content(yaml.MappingNode); len(pairs) > 1; pairs = pairs[2:] {
		value := p.at(pairs[1])
		value.line = pairs[0].Line
		places[pairs[0].Value] = value
	}
	return func(name string) place {
		if found, ok := places[name]; ok {
			return found
		}
		return p.onLine(p.line)
	}
}

// text returns the scalar value as it was written: 1.10, where the value is 1.1.
func (p place) text(value any) string {
	if p.node != nil && p.node.Kind == yaml.ScalarNode {
		return p.node.Value
	}
	return fmt.Sprint(value)
}

// describe says what was found in the place of something else.
func (p place) describe(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "a mapping"
	case []any:
		return "a list"
	case string:
		return fmt.Sprintf("the string %.40q", value)
	case bool:
		return "the boolean " + p.text(value)
	default:
		return "the number " + p.text(value)
	}
}

// walk calls visit for the value and all that is written in it, up to the first error.
func (p place) walk(visit func(place) error) error {
	if p.node == nil {
		return nil
	}
	if err := visit(p); err != nil {
		return err
	}
	for _, child := range p.node.Content {
		if child.Kind == yaml.AliasNode {
			continue
		}
		if err := p.at(child).walk(visit); err != nil {
			return err
		}
	}
	return nil
}
