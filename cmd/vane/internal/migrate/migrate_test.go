package migrate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMigratedOperatorBuildsAndIsTidy(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.goCommand(".", "mod", "tidy")
	out := p.migrate(Options{})

	wantText(t, out, "go.mod: go 1.22.0 -> 1.24.0", "go.mod: k8s.io/api v0.36.0 -> v0.37.2", "Changed 1 Go file, go.mod, go.sum.")
	wantNoText(t, out, "Warnings")
	wantText(t, p.read("operator.go"), "\tctrl \""+vaneModule+"\"\n\t\""+vaneModule+"/pkg/client\"\n\t\"k8s.io/api/core\"\n")
	wantText(t, p.read("go.mod"), vaneModule+" v0.1.0\n")
	wantNoText(t, p.read("go.mod")+p.read("go.sum"), oldModule, "replace")
	p.goCommand(".", "build", "./...")
	p.goCommand(".", "mod", "tidy", "-diff")
}

func TestOtherKubernetesModulesMoveInStep(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- more.go --\npackage operator\n\nimport _ \"k8s.io/helpers\"\nimport _ \"k8s.io/retired\"\n")
	p.write("-- go.mod --\n" + p.read("go.mod") + "require k8s.io/helpers v0.36.3\nrequire k8s.io/retired v0.30.0\n")
	wantText(t, p.migrate(Options{}), "k8s.io/helpers v0.36.3 -> v0.37.2")
	wantText(t, p.read("go.mod"), "k8s.io/retired v0.30.0")
	p.goCommand(".", "build", "./...")
}

