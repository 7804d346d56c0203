package listwatch

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// gzipped returns a member for each text, as the API server writes them.
func gzipped(texts ...string) []byte {
	var stream bytes.Buffer
	for _, text := range texts {
		w := gzip.NewWriter(&stream)
		_, _ = io.WriteString(w, text)
		_ = errors.Join(w.Flush(), w.Close())
	}
	return stream.Bytes()
}

func FuzzMembersReadAsOneGzipStream(f *testing.F) {
	whole := gzipped("first", "", strings.Repeat("long ", 20_000), "last")
	for _, stream := range [][]byte{whole, whole[:len(whole)-3], whole[:5], append(gzipped("then"), "no gzip at all"...), nil} {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var want []byte
		plain, wantErr := gzip.NewReader(bytes.NewReader(stream))
		if wantErr == nil {
			want, wantErr = io.ReadAll(plain)
		}
		got, err := io.ReadAll(newGzipMembers(io.NopCloser(iotest.HalfReader(bytes.NewReader(stream)))))
		if !bytes.Equal(got, want) || (err == nil) != (wantErr == nil || len(stream) == 0) {
			t.Errorf("got %d bytes and %v, want %d and %v", len(got), err, len(want), wantErr)
		}
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAStreamWaitsForItsNextMemberWithoutADecompressor(t *testing.T) {
	var g *gzipMembers
	var got bytes.Buffer
	waits := readerFunc(func([]byte) (int, error) {
		if g.busy != nil || got.String() != "event" {
			t.Errorf("it waits with a decompressor, or has given only %q", &got)
		}
		return 0, io.EOF
	})
	g = newGzipMembers(io.NopCloser(io.MultiReader(bytes.NewReader(gzipped("event")), waits)))
	if _, err := got.ReadFrom(g); err != nil {
		t.Error(err)
	}
}
