package fielddiff

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

const noIndex = -1

// Path leads from an object's root to one of its fields. It holds no values.
type Path []Step

// Step selects a list's element by Index or, if that is negative, a field by Key.
type Step struct {
	Key   string
	Index int
}

// Under reports whether p is the field that keys lead to, or lies within it.
func (p Path) Under(keys ...string) bool {
	return len(p) >= len(keys) && slices.EqualFunc(p[:len(keys)], keys, func(s Step, key string) bool {
		return s.Index == noIndex && s.Key == key
	})
}

// branches yields the runs of paths that take the same step at that depth. The paths are in a Diff's order, and longer than depth.
func branches(paths []Path, depth int) iter.Seq2[Step, []Path] {
	return func(yield func(Step, []Path) bool) {
		for len(paths) > 0 {
			n := 1
			for n < len(paths) && paths[n][depth] == paths[0][depth] {
				n++
			}
			if !yield(paths[0][depth], paths[:n]) {
				return
			}
			paths = paths[n:]
		}
	}
}

// String returns a form such as spec.containers[0].image.
func (p Path) String() string { return p.format(strconv.Itoa) }

// Pattern is String with * for each index.
func (p Path) Pattern() string { return p.format(func(int) string { return "*" }) }

func (p Path) format(index func(int) string) string {
	var b strings.Builder
	for i, step := range p {
		switch {
		case step.Index != noIndex:
			b.WriteString("[" + index(step.Index) + "]")
		case step.Key == "" || strings.ContainsFunc(step.Key, needsQuotes):
			b.WriteString("[" + strconv.Quote(step.Key) + "]")
		case i == 0:
			b.WriteString(step.Key)
		default:
			b.WriteString("." + step.Key)
		}
	}
	return b.String()
}

func needsQuotes(r rune) bool {
	plain := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '_'
	return !plain
}
