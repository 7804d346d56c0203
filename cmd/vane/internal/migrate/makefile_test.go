package migrate

import (
	"bytes"
	"testing"
)

const scaffoldedAssignment = `ENVTEST_VERSION ?= $(shell v='$(call gomodver,sigs.k8s.io/controller-runtime)'; \
  [ -n "$$v" ] || exit 1; \
  echo "$$v")
`

var makefileCases = map[string]struct{ before, after string }{
	"continued lines": {
		"A = 1\n#ENVTEST_VERSION is derived from go.mod\n" + scaffoldedAssignment + "\nB = 2\n",
		"A = 1\n# ENVTEST_VERSION is the version of setup-envtest.\nENVTEST_VERSION ?= v0.24.1\n\nB = 2\n",
	},
	"release branch, no last newline": {
		`export ENVTEST_VERSION:=$(shell go list -m sigs.k8s.io/controller-runtime | awk -F. '{print "release-0." $$4}')`,
		"export ENVTEST_VERSION:= release-0.24",
	},
	"pinned already": {before: "ENVTEST_VERSION ?= $(V) # as sigs.k8s.io/controller-runtime\n"},
	"the tool":       {before: "ENVTEST_PKG = sigs.k8s.io/controller-runtime/tools/setup-envtest@$(V)\n"},
	"other variable": {before: "LIBRARY = $(call gomodver,sigs.k8s.io/controller-runtime)\n"},
	"in a recipe":    {before: "test:\n\t" + scaffoldedAssignment},
}

func TestPinEnvtestKeepsTheVersionThatWasComputed(t *testing.T) {
	for name, test := range makefileCases {
		if test.after == "" {
			test.after = test.before
		}
		for _, style := range []textStyle{{}, {bom: true, crlf: true}} {
			got := pinEnvtest(style.restore([]byte(test.before)), "v0.24.1")
			if want := style.restore([]byte(test.after)); !bytes.Equal(got, want) {
				t.Errorf("%s, %+v: got %q, want %q", name, style, got, want)
			}
		}
	}
}

func FuzzPinEnvtestTouchesNothingElse(f *testing.F) {
	for _, test := range makefileCases {
		f.Add([]byte(test.before))
	}
	f.Fuzz(func(t *testing.T, makefile []byte) {
		once := pinEnvtest(makefile, "v0.24.1")
		if !bytes.Contains(makefile, []byte(oldModule)) && !bytes.Equal(once, makefile) {
			t.Errorf("an unrelated Makefile became %q", once)
		}
		if twice := pinEnvtest(once, "v0.25.0"); !bytes.Equal(once, twice) {
			t.Errorf("a second run gave %q, want %q", twice, once)
		}
	})
}
