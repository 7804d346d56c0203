package migrate

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const dropInLine = "replace " + oldModule + " => " + vaneModule + "/dropin "

const passesAClient = `import (
	"example.com/helper"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func uses(c client.Client) { helper.Use(c) }
`

// wantSettled checks that the module builds, is tidy, and that a migration has
// nothing left to do.
func (p project) wantSettled(dir string, opts Options) {
	p.t.Helper()
	p.goCommand(dir, "build", "./...")
	p.goCommand(dir, "mod", "tidy", "-diff")
	out, err := p.runWithoutChange(opts)
	if err != nil {
		p.t.Fatalf("%v\n%s", err, out)
	}
	wantText(p.t, out, "Already migrated")
	wantNoText(p.t, out, "Warnings")
}

func TestDependencyThatKeepsControllerRuntimeGetsTheDropIn(t *testing.T) {
	t.Parallel()
	for line, opts := range map[string]Options{
		dropInLine + "v0.1.0\n":                     {},
		oldModule + " => " + checkout + "/dropin\n": {Local: checkout},
	} {
		p := withDependency(t, "example.com/helper", passesAClient)
		p.goCommand(".", "mod", "vendor")
		wantText(t, p.migrate(opts), "drop-in replaces controller-runtime in:\n  go.mod, for the packages that import")
		wantText(t, p.read("go.mod"), line, oldModule+" v0.25.3 // indirect")
		wantNoText(t, p.read("uses.go"), oldModule)
		p.wantSettled(".", Options{})
	}
}

func TestKeepImportsChangesNoGoFileAndOneLineUndoesIt(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- Makefile --\n"+scaffoldedAssignment+"-- README --\nBuilt on "+oldModule+"\n")
	out := p.migrate(Options{KeepImports: true})
	wantText(t, out, "Changed Makefile, go.mod, go.sum.")
	wantNoText(t, out, "README")
	wantText(t, p.read("go.mod"), dropInLine+"v0.1.0\n", vaneModule+" v0.1.0 // indirect")
	wantText(t, p.goCommand(".", "list", "-deps"), vaneModule+"/pkg/client")
	p.wantSettled(".", Options{KeepImports: true})

	p.goCommand(".", "mod", "edit", "-dropreplace", oldModule)
	p.goCommand(".", "mod", "tidy")
	p.goCommand(".", "build")
	wantText(t, p.read("go.mod"), oldModule+" v0.25.3\n")
	wantNoText(t, p.read("go.mod"), vaneModule)
}

func TestFullMigrationAfterKeepImportsEndsAsOneWithout(t *testing.T) {
	t.Parallel()
	for _, opts := range []Options{{}, {Local: checkout}} {
		direct, gradual := newProject(t, ""), newProject(t, "")
		direct.migrate(opts)
		opts.KeepImports = true
		gradual.migrate(opts)
		gradual.migrate(Options{})
		result := func(p project) []string {
			return []string{p.read("operator.go"), p.read("go.sum"), p.goCommand(".", "list", "-m", "all")}
		}
		wantNoText(t, gradual.read("go.mod"), oldModule, "indirect")
		if diff := cmp.Diff(result(direct), result(gradual)); diff != "" {
			t.Errorf("(-at once +in two steps):\n%s", diff)
		}
	}
}

func TestDropInAndVaneHaveOneVersion(t *testing.T) {
	t.Parallel()
	p := newProject(t, nestedFiles)
	p.goCommand("plugin", "mod", "tidy")
	migrateTo := func(version string, opts Options) {
		t.Helper()
		opts.KeepImports = true
		p.migrate(opts)
		for _, name := range []string{"go.mod", "plugin/go.mod"} {
			wantText(t, p.read(name), dropInLine+version+"\n", vaneModule+" "+version+" ")
			wantNoText(t, p.read(name), checkout)
		}
	}
	p.migrate(Options{KeepImports: true, Local: checkout})
	migrateTo(prerelease, Options{Version: prerelease})
	migrateTo("v0.1.0", Options{Version: "v0.1.0"})

	p.goCommand("plugin", "mod", "edit", "-replace", oldModule+"="+vaneModule+"/dropin@"+prerelease)
	migrateTo(prerelease, Options{})

	p.write("-- modern.go --\npackage operator\n\nimport _ \"example.com/modern\"\n")
	migrateTo(prerelease, Options{Version: "v0.1.0"})
	p.wantSettled("plugin", Options{KeepImports: true})
}

