package migrate

import (
	"bytes"
	"cmp"
	"slices"
	"testing"
)

const scaffoldedAssignment = `ENVTEST_VERSION ?= $(shell v='$(call gomodver,sigs.k8s.io/controller-runtime)'; \
  [ -n "$$v" ] || exit 1; \
  echo "$$v")
`

var makefileCases = map[string]struct {
	before, after string
	left          []int
}{
	"continued lines": {
		before: "A = 1\n#ENVTEST_VERSION is derived from go.mod\n" + scaffoldedAssignment + "\nB = 2\n",
		after:  "A = 1\n# ENVTEST_VERSION is pinned, as go.mod no longer gives it.\nENVTEST_VERSION ?= v0.24.1\n\nB = 2\n",
	},
	"the user's comments": {
		before: "# We test with the\n# ENVTEST_VERSION of production.\nENVTEST_VERSION ?= $(call gomodver,sigs.k8s.io/controller-runtime) ## for make help\n",
		after:  "# We test with the\n# ENVTEST_VERSION of production.\nENVTEST_VERSION ?= v0.24.1 ## for make help\n",
	},
	"release branch, no last newline": {
		before: `export ENVTEST_VERSION:=$(shell go list -m sigs.k8s.io/controller-runtime | awk -F. '{print "release-0." $$4}')`,
		after:  "export ENVTEST_VERSION:= release-0.24",
	},
	"grep": {
		before: "SETUP_ENVTEST_VER != grep controller-runtime go.mod | cut -d' ' -f2\n",
		after:  "SETUP_ENVTEST_VER := v0.24.1\n",
	},
	"awk": {
		before: `CONTROLLER_RUNTIME_VERSION = $(shell awk '/sigs\.k8s\.io\/controller-runtime/ {print $$2}' go.mod)`,
		after:  "CONTROLLER_RUNTIME_VERSION = v0.24.1",
	},
	"other variable": {
		before: scaffoldedAssignment + "ENVTEST_K8S_VERSION = $(call k8s,$(call gomodver,sigs.k8s.io/controller-runtime))\n",
		after:  "ENVTEST_VERSION ?= v0.24.1\nENVTEST_K8S_VERSION = $(call k8s,$(call gomodver,sigs.k8s.io/controller-runtime))\n",
		left:   []int{2},
	},
	"reshaped":       {before: "ENVTEST_VERSION = $(shell awk '/controller-runtime/ {print substr($$2, 2)}' go.mod)\n", left: []int{1}},
	"in a recipe":    {before: "test:\n\t" + scaffoldedAssignment, left: []int{2}},
	"pinned already": {before: "ENVTEST_VERSION ?= $(V) # as sigs.k8s.io/controller-runtime in go.mod\n# controller-runtime in go.mod\n"},
	"the tool":       {before: "ENVTEST_VERSION = $(call gomodver,sigs.k8s.io/controller-runtime/tools/setup-envtest)\n"},
}

func TestPinVersionsKeepsTheVersionThatWasComputed(t *testing.T) {
	for name, test := range makefileCases {
		for _, style := range []textStyle{{}, {bom: true, crlf: true}} {
			got := pinVersions(style.restore([]byte(test.before)), "v0.24.1")
			left := linesThatReadOldEntry(got)
			if want := style.restore([]byte(cmp.Or(test.after, test.before))); !bytes.Equal(got, want) || !slices.Equal(left, test.left) {
				t.Errorf("%s, %+v: got %q and left %v, want %q and %v", name, style, got, left, want, test.left)
			}
		}
	}
}

func FuzzPinVersionsTouchesNothingElse(f *testing.F) {
	for _, test := range makefileCases {
		f.Add([]byte(test.before))
	}
	f.Fuzz(func(t *testing.T, makefile []byte) {
		once := pinVersions(makefile, "v0.24.1")
		if !bytes.Contains(makefile, []byte("controller-runtime")) && !bytes.Equal(once, makefile) {
			t.Errorf("an unrelated Makefile became %q", once)
		}
		if twice := pinVersions(once, "v0.25.0"); !bytes.Equal(once, twice) {
			t.Errorf("a second run gave %q, want %q", twice, once)
		}
	})
}
