package jsonscan

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Cursor reads JSON from left to right. After a failure it stays at the end of the
// data, so that a caller need only check Failed when it is done.
type Cursor struct {
	data   []byte
	pos    int
	failed bool
}

// At returns a cursor at the start of data.
func At(data []byte) Cursor { return Cursor{data: data} }

// Failed reports whether the data was not what a call expected.
func (c *Cursor) Failed() bool { return c.failed }

// Offset returns how many bytes have been read.
func (c *Cursor) Offset() int { return c.pos }

func (c *Cursor) fail() { c.failed, c.pos = true, len(c.data) }

// Peek returns the first byte of the next token, or 0 at the end.
func (c *Cursor) Peek() byte {
	for ; c.pos < len(c.data); c.pos++ {
		if b := c.data[c.pos]; b > ' ' {
			return b
		}
	}
	return 0
}

// Expect consumes a punctuation mark.
func (c *Cursor) Expect(mark byte) {
	if c.Peek() != mark {
		c.fail()
		return
	}
	c.pos++
}

// Take consumes text if it comes next, without skipping white space.
func (c *Cursor) Take(text string) bool {
	end := c.pos + len(text)
	if end > len(c.data) || string(c.data[c.pos:end]) != text {
		return false
	}
	c.pos = end
	return true
}

// Null consumes a null if one comes next.
func (c *Cursor) Null() bool { return c.Peek() == 'n' && c.Take("null") }

// More moves to the next element of an array or object, or past its closing mark.
func (c *Cursor) More(closing byte) bool {
	switch c.Peek() {
	case closing:
		c.pos++
		return false
	case ',':
		c.pos++
	case 0:
		c.fail()
		return false
	}
	return true
}

// Key reads the name of a member and its colon.
func (c *Cursor) Key() []byte {
	key := c.Text()
	c.Expect(':')
	return key
}

// Value returns the next value as it is written.
func (c *Cursor) Value() []byte {
	c.Peek()
	rest := c.data[c.pos:]
	var extent Extent
	n, ok := extent.Scan(rest)
	if !ok || n == 0 {
		c.fail()
		return nil
	}
	c.pos += n
	return rest[:n:n]
}

// Text reads a string. The result is part of the data unless it had to be unescaped.
func (c *Cursor) Text() []byte {
	if c.Peek() != '"' {
		c.fail()
		return nil
	}
	start := c.pos + 1
	if end := PlainEnd(c.data, start); end < len(c.data) && c.data[end] == '"' {
		c.pos = end + 1
		return c.data[start:end]
	}
	quoted := c.Value()
	if c.failed {
		return nil
	}
	if text, ok := unescape(quoted[1 : len(quoted)-1]); ok {
		return text
	}
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		c.fail()
	}
	return []byte(text)
}

// unescape handles all but surrogates and invalid text.
func unescape(in []byte) ([]byte, bool) {
	if !utf8.Valid(in) {
		return nil, false
	}
	const escaped, meant = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	out := make([]byte, 0, len(in))
	for {
		plain, rest, found := bytes.Cut(in, []byte{'\\'})
		out = append(out, plain...)
		if !found {
			return out, true
		}
		if len(rest) == 0 {
			return nil, false
		}
		if i := bytes.IndexByte([]byte(escaped), rest[0]); i >= 0 {
			out, in = append(out, meant[i]), rest[1:]
			continue
		}
		if rest[0] != 'u' || len(rest) < 5 {
			return nil, false
		}
		code, err := strconv.ParseUint(string(rest[1:5]), 16, 16)
		if err != nil || utf16.IsSurrogate(rune(code)) {
			return nil, false
		}
		out, in = utf8.AppendRune(out, rune(code)), rest[5:]
	}
}
