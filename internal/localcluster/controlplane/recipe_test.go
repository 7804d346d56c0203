package controlplane

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

func requirements(t *testing.T, dir string) map[string]string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	check(t, err)
	file, err := modfile.Parse("go.mod", data, nil)
	check(t, err)
	versions := map[string]string{}
	for _, r := range file.Require {
		versions[r.Mod.Path] = r.Mod.Version
	}
	for _, r := range file.Replace {
		versions[r.Old.Path] = r.New.Version
	}
	return versions
}

func TestStampedVersionIsTheOneBuilt(t *testing.T) {
	dir := t.TempDir()
	check(t, WriteSource(dir))
	if got := requirements(t, dir)["k8s.io/kubernetes"]; got != KubernetesVersion {
		t.Errorf("program.mod requires %s, but KubernetesVersion is %s", got, KubernetesVersion)
	}
}

// A difference here adds minutes to everybody's first build.
func TestBuildReusesTheCallersClientGo(t *testing.T) {
	dir := t.TempDir()
	check(t, WriteSource(dir))
	compiled := func(dir string, env []string) []string {
		var stderr strings.Builder
		cmd := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.BuildID}}",
			"k8s.io/client-go/kubernetes", "k8s.io/client-go/tools/cache", "k8s.io/client-go/tools/clientcmd")
		cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err, &stderr)
		}
		return strings.Fields(string(out))
	}
	ours, programs := compiled(".", append(os.Environ(), "GOFLAGS=-buildvcs=false")), compiled(dir, GoEnv())
	for i := range min(len(ours), len(programs)) {
		if ours[i] != programs[i] {
			t.Fatalf("the program compiles %s and Vane %s: give its module one version in go.mod and program.mod, and list it in sharedPackages", programs[i], ours[i])
		}
	}
}
