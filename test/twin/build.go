package twin

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/vane/vane/internal/testing/testenv"
)

const (
	referenceModule  = "sigs.k8s.io/controller-runtime"
	referenceVersion = "v0.25.3"
	vaneModule       = "github.com/vane/vane"
	// These are relative to this module.
	checkout = "../.."
	dropIn   = checkout + "/dropin"
)

// A side is one of the two libraries.
type side int

const (
	reference side = iota
	vane
)

var sides = [...]side{reference, vane}

// both holds a value for each side.
type both[T any] [len(sides)]T

func (s side) String() string { return both[string]{"controller-runtime", "vane"}[s] }

// build compiles the operator with this module's go.mod, and with a copy that has the
// drop-in's replace line. A lasting place spares the next run the links.
func build(t *testing.T) (programs both[string]) {
	read := func(name string) []byte {
		data, err := os.ReadFile(name)
		testenv.Must(t, err)
		return data
	}
	scratch := t.TempDir()
	modfile := filepath.Join(scratch, "go.mod")
	testenv.Must(t, errors.Join(
		os.WriteFile(modfile, fmt.Appendf(read("go.mod"), "\nreplace %s => %s\n", referenceModule, dropIn), 0o600),
		os.WriteFile(filepath.Join(scratch, "go.sum"), append(read("go.sum"), read(checkout+"/go.sum")...), 0o600),
	))
	// With -mod=mod the copy gains those of Vane's dependencies that this module has no use for.
	flags := both[[]string]{vane: {"-modfile", modfile, "-mod=mod"}}
	for _, s := range sides {
		programs[s] = filepath.Join(".build", s.String()+".exe")
		args := slices.Concat([]string{"build", "-buildvcs=false", "-o", programs[s]}, flags[s], []string{"./operator"})
		if output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
			t.Fatalf("building the operator on %s: %v\n%s", s, err, output)
		}
		testenv.Must(t, verify(programs[s], s))
	}
	return programs
}

// verify checks that a program is built on a side's library: by the modules that it was
// linked from, and by the package that it says its manager comes from.
func verify(program string, s side) error {
	info, infoErr := buildinfo.ReadFile(program)
	manager, runErr := exec.Command(program, "--library").Output()
	if err := errors.Join(infoErr, runErr); err != nil {
		return err
	}
	i := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == referenceModule })
	if i < 0 {
		return fmt.Errorf("%s doesn't use %s", program, referenceModule)
	}
	source := info.Deps[i].Version
	if replaced := info.Deps[i].Replace; replaced != nil {
		source = replaced.Path
	}
	got, want := [2]string{source, string(manager)}, both[[2]string]{
		reference: {referenceVersion, referenceModule + "/pkg/manager"},
		vane:      {dropIn, vaneModule + "/pkg/manager"},
	}[s]
	if got != want {
		return fmt.Errorf("%s isn't built on %s: its library and manager are %q, and should be %q", program, s, got, want)
	}
	return nil
}
