package controller

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/vane/vane/internal/control/schedule"
)

// maxLoggedCauses keeps a log line short. The inspector and traces have the rest.
const maxLoggedCauses = 4

// causeWords are the causes of a run, for log lines and spans.
type causeWords struct {
	first atomic.Pointer[[]schedule.Description]
	rest  int
}

// inWords describes the first causes of a key of that cluster, up to limit, and counts the rest. It unpacks nothing.
func inWords(cluster string, causes []schedule.Cause, limit int) *causeWords {
	w, first := &causeWords{}, make([]schedule.Description, min(len(causes), limit))
	for i := range causes {
		if i < limit {
			first[i] = causes[i].Description(cluster)
		} else {
			w.rest += 1 + causes[i].Others
		}
	}
	w.first.Store(&first)
	return w
}

// strings unpacks the objects to find their field managers, and then lets go of them.
func (w *causeWords) strings() []string {
	first := slices.Clone(*w.first.Load())
	words := make([]string, len(first), len(first)+1)
	for i := range first {
		words[i] = first[i].String()
		first[i] = schedule.Description{Start: words[i]}
	}
	w.first.Store(&first)
	if w.rest > 0 {
		words = append(words, fmt.Sprintf("%d more", w.rest))
	}
	return words
}

// withoutObjects returns a copy that names only the field managers which have been found.
func (w *causeWords) withoutObjects() *causeWords {
	plain, first := &causeWords{rest: w.rest}, slices.Clone(*w.first.Load())
	for i := range first {
		first[i].Event = nil
	}
	plain.first.Store(&first)
	return plain
}