func TestDropInFromACheckoutNamesThatCheckout(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.goCommand(".", "mod", "edit", "-replace", oldModule+"="+filepath.Join(checkout, dropInDir))
	wantNoText(t, p.migrate(Options{KeepImports: true}), "Warnings")
	wantText(t, p.read("go.mod"), vaneModule+" => "+checkout+"\n")
}

func TestKubebuilderProjectNeedsNoSecondMigration(t *testing.T) {
	t.Parallel()
	p := newProject(t, "-- PROJECT --\nversion: \"3\"\n")
	wantText(t, p.migrate(Options{}), "go.mod, for the code that kubebuilder will scaffold")
	p.wantSettled(".", Options{})

	p.write("-- added.go --\npackage operator\n\nimport \"" + oldModule + "/pkg/client\"\n\nfunc Added(c client.Client) { Run(c) }\n")
	p.goCommand(".", "mod", "tidy")
	p.goCommand(".", "build")
}

func TestModuleThatOnlyDependsOnControllerRuntimeIsMigratedIfNamed(t *testing.T) {
	t.Parallel()
	const source = "package operator\n\nimport _ \"example.com/helper\"\n"
	p := newProject(t, "-- operator.go --\n"+source+"-- tools/tools.go --\n"+source+"-- tools/go.mod --\nmodule example.com/tools\n")
	p.goCommand(".", "mod", "tidy")
	p.goCommand("tools", "mod", "tidy")
	p.migrate(Options{})
	wantText(t, p.read("go.mod"), dropInLine)
	wantText(t, p.read("tools/go.mod"), oldModule+" v0.24.1")
}

func fork() string { return filepath.Join(checkout, "../../..", oldModule+"@v0.24.1") }

func TestReplacementOfControllerRuntimeGoesWithAWarning(t *testing.T) {
	t.Parallel()
	for replace, opts := range map[string]Options{
		fmt.Sprintf("%s => %q", oldModule, fork()):         {},
		fmt.Sprintf("%s v0.24.1 => %q", oldModule, fork()): {KeepImports: true},
		oldModule + " => " + oldModule + " v0.24.1":        {KeepImports: true},
	} {
		p := newProject(t, "")
		p.write("-- go.mod --\n" + p.read("go.mod") + "replace " + replace + "\n")
		out := p.migrate(opts)
		wantText(t, out, "go.mod no longer replaces controller-runtime with ", oldModule+"@v0.24.1.\n")
		wantNoText(t, p.read("go.mod"), "v0.24.1")
		p.wantSettled(".", opts)
	}
}

func TestWorkspaceCannotBringASecondEngineUnnoticed(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"fork":          fmt.Sprintf("replace %s => %q", oldModule, fork()),
		"member":        fmt.Sprintf("use %q", fork()),
		"other drop-in": dropInLine + prerelease,
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "-- go.work --\ngo 1.22.0\nuse .\n"+line+"\n")
			wantText(t, p.refused(Options{KeepImports: true}), "go.work: the build has ", "not the drop-in of its Vane")
		})
	}
}

func TestWorkspaceMemberWhoseDependencyImportsControllerRuntimeGetsTheDropIn(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
-- go.work --
go 1.22.0

use (
	.
	./member
)
-- uses.go --
package operator

import _ "example.com/member"
-- member/go.mod --
module example.com/member

go 1.22.0
-- member/member.go --
package member

import _ "example.com/helper"
`)
	p.goCommand("member", "mod", "tidy")
	p.migrate(Options{})
	wantText(t, p.goCommand(".", "list", "-m", oldModule), vaneModule+"/dropin")
	p.goCommand(".", "build")
}

func TestWorkspaceMembersShareOneDropIn(t *testing.T) {
	t.Parallel()
	for _, opts := range []Options{{KeepImports: true}, {KeepImports: true, Local: checkout}} {
		p := newProject(t, workspaceFiles)
		p.migrate(opts)
		if deps := p.goCommand("member", "list", "-deps"); !strings.Contains(deps, vaneModule) {
			t.Errorf("Vane is not among:\n%s", deps)
		}
		p.goCommand("member", "build")
	}
}
