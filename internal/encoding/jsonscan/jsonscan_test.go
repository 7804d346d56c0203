package jsonscan

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

var seeds = []string{
	`{"a":[1,{"b":"}]\""}],"c":null}`, `[]`, `"plain"`, `"a long string without anything special in it"`,
	`"tab\t quote\" slash\/ \u00e9 \ud83d\ude00 \ud83d"`, "\"caf\xc3\xa9 \xff\"", `-1.5e3`, `true`, `"\`, `{"a"`,
}

func FuzzExtentEndsWhereTheValueDoes(f *testing.F) {
	for i, seed := range seeds {
		f.Add([]byte(seed), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		value := bytes.Trim(data, " \t\r\n")
		stream := append(bytes.Clone(value), `,"next"`...)
		var extent Extent
		n, done := 0, false
		for have := 0; !done && have < len(stream); {
			have = min(len(stream), have+1+int(step))
			n, done = extent.Scan(stream[:have])
		}
		if json.Valid(value) && (!done || n != len(value)) {
			t.Errorf("Scan(%q) = %d, %v; want %d", stream, n, done, len(value))
		}
	})
}

// randomValue has strings of the characters that mean something outside one.
func randomValue(r *rand.Rand, depth int) any {
	text := func() string {
		characters := []rune(`"\{}[];=ab Zé`)
		out := make([]rune, r.IntN(20))
		for i := range out {
			out[i] = characters[len(characters)-1-r.IntN(1+r.IntN(len(characters)))]
		}
		return string(out)
	}
	list, object := []any{}, map[string]any{}
	for range r.IntN(1 + depth) {
		list = append(list, randomValue(r, depth-1))
		object[text()] = list[len(list)-1]
	}
	return []any{text(), r.IntN(1000), list, object, list, object}[r.IntN(6)]
}

func TestExtentFindsTheEndOfRandomValuesInAnyPieces(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		value, _ := json.Marshal(randomValue(r, 5))
		stream := append(bytes.Clone(value), `,{"next":"}]"}]}`...)
		var extent Extent
		n, done := 0, false
		for have, step := 0, 1<<r.IntN(12); !done && have < len(stream); {
			have = min(len(stream), have+1+r.IntN(step))
			n, done = extent.Scan(stream[:have])
		}
		if !done || n != len(value) {
			t.Fatalf("Scan(%s) = %d, %v; want %d", stream, n, done, len(value))
		}
	}
}

func BenchmarkExtent(b *testing.B) {
	var conditions []map[string]any
	for i := range 2000 {
		name := strings.Repeat("x", rand.IntN(20))
		conditions = append(conditions, map[string]any{"type": name, "status": "True", name: map[string]int{"observed": i}})
	}
	data, _ := json.Marshal(conditions)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		new(Extent).Scan(data)
	}
}

func FuzzTextEqualsEncodingJSON(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c := At(data)
		got := c.Text()
		var want *string
		if json.Unmarshal(data, &want) == nil && want != nil && (c.Failed() || string(got) != *want) {
			t.Errorf("Text(%q) = %q, failed: %v; want %q", data, got, c.Failed(), *want)
		}
	})
}
