package children

import "k8s.io/utils/lru"

// answers remembers, by UID, what the server has made of an apply whose result is not [child.intact]. That
// is the work of a webhook which rewrites a Secret's values, reorders a list or clears managedFields.
// To apply the same again would be futile, and endless if the webhook also stamps each write.
//
// It can't be stored on the child, since it depends on a Secret's values. So a new process applies
// such a child once. An entry holds for any client, which is why all can share them.
var answers = lru.New(100_000)

// isAnswer reports whether live is still what the server made of our last apply, and that is still wanted.
func (c *child) isAnswer(live snapshot) bool {
	answer, known := answers.Get(live.GetUID())
	return known && answer == c.answer(live)
}

// noteAnswer is given the result of an apply.
func (c *child) noteAnswer(result snapshot) {
	if c.intact(result) {
		answers.Remove(result.GetUID())
	} else {
		answers.Add(result.GetUID(), c.answer(result))
	}
}

// answer stands for what is wanted and what is stored, without what changes all the time.
func (c *child) answer(live snapshot) string {
	content := withoutKinds(live.content).(map[string]any)
	content["metadata"] = []any{live.GetLabels(), live.GetAnnotations(), live.GetFinalizers(), live.GetOwnerReferences()}
	if c.want.Object["status"] == nil {
		delete(content, "status")
	}
	return hashJSON([]any{c.fingerprint, c.record, content})
}

// withoutKinds returns a copy without the kinds of the objects in it, such as a StatefulSet's claims.
// The response to an apply has those, and a read that comes as protobuf doesn't.
func withoutKinds(v any) any {
	switch v := v.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, field := range v {
			if v["metadata"] == nil || name != "apiVersion" && name != "kind" {
				fields[name] = withoutKinds(field)
			}
		}
		return fields
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = withoutKinds(item)
		}
		return items
	}
	return v
}
