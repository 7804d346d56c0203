package selectors

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// An object's key has these fields, whatever its kind.
const (
	NameField      = "metadata.name"
	NamespaceField = "metadata.namespace"
)

// IsKeyField reports whether field is NameField or NamespaceField.
func IsKeyField(field string) bool { return field == NameField || field == NamespaceField }

// KeyValue returns one of those fields of a key.
func KeyValue(field string, key types.NamespacedName) string {
	if field == NamespaceField {
		return key.Namespace
	}
	return key.Name
}

// MatchesKey reports whether a key meets a requirement on one of its fields.
func MatchesKey(r fields.Requirement, key types.NamespacedName) bool {
	return (KeyValue(r.Field, key) == r.Value) != (r.Operator == selection.NotEquals)
}

// CompareKeys gives the order of the server's lists, which is that of "namespace/name".
// So the namespace "a-b" comes before "a".
func CompareKeys(a, b types.NamespacedName) int {
	if a.Namespace == b.Namespace {
		return cmp.Compare(a.Name, b.Name)
	}
	if rest, longer := strings.CutPrefix(a.Namespace, b.Namespace); longer && rest < "/" {
		return -1
	}
	if rest, longer := strings.CutPrefix(b.Namespace, a.Namespace); longer && rest < "/" {
		return 1
	}
	return cmp.Compare(a.Namespace, b.Namespace)
}
