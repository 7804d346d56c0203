package jsonscan

import (
	"bytes"
	"encoding/json"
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