func TestVaneJoinsTheDirectRequirements(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
-- go.mod --
module example.com/operator

go 1.22.0

require sigs.k8s.io/controller-runtime v0.24.1

require k8s.io/api v0.36.0 // indirect
-- operator.go --
package operator

import _ "sigs.k8s.io/controller-runtime/pkg/client"
`)
	p.migrate(Options{})
	wantText(t, p.read("go.mod"), "\nrequire "+vaneModule+" v0.1.0\n\nrequire k8s.io/api v0.37.2 // indirect\n")
}

func TestSecondRunChangesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- Makefile --\n"+scaffoldedAssignment)
	p.goCommand(".", "mod", "tidy")
	p.goCommand(".", "mod", "vendor")
	p.migrate(Options{Local: checkout})
	wantText(t, p.read("Makefile"), "ENVTEST_VERSION ?= v0.24.1\n")

	for _, opts := range []Options{{Local: checkout}, {}} {
		out, err := p.runWithoutChange(opts)
		if err != nil {
			t.Fatal(err)
		}
		wantText(t, out, "Already migrated")
	}
}

func TestHalfMigratedTreeIsCompleted(t *testing.T) {
	t.Parallel()
	t.Run("scaffolded after a migration", func(t *testing.T) {
		p := newProject(t, "")
		p.migrate(Options{Local: checkout})
		p.write(`
-- added.go --
package operator

import (
	"github.com/vane/vane/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func Added(c client.Client) { Run(c) }
`)
		p.goCommand(".", "mod", "tidy")
		p.migrate(Options{})
		wantNoText(t, p.read("go.mod")+p.read("added.go"), oldModule)
		wantText(t, p.read("go.mod"), "replace "+vaneModule)
		p.goCommand(".", "build", "./...")
	})
	t.Run("imports replaced by hand", func(t *testing.T) {
		p := newProject(t, "")
		p.write("-- operator.go --\n" + strings.ReplaceAll(p.read("operator.go"), oldModule, vaneModule))
		p.migrate(Options{})
		wantNoText(t, p.read("go.mod"), oldModule)
		p.goCommand(".", "build", "./...")
	})
}

func TestDryRunShowsTheDiffAndChangesNothing(t *testing.T) {
	t.Parallel()
	out, err := newProject(t, "").runWithoutChange(Options{DryRun: true})
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, out, "--- a/operator.go\n+++ b/operator.go\n", "\n-\tctrl \""+oldModule+"\"\n", "\n+\tctrl \""+vaneModule+"\"\n",
		"\n+go 1.24.0\n", "--- "+os.DevNull+"\n+++ b/go.sum\n", "Dry run")
}

const nestedFiles = `
-- plugin/go.mod --
module example.com/plugin

go 1.22.0

require example.com/operator v0.0.0

replace example.com/operator => ../
-- plugin/plugin.go --
package plugin

import "example.com/operator"

var Run = operator.Run
-- unrelated/go.mod --
module example.com/unrelated
-- unrelated/unrelated.go --
package unrelated
`

func TestNestedModulesAndTheirVendorDirectoriesFollow(t *testing.T) {
	t.Parallel()
	p := newProject(t, nestedFiles)
	for _, dir := range []string{".", "plugin"} {
		p.goCommand(dir, "mod", "tidy")
		p.goCommand(dir, "mod", "vendor")
	}
	p.migrate(Options{Local: checkout})

	for _, dir := range []string{".", "plugin"} {
		p.goCommand(dir, "build", "-mod=vendor", "./...")
		p.goCommand(dir, "mod", "tidy", "-diff")
	}
	for name, content := range p.snapshot() {
		wantNoText(t, name+content, "controller-runtime", ".vane-migrate")
	}
	if got := p.read("unrelated/go.mod"); got != "module example.com/unrelated\n" {
		t.Errorf("a module that uses neither library became:\n%s", got)
	}
}

func TestRelativeCheckoutIsRelativeToEachModule(t *testing.T) {
	p := newProject(t, nestedFiles)
	if err := os.CopyFS(filepath.Join(p.dir, "third_party", "vane"), os.DirFS(checkout)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(p.dir)
	p.migrate(Options{Local: "third_party/vane"})
	wantText(t, p.read("go.mod"), vaneModule+" => ./third_party/vane\n")
	wantText(t, p.read("plugin/go.mod"), vaneModule+" => ../third_party/vane\n")
	p.goCommand("plugin", "build", "./...")
}

func TestVersionDisplacesACheckout(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.migrate(Options{Local: checkout})
	p.migrate(Options{Version: "v0.1.0"})
	wantText(t, p.read("go.mod"), vaneModule+" v0.1.0")
	wantNoText(t, p.read("go.mod"), "replace")
}

const workspaceFiles = `
-- go.work --
go 1.22.0

use (
	.
	./member
)
-- member/go.mod --
module example.com/member

go 1.22.0

require sigs.k8s.io/controller-runtime v0.24.1
-- member/member.go --
package member

import (
	"example.com/operator"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func Run(c client.Client) { operator.Run(c) }
`

func TestWorkspaceMembersAreCheckedTogether(t *testing.T) {
	t.Parallel()
	p := newProject(t, workspaceFiles)
	wantText(t, p.migrate(Options{}), "go.work: go 1.22.0 -> 1.24.0")
	p.goCommand("member", "build", "./...")
}

func TestFilesKeepTheirLineEndingsModesAndLinks(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- _shared/linked.go --\npackage operator\n\nimport _ \""+oldModule+"\"\n")
	for _, name := range []string{"go.mod", "operator.go"} {
		p.write("-- " + name + " --\n" + strings.ReplaceAll(p.read(name), "\n", "\r\n"))
	}
	if err := os.Chmod(filepath.Join(p.dir, "operator.go"), 0o440); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("_shared/linked.go", filepath.Join(p.dir, "linked.go")); err != nil {
		t.Fatal(err)
	}
	p.migrate(Options{})

	for _, name := range []string{"go.mod", "operator.go", "linked.go"} {
		wantText(t, p.read(name), vaneModule)
	}
	wantNoText(t, strings.ReplaceAll(p.read("go.mod")+p.read("operator.go"), "\r\n", ""), "\n")
	files := p.snapshot()
	wantText(t, files["operator.go"], "-r--r-----")
	wantText(t, files["linked.go"], "Lrwx")
}

func TestOtherReferencesAndBrokenDockerfilesAreReported(t *testing.T) {
	t.Parallel()
	const directive = "//go:generate" // at the start of a line, go generate would run it, even in a string
	p := newProject(t, `
-- .github/dependabot.yml --
ignore:
  - dependency-name: sigs.k8s.io/controller-runtime
  - dependency-name: sigs.k8s.io/controller-runtime/tools/setup-envtest
-- mocks.go --
package operator

// Prose about sigs.k8s.io/controller-runtime does no harm.
`+directive+` mockgen sigs.k8s.io/controller-runtime/pkg/client Client
-- testdata/fixture.go --
package fixture

import _ "sigs.k8s.io/controller-runtime"
-- Dockerfile --
FROM golang:1.22
COPY . .
RUN go mod download
-- old.Dockerfile --
FROM golang:1.21
COPY . .
RUN go build
-- tools.Dockerfile --
FROM golang:1.22
COPY . .
RUN cd tools && go build
-- tools/go.mod --
module example.com/tools
-- .ci/go.mod --
module example.com/ci
-- .ci/Dockerfile --
FROM golang:1.22
COPY . .
RUN go build
`)
	if err := os.WriteFile(filepath.Join(p.dir, "Makefile"), []byte("A = 1\rB = 2\r"), 0o644); err != nil {
		t.Fatal(err)
	}
	out := p.migrate(Options{Local: checkout})
	wantText(t, out, ".github/dependabot.yml:2: ", "mocks.go:4: //go:generate", "testdata/fixture.go:3: ",
		"Dockerfile:1: golang:1.22 is older than Go 1.24.0", "Dockerfile:3: go.mod replaces Vane", "Makefile ends its lines with a bare carriage return")
	wantNoText(t, out, "mocks.go:3", "dependabot.yml:3", ".Dockerfile", ".ci/Dockerfile")
	wantText(t, p.read("testdata/fixture.go"), oldModule)
}

func TestBuildFilesAboveAModuleAreReported(t *testing.T) {
	t.Parallel()
	const makefile = "ENVTEST_VERSION ?= $(shell grep controller-runtime operator/go.mod | cut -d' ' -f2)\n"
	p := project{t, t.TempDir()}
	p.write(strings.ReplaceAll(operatorFiles, "\n-- ", "\n-- operator/") + `
-- Dockerfile --
FROM golang:1.22
COPY operator/ .
RUN go build
-- build/whole.Dockerfile --
FROM golang:1.22
COPY . .
RUN go build -C operator
-- tools.Dockerfile --
FROM golang:1.22
COPY tools/ .
RUN go build
-- tools/go.mod --
module example.com/tools

require sigs.k8s.io/controller-runtime v0.24.1 // indirect
-- tools/Makefile --
` + scaffoldedAssignment + "-- Makefile --\n" + makefile)
	out := p.migrate(Options{KeepImports: true})
	wantText(t, out, " Dockerfile:1: golang:1.22 is older", "build/whole.Dockerfile:1: ", " Makefile:1 reads controller-runtime's entry")
	wantNoText(t, out, "tools")
	wantText(t, p.read("Makefile"), makefile)
}

func TestModuleThatUsesNeitherLibraryIsLeftAlone(t *testing.T) {
	t.Parallel()
	out, err := newProject(t, "-- operator.go --\npackage operator\n").runWithoutChange(Options{})
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, out, "Nothing to migrate")
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		files, subdir string
		opts          Options
		want          string
	}{
		"unpublished version": {opts: Options{Version: "v9.9.9"}, want: "pass --local PATH"},
		"missing checkout":    {opts: Options{Local: filepath.Join(checkout, "nowhere")}, want: "nowhere: no such file"},
		"other checkout":      {opts: Options{Local: filepath.Join(checkout, "../../../k8s.io/api@v0.36.0")}, want: `its module is "k8s.io/api"`},
		"part of a module":    {files: "-- sub/a.go --\npackage sub\n", subdir: "sub", want: "only a part of a module"},
		"broken go.mod":       {files: "-- go.mod --\nmodule a\nrequire (\n", want: "go.mod:"},
		"go.mod with a mark":  {files: "-- go.mod --\n" + byteOrderMark + "module a\n", want: "byte-order mark"},
		"untidied line":       {files: "-- go.mod --\nmodule a\n" + dropInLine + "latest\n", want: "run `go mod tidy` first"},
		"empty go.mod":        {files: "-- go.mod --\n", want: "no module directive"},
		"broken imports":      {files: "-- bad.go --\npackage operator\nimport (\"" + oldModule + "\"\n", want: "bad.go:2"},
		"UTF-16 source":       {files: "-- wide.go --\n\xff\xfep\x00", want: "wide.go is saved as UTF-16"},
		"unknown dependency":  {files: "-- a.go --\npackage operator\nimport _ \"example.com/gone\"\n", want: "example.com/gone"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, test.files)
			p.dir = filepath.Join(p.dir, test.subdir)
			_, err := p.runWithoutChange(test.opts)
			wantText(t, fmt.Sprint(err), test.want)
		})
	}
}
