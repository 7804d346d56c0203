package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Check returns an error for the first document that is not an object which
// could be sent to an API server.
func Check(documents []Document) error {
	for _, d := range documents {
		if d.IsKustomization() {
			return d.place.errorf("a kustomization cannot be applied; apply the output of `kustomize build`")
		}
		if err := cmp.Or(d.place.walk(checkKeys), d.checkType(), d.checkMetadata()); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys finds lines that only look indented.
func checkKeys(p place) error {
	for pairs := p.content(yaml.MappingNode); len(pairs) > 1; pairs = pairs[2:] {
		if key := p.at(pairs[0]); strings.HasPrefix(key.node.Value, "\u00a0") {
			return key.errorf(nonBreakingSpace)
		}
	}
	return nil
}

func (d Document) checkType() error {
	var missing []string
	for _, name := range []string{"apiVersion", "kind"} {
		value := d.Object[name]
		if err := checkIdentifier(d.place.field(name), name, value); err != nil {
			return err
		}
		if value == nil || value == "" {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return d.place.errorf("not a Kubernetes object: it needs %s", strings.Join(missing, " and "))
	}
	// A well-formed List has been replaced by its items.
	if items := d.Object["items"]; items != nil && d.GetName()+d.GetGenerateName() == "" {
		if !strings.HasSuffix(d.GetKind(), "List") {
			return d.place.field("kind").errorf("want the kind List for items, or a metadata.name for an object of the kind %q", d.GetKind())
		}
		p := d.place.field("items")
		return p.errorf("items must be a list, found %s", p.describe(items))
	}
	if name := strayField(d.Object); name != "" && d.GetKind() == "List" {
		return d.place.field(name).errorf("a List has no field %q; its objects go under items", name)
	}
	return nil
}

func (d Document) checkMetadata() error {
	p := d.place.field("metadata")
	metadata, err := asMapping(p, "metadata", d.Object["metadata"])
	if err != nil {
		return err
	}
	field := p.fields()
	for _, name := range []string{"name", "generateName", "namespace"} {
		if err := checkIdentifier(field(name), "metadata."+name, metadata[name]); err != nil {
			return err
		}
	}
	if d.GetName() == "" && d.GetGenerateName() == "" {
		return p.errorf("the %s has no metadata.name", d.GetKind())
	}
	return cmp.Or(
		checkEach(field("labels"), "metadata.labels", metadata["labels"], checkIdentifier),
		checkEach(field("annotations"), "metadata.annotations", metadata["annotations"], checkString))
}

func asMapping(p place, path string, value any) (map[string]any, error) {
	fields, ok := value.(map[string]any)
	if !ok && value != nil {
		return nil, p.errorf("%s must be a mapping, found %s", path, p.describe(value))
	}
	return fields, nil
}

func checkEach(p place, path string, value any, check func(place, string, any) error) error {
	fields, err := asMapping(p, path, value)
	if err != nil {
		return err
	}
	field := p.fields()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := check(field(name), path+"."+name, fields[name]); err != nil {
			return err
		}
	}
	return nil
}

func checkString(p place, path string, value any) error {
	switch value.(type) {
	case nil, string:
		return nil
	case bool, int64, float64:
		return p.errorf("%s must be a string, found %s; write %q", path, p.describe(value), p.text(value))
	default:
		return p.errorf("%s must be a string, found %s", path, p.describe(value))
	}
}

// checkIdentifier is for strings in which braces have no place. Elsewhere they
// may be meant for another program, such as Prometheus.
func checkIdentifier(p place, path string, value any) error {
	if text, _ := value.(string); strings.Contains(text, "{{") {
		return p.errorf("%s", unrenderedTemplate)
	}
	return checkString(p, path, value)
}
