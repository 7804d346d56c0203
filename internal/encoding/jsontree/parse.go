package jsontree

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

var errSyntax = errors.New("it is not JSON")

// Parse returns the tree of valid JSON. It doesn't notice each way in which text can be invalid.
func (b *Builder) Parse(text []byte) (Value, error) { return b.result(b.parse(text)) }

func (b *Builder) parse(text []byte) Value {
	p := parser{b, jsonscan.At(text), string(text)}
	v := p.value()
	if p.cursor.Failed() {
		b.fail(errSyntax)
	}
	return v
}

type parser struct {
	*Builder
	cursor jsonscan.Cursor
	source string // a copy of the cursor's data, in which most strings of the tree lie
}

func (p *parser) value() Value {
	switch p.cursor.Peek() {
	case '"':
		return Value{Kind: String, Text: p.string()}
	case '{':
		return p.closeUnsorted(p.parts('{', '}'))
	case '[':
		return p.close(List, p.parts('[', ']'))
	}
	if p.cursor.Null() {
		return Value{}
	}
	// The scanner can't tell that a literal has ended if nothing follows it.
	rest := p.source[p.cursor.Offset():]
	if end := strings.IndexAny(rest, ",]} \t\r\n"); end >= 0 {
		rest = rest[:end]
	}
	p.cursor.Take(rest)
	return Value{Kind: Literal, Text: p.literal(rest)}
}

// parts opens those of an object or list, and returns the index of the first.
func (p *parser) parts(opening, closing byte) (from int) {
	from = len(p.open)
	if !p.descend() {
		return from
	}
	for p.cursor.Expect(opening); p.err == nil && p.cursor.More(closing); {
		var name string
		if opening == '{' {
			name = p.string()
			p.cursor.Expect(':')
		}
		part := p.value().Named(name)
		p.open = append(p.open, part)
	}
	p.depth--
	return from
}

func (p *parser) string() string {
	p.cursor.Peek()
	start := p.cursor.Offset() + 1
	text := p.cursor.Text()
	if end := start + len(text); end < len(p.source) && p.source[start:end] == string(text) {
		return p.source[start:end]
	}
	return string(text)
}

// literal spells 1.0 and 1e0 as 1.
func (p *parser) literal(text string) string {
	if text == "true" || text == "false" || text != "" && strings.TrimLeft(text, "-0123456789") == "" {
		return text
	}
	number, err := strconv.ParseFloat(text, 64)
	spelled, unspellable := json.Marshal(number)
	if err != nil || unspellable != nil {
		p.fail(errSyntax)
	}
	return string(spelled)
}
