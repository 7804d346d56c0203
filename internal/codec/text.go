package codec

import "strings"

// textChunk is the size of the allocations that short strings share. A caller who
// keeps one string of an object keeps at most this much of the rest.
const textChunk = 512

// textArena makes the strings of one object with few allocations.
type textArena struct{ chunk strings.Builder }

func (a *textArena) keep(text []byte) string {
	if len(text) <= 1 || len(text) > textChunk/4 {
		return string(text)
	}
	if a.chunk.Cap()-a.chunk.Len() < len(text) {
		a.chunk = strings.Builder{}
		a.chunk.Grow(textChunk)
	}
	start := a.chunk.Len()
	a.chunk.Write(text)
	return a.chunk.String()[start:]
}
