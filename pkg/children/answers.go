package children

import (
	"k8s.io/utils/lru"

	"github.com/vane/vane/internal/encoding/jsontree"
)

// answers remembers, by UID, what the server has made of an apply whose result is not [child.intact]. That
// is the work of a webhook which rewrites a Secret's values, reorders a list or clears managedFields.
// To apply the same again would be futile, and endless if the webhook also stamps each write.
//
// It can't be stored on the child, since it depends on a Secret's values. So a new process applies
// such a child once. An entry holds for any client, which is why all can share them.
var answers = lru.New(100_000)

// isAnswer reports whether live is still what the server made of our last apply, and that is still wanted.
func (c *child) isAnswer(live *snapshot) bool {
	answer, known := answers.Get(live.GetUID())
	return known && answer == c.answer(live)
}

// noteAnswer is given the result of an apply.
func (c *child) noteAnswer(result *snapshot, intact bool) {
	if intact {
		answers.Remove(result.GetUID())
	} else {
		answers.Add(result.GetUID(), c.answer(result))
	}
}

// answer stands for what is wanted and what is stored, without what changes all the time.
func (c *child) answer(live *snapshot) string {
	content := c.withoutKinds(live.content)
	if c.want.Field("status").Kind == jsontree.Null {
		content = c.trees.With(content, jsontree.None.Named("status"))
	}
	return hash(content.AppendJSON([]byte(c.fingerprint + c.record.String())))
}

// withoutKinds returns a copy without the kinds of the objects in it, such as a StatefulSet's claims.
// JSON has those, and protobuf doesn't.
func (c *child) withoutKinds(v jsontree.Value) jsontree.Value {
	if v.Field("metadata").Kind != jsontree.Null {
		v = c.trees.With(v, jsontree.None.Named("apiVersion"), jsontree.None.Named("kind"))
	}
	parts := make([]jsontree.Value, len(v.Parts))
	for i, part := range v.Parts {
		parts[i] = c.withoutKinds(part)
	}
	v.Parts = parts
	return v
}
