package faulttest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ownNamespace stands for the namespace of whichever run.
const ownNamespace = "<namespace>"

var (
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d| [+-]\d{4} [A-Z]+( m=[+-][\d.]+)?)?`)
	anyUID    = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// bookkeeping are the fields that tell how an object came to be what it is.
var bookkeeping = []string{
	"metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.managedFields", "metadata.creationTimestamp",
	"metadata.annotations.deployment.kubernetes.io/revision", "metadata.annotations.deployment.kubernetes.io/revision-history",
}

// normalizer prepares the objects of one snapshot for comparison.
type normalizer struct {
	ignored map[string]bool
	// placeholders replaces what is random in this run's names. A reference to an object that
	// is gone isn't replaced, and so stands out.
	placeholders *strings.Replacer
}

func newNormalizer(s snapshot, ignored []string) normalizer {
	n := normalizer{ignored: map[string]bool{}}
	for _, entry := range ignored {
		n.ignored[entry] = true
	}
	own := strings.NewReplacer(s.namespace, ownNamespace)
	pairs := [][2]string{{s.namespace, ownNamespace}}
	for _, o := range s.objects {
		pairs = append(pairs, [2]string{string(o.GetUID()), "<UID of an existing " + o.GetKind() + ">"})
		if generated(o) {
			pairs = append(pairs, [2]string{o.GetName(), own.Replace(o.GetGenerateName()) + "<generated>"})
		}
	}
	// A Pod's name holds its ReplicaSet's.
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Compare(len(b[0]), len(a[0])) })
	var flat []string
	for _, p := range pairs {
		if p[0] != "" {
			flat = append(flat, p[0], p[1])
		}
	}
	n.placeholders = strings.NewReplacer(flat...)
	return n
}

// generated reports whether the server has made up the name. A StatefulSet's Pods have
// a generateName too.
func generated(o object) bool {
	const suffix, longest = 5, 63
	prefix := o.GetGenerateName()
	prefix = prefix[:min(len(prefix), longest-suffix)]
	return prefix != "" && strings.HasPrefix(o.GetName(), prefix) && len(o.GetName()) == len(prefix)+suffix
}

func (n normalizer) text(text string) string {
	if text = n.placeholders.Replace(text); strings.Count(text, "-") < 2 {
		return text
	}
	return timestamp.ReplaceAllString(anyUID.ReplaceAllString(text, "<UID>"), "<time>")
}

// location is the path of a value, as "spec.containers.image" and as reports give it:
// "spec.containers[server].image".
type location struct{ plain, labelled string }

func (l location) field(key string) location {
	return location{strings.TrimPrefix(l.plain+"."+key, "."), strings.TrimPrefix(l.labelled+"."+key, ".")}
}

func (l location) item(value any) location {
	fields, _ := value.(map[string]any)
	name, _ := fields["name"].(string)
	kind, _ := fields["type"].(string)
	return location{l.plain, l.labelled + "[" + cmp.Or(name, kind) + "]"}
}

// object returns nil for one that is not compared.
func (n normalizer) object(o object) *fieldValue {
	if n.ignored[o.GetKind()] || isHistory(o) {
		return nil
	}
	return n.value(o, location{}, o.Object)
}

func (n normalizer) ignores(o object, at location) bool {
	return n.ignored[o.GetKind()+"."+at.plain] || n.ignored[o.GetKind()+"."+at.labelled] ||
		slices.Contains(bookkeeping, at.plain) || at.plain == "status.conditions" && isWorkload(o)
}

// value converts decoded JSON within o. An empty value is an absent one.
func (n normalizer) value(o object, at location, value any) *fieldValue {
	if n.ignores(o, at) {
		return nil
	}
	switch v := value.(type) {
	case nil:
		return nil
	case string:
		return &fieldValue{text: strconv.Quote(n.text(v))}
	case []any:
		var items []*fieldValue
		for _, item := range v {
			// An empty item counts: as a rule of a NetworkPolicy it allows everything.
			if !n.ignores(o, at.item(item)) {
				items = append(items, cmp.Or(n.value(o, at.item(item), item), &fieldValue{form: mapping}))
			}
		}
		if len(items) == 0 {
			return nil
		}
		return &fieldValue{form: multiset, items: items}
	case map[string]any:
		return n.mapping(o, at, v)
	case int64:
		// How many edits it took is chance. Whether the last was seen is not.
		if strings.HasPrefix(at.plain, "status.") && strings.HasSuffix(at.plain, ".observedGeneration") {
			if v == o.GetGeneration() {
				return &fieldValue{text: "<the current generation>"}
			}
			return &fieldValue{text: "<an earlier generation>"}
		}
	}
	return &fieldValue{text: fmt.Sprint(value)}
}

func (n normalizer) mapping(o object, at location, fields map[string]any) *fieldValue {
	byName := map[string][]*fieldValue{}
	for key, value := range fields {
		if field := n.value(o, at.field(key), value); field != nil && key != conflictAnnotation {
			byName[n.text(key)] = append(byName[n.text(key)], field)
		}
	}
	if len(byName) == 0 {
		return nil
	}
	s := &fieldValue{form: mapping, fields: map[string]*fieldValue{}}
	for name, values := range byName {
		// Keys that are generated names have become one.
		if s.fields[name] = values[0]; len(values) > 1 {
			s.fields[name] = &fieldValue{form: multiset, items: values}
		}
	}
	return s
}
