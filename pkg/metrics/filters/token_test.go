package filters

import (
	"strings"
	"testing"
)

func TestOnlyABearerTokenIsTaken(t *testing.T) {
	for header, want := range map[string]string{
		"Bearer abc": "abc", " bearer  abc ": "abc", "": "", "Bearer": "", "Basic abc": "", "Bearer a b": "",
	} {
		if got := bearerToken(header); got != want {
			t.Errorf("%q gave %q, want %q", header, got, want)
		}
	}
}

func FuzzBearerToken(f *testing.F) {
	f.Add("Bearer abc")
	f.Add("bearer\tabc def")
	f.Fuzz(func(t *testing.T, header string) {
		token := bearerToken(header)
		if token != "" && (!strings.HasSuffix(strings.TrimSpace(header), token) || bearerToken("Bearer "+token) != token) {
			t.Errorf("%q gave %q", header, token)
		}
	})
}
