package compactjson

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func textOf(data []byte, symbols *Symbols) []byte {
	var r Reader
	r.Reset(data, symbols)
	return r.AppendJSON(nil)
}

func FuzzAnyTextComesBackExactly(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2,1.5,-0,007,1e3,9223372036854775808,null,true,false,{},[]],"":"","b\"":"\u00e9é"}`,
		`["2024-02-29T12:00:00Z","2024-02-30T12:00:00Z","1969-12-31T23:59:59Z","2200-01-01T00:00:00Z","2024-02-29T1:00:00.0Z"]`,
		`["92405570-6260-45ce-af17-6bc338cad62a","92405570-6260-45CE-af17-6bc338cad62a","92405570-6260x45ce-af17-6bc338cad62a","00ff00ff","00ff00ff0"]`,
		`["at 00ff00ff, 00ff00ff1 and 92405570-6260-45ce-af17-6bc338cad62a.","00ff00ff","12345","x0123456789","` + strings.Repeat("0a", 130) + `"]`,
		`["\"a\"\n\u003c\\é","<\n","\/","\u003C","\ud83d\ude00","` + "\xff\t\\\\" + `"]`,
		`["` + strings.Repeat("long ", 40) + `"` + strings.Repeat(`,0`, 300) + `]`,
		`{"fieldsV1":{"f:spec":{"f:replicas":{},"f:args":{}},"k:{\"uid\":\"1\"}":{}},"x":{"fieldsV1":[{"f:spec":{"f:replicas":{} ]}]}}`,
		strings.Repeat("[", 300) + strings.Repeat("]", 300), `{ "spaced": 1 }`, `{"a":1,}`, `{"a`, ``, "{}\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var v Vocabulary
		for family := range uint64(promoteAt + 1) {
			data, symbols := v.Append(nil, text, family)
			if got := textOf(data, symbols); !bytes.Equal(got, trimEnd(text)) {
				t.Fatalf("got %q, want %q", got, text)
			}
			var r Reader
			r.Reset(data, symbols)
			if r.Skip(); r.pos != r.lastID {
				t.Fatalf("skipping %q ends at %d of %d", text, r.pos, r.lastID)
			}
		}
	})
}

func TestSymbolsFollowTheObjects(t *testing.T) {
	var v Vocabulary
	document := func(era, i int) []byte {
		text := []byte(`["first"`)
		for word := range 40 {
			text = fmt.Appendf(text, `,"era %d, word %d"`, era, i/20*40%(2*maxSymbols)+word)
		}
		return append(text, ']')
	}
	oldText := document(0, 10)
	var old []byte
	var oldSymbols, symbols *Symbols
	for era := range 2 {
		size := 0
		for i := range 4 * window {
			var data []byte
			if data, symbols = v.Append(nil, document(era, i), uint64(i)); era == 0 && i == 10 {
				old, oldSymbols = data, symbols
			}
			if i >= 3*window {
				size += len(data)
			}
		}
		if size/window > len(oldText)*3/4 {
			t.Errorf("late in era %d an object still takes %d bytes, of %d as JSON", era, size/window, len(oldText))
		}
	}
	if symbols == oldSymbols || !bytes.Equal(textOf(old, oldSymbols), oldText) {
		t.Error("the table was never replaced, or an old object lost its own")
	}
}
