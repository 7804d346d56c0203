package controlplane

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// The program cannot be a nested module, because module zips leave those out.
// So its module files have other names, and the underscore hides it from ./...
//
//go:embed _program/*.go _program/program.mod _program/program.sum
var source embed.FS

// quickFlags turn off inlining and debug information, which saves about a
// third of the compiler's time.
const quickFlags = "-l -dwarf=false"

// sharedPackages are those that the caller has compiled already, because every
// operator imports them. They keep the default flags, so Go's build cache has
// them as long as program.mod names the same versions as Vane's go.mod. A
// package is found there only if all that it imports is listed too.
var sharedPackages = []string{
	"std",
	"github.com/beorn7/...", "github.com/cespare/...", "github.com/davecgh/...", "github.com/emicklei/...",
	"github.com/fsnotify/...", "github.com/fxamacker/...", "github.com/go-logr/...", "github.com/go-openapi/...",
	"github.com/google/gnostic-models/...", "github.com/google/go-cmp/...", "github.com/google/uuid",
	"github.com/json-iterator/...", "github.com/modern-go/...", "github.com/munnerz/...", "github.com/pmezard/...",
	"github.com/prometheus/...", "github.com/spf13/...", "github.com/x448/...",
	"go.uber.org/...", "go.yaml.in/...", "google.golang.org/protobuf/...", "gopkg.in/evanphx/...", "gopkg.in/inf.v0",
	"golang.org/x/net/...", "golang.org/x/oauth2/...", "golang.org/x/sync/...", "golang.org/x/sys/...",
	"golang.org/x/term/...", "golang.org/x/text/...", "golang.org/x/time/...",
	"k8s.io/api/...", "k8s.io/apimachinery/...", "k8s.io/client-go/...", "k8s.io/klog/...", "k8s.io/kube-openapi/...", "k8s.io/utils/...",
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions", "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1",
	"sigs.k8s.io/json/...", "sigs.k8s.io/randfill/...", "sigs.k8s.io/structured-merge-diff/...", "sigs.k8s.io/yaml/...",
}

// unsharedPackages are the large parts of sharedPackages that Vane does not import.
var unsharedPackages = []string{
	"k8s.io/client-go/informers/...", "k8s.io/client-go/listers/...",
	"k8s.io/client-go/kubernetes/fake", "k8s.io/client-go/kubernetes/typed/.../fake",
}

// goFlags returns the build's flags in the form of GOFLAGS. The last pattern
// that matches a package decides its flags.
func goFlags() string {
	flags := []string{"-mod=readonly", "-buildvcs=false", "'-gcflags=all=" + quickFlags + "'"}
	for _, pattern := range sharedPackages {
		flags = append(flags, "-gcflags="+pattern+"=")
	}
	for _, pattern := range unsharedPackages {
		flags = append(flags, "'-gcflags="+pattern+"="+quickFlags+"'")
	}
	return strings.Join(flags, " ")
}

// linkerFlags stamp the version, which clients would otherwise see as v0.0.0.
func linkerFlags() string {
	parts := strings.Split(strings.TrimPrefix(KubernetesVersion, "v"), ".")
	return fmt.Sprintf("-s -w -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", KubernetesVersion, parts[0], parts[1])
}

// GoEnv returns the environment for a go command that works on the program.
// The caller's proxy, caches and cgo setting carry over. Its workspace, target
// platform and GOFLAGS are meant for its own code, and do not.
func GoEnv() []string {
	return append(os.Environ(),
		"GOFLAGS="+goFlags(), "GOWORK=off", "GO111MODULE=on", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH, "GOGC=400")
}

// WriteSource writes the program to dir as a module of its own.
func WriteSource(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, file := range sourceFiles() {
		if err := os.WriteFile(filepath.Join(dir, file.name), file.data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// recipeDigest changes whenever the built program would.
func recipeDigest() string {
	digest := sha256.New()
	fmt.Fprintln(digest, goFlags(), linkerFlags())
	for _, file := range sourceFiles() {
		fmt.Fprintf(digest, "%s %d\n%s", file.name, len(file.data), file.data)
	}
	return fmt.Sprintf("%.6x", digest.Sum(nil))
}

type sourceFile struct {
	name string
	data []byte
}

func sourceFiles() []sourceFile {
	// Neither call can fail on embedded files.
	names, _ := fs.Glob(source, "_program/*")
	files := make([]sourceFile, len(names))
	for i, name := range names {
		files[i].name = strings.Replace(path.Base(name), "program.", "go.", 1)
		files[i].data, _ = source.ReadFile(name)
	}
	return files
}
