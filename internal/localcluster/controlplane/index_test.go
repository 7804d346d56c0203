package controlplane

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const sampleIndex = `releases:
  v1.37.0:
    envtest-v1.37.0-` + platform + `.tar.gz:
      hash: ab
      selfLink: http://127.0.0.1/a
  v1.38.0:
    envtest-v1.38.0-plan9-mips.tar.gz: {hash: cd, selfLink: "http://127.0.0.1/b"}
  ../nightly:
    envtest-../nightly-` + platform + `.tar.gz: {hash: ef, selfLink: "http://127.0.0.1/c"}
`

func TestIndexHasThisPlatformsVersionsHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleIndex)
	check(t, err)
	for name, text := range map[string]string{
		"plain": sampleIndex, "CRLF": strings.ReplaceAll(sampleIndex, "\n", "\r\n"), "BOM": "\ufeff" + sampleIndex,
		"UTF-16": utf16, "more fields": "---\n# ours\nmirror: true\n" + sampleIndex,
	} {
		got, err := parseIndex([]byte(text))
		if diff := cmp.Diff(index{"1.37.0": {URL: "http://127.0.0.1/a", SHA512: "ab"}}, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestARequestChoosesItsVersionOrTheLatestStableOne(t *testing.T) {
	versions := []string{"1.3.7", "1.36.10", "1.36.9", "1.37.0", "1.38.0-rc.1", "other"}
	for text, want := range map[string]string{
		"": "1.37.0", "1.36": "1.36.10", "v1.3": "1.3.7", "1.36.9": "1.36.9", "v1.36.9": "1.36.9",
		"1.38.0-rc.1": "1.38.0-rc.1", "1.38": "", "1.36.1": "",
	} {
		request, err := parseRequest(text)
		check(t, err)
		if got, ok := request.choose(versions); got != want || ok != (want != "") {
			t.Errorf("%q chose %q, %t; want %q", text, got, ok, want)
		}
	}
	for _, text := range []string{"1", "latest", "1.37.x", "1.37.", "1.37.0.1", "../1.37.0", "1.37.0-../.."} {
		if _, err := parseRequest(text); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q gave the error %v", text, err)
		}
	}
}

func FuzzEachVersionOfAnIndexCanBeRequestedAndIsAPlainFileName(f *testing.F) {
	f.Add(sampleIndex)
	f.Add(strings.ReplaceAll(sampleIndex, "1.37.0", "1.37.0-rc.1+a.b"))
	f.Add(`{"releases": {"v1.0.0": null}}`)
	f.Add("releases: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		index, _ := parseIndex([]byte(text))
		versions := slices.Collect(maps.Keys(index))
		for _, version := range versions {
			request, err := parseRequest(version)
			check(t, err)
			if got, _ := request.choose(versions); got != version || filepath.Base(version) != version || !filepath.IsLocal(version) {
				t.Errorf("%q chose %q", version, got)
			}
		}
	})
}
