package compactjson

import (
	"bytes"
	"unicode/utf8"
)

// escapes are the usual ones: how the API server spells those of escapable.
var escapes = [...]string{`\"`, `\\`, `\n`, `\t`, `\r`, `\u003c`, `\u003e`, `\u0026`}

const escapable = "\"\\\n\t\r<>&"

// escapeOf is one more than a byte's index in escapes, and zero for any other byte.
var escapeOf = func() (table [256]byte) {
	for i := range escapable {
		table[escapable[i]] = byte(i + 1)
	}
	return table
}()

// unescape returns the string that is so spelled, if appendEscaped would spell it the same way.
func unescape(spelled []byte) (text []byte, ok bool) {
	text = make([]byte, 0, len(spelled))
	for len(spelled) > 0 {
		n := plainPrefix(spelled)
		if text, spelled = append(text, spelled[:n]...), spelled[n:]; len(spelled) == 0 {
			break
		}
		i := 0
		for !bytes.HasPrefix(spelled, []byte(escapes[i])) {
			if i++; i == len(escapes) {
				return nil, false
			}
		}
		text, spelled = append(text, escapable[i]), spelled[len(escapes[i]):]
	}
	return text, utf8.Valid(text)
}

func appendEscaped(dst, text []byte) []byte {
	for {
		n := plainPrefix(text)
		if dst = append(dst, text[:n]...); n == len(text) {
			return dst
		}
		dst, text = append(dst, escapes[escapeOf[text[n]]-1]...), text[n+1:]
	}
}

// plainPrefix returns how many of the first bytes need none of the escapes.
func plainPrefix(text []byte) int {
	for i, c := range text {
		if escapeOf[c] != 0 {
			return i
		}
	}
	return len(text)
}
