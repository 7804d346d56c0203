package migrate

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
)

// prerelease is a second version of the stand-ins for Vane and its drop-in.
const prerelease = "v0.2.0-rc.1"

// checkout is the source of the stand-in for Vane.
var checkout string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "migrate-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := serveStandIns(dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// serveStandIns points the go command at a file proxy and a module cache in dir.
func serveStandIns(dir string) error {
	archive, err := txtar.ParseFile("testdata/modules.txtar")
	if err != nil {
		return err
	}
	for _, file := range archive.Files {
		if strings.HasPrefix(file.Name, vaneModule) {
			archive.Files = append(archive.Files, txtar.File{Name: strings.Replace(file.Name, "v0.1.0", prerelease, 1), Data: file.Data})
		}
	}
	sources, err := txtar.FS(archive)
	if err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(dir, "src"), sources); err != nil {
		return err
	}
	checkout = filepath.Join(dir, "src", vaneModule+"@v0.1.0")
	if err := os.CopyFS(filepath.Join(checkout, dropInDir), os.DirFS(filepath.Join(dir, "src", vaneModule, "dropin@v0.1.0"))); err != nil {
		return err
	}
	for _, file := range archive.Files {
		if id, ok := strings.CutSuffix(file.Name, "/go.mod"); ok {
			if err := publish(filepath.Join(dir, "proxy"), id, file.Data, archive); err != nil {
				return err
			}
		}
	}
	for name, value := range map[string]string{
		"GOPROXY": "file://" + filepath.ToSlash(filepath.Join(dir, "proxy")), "GOMODCACHE": filepath.Join(dir, "cache"),
		"GOSUMDB": "off", "GONOPROXY": "none", "GOFLAGS": "-modcacherw -buildvcs=false", "GOTOOLCHAIN": "local", "GOWORK": "",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

func publish(proxy, id string, goMod []byte, archive *txtar.Archive) error {
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	for _, file := range archive.Files {
		if !strings.HasPrefix(file.Name, id+"/") {
			continue
		}
		entry, err := w.Create(file.Name)
		if err != nil {
			return err
		}
		if _, err := entry.Write(file.Data); err != nil {
			return err
		}
	}
	path, version, _ := strings.Cut(id, "@")
	dir := filepath.Join(proxy, path, "@v")
	list, err := readIfExists(filepath.Join(dir, "list"))
	return errors.Join(err, w.Close(), os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "list"), append(list, version+"\n"...), 0o644),
		os.WriteFile(filepath.Join(dir, version+".info"), fmt.Appendf(nil, `{"Version":%q}`, version), 0o644),
		os.WriteFile(filepath.Join(dir, version+".mod"), goMod, 0o644),
		os.WriteFile(filepath.Join(dir, version+".zip"), zipped.Bytes(), 0o644))
}

const operatorFiles = `
-- go.mod --
module example.com/operator

go 1.22.0

require (
	k8s.io/api v0.36.0
	sigs.k8s.io/controller-runtime v0.24.1
)
-- operator.go --
package operator

import (
	"k8s.io/api/core"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func Run(c client.Client) core.Pod {
	ctrl.Start()
	return c.Get(client.Options{})
}
`

// project is a directory to migrate.
type project struct {
	t   *testing.T
	dir string
}

// newProject writes a small operator, and then the files of a txtar archive.
func newProject(t *testing.T, files string) project {
	p := project{t, t.TempDir()}
	p.write(operatorFiles)
	p.write(files)
	return p
}

func (p project) write(files string) {
	p.t.Helper()
	for _, file := range txtar.Parse([]byte(files)).Files {
		path := filepath.Join(p.dir, file.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o644)); err != nil {
			p.t.Fatal(err)
		}
	}
}

func (p project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.dir, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return string(data)
}

// snapshot returns the mode and content of everything in the project.
func (p project) snapshot() map[string]string {
	p.t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(p.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if files[name] = info.Mode().String(); info.Mode().IsRegular() {
			files[name] += "\n" + p.read(name)
		}
		return nil
	})
	if err != nil {
		p.t.Fatal(err)
	}
	return files
}

func (p project) goCommand(dir string, args ...string) string {
	p.t.Helper()
	out, _, err := runGoWith(p.t.Context(), filepath.Join(p.dir, dir), nil, args...)
	if err != nil {
		p.t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func (p project) run(opts Options) (string, error) {
	var out strings.Builder
	opts.Dir = p.dir
	err := Run(p.t.Context(), opts, &out)
	return out.String(), err
}

func (p project) migrate(opts Options) string {
	p.t.Helper()
	out, err := p.run(opts)
	if err != nil {
		p.t.Fatalf("migrate: %v\n%s", err, out)
	}
	return out
}

// runWithoutChange fails the test if the migration touches the project.
func (p project) runWithoutChange(opts Options) (string, error) {
	p.t.Helper()
	before := p.snapshot()
	out, err := p.run(opts)
	if diff := cmp.Diff(before, p.snapshot()); diff != "" {
		p.t.Errorf("the tree changed (-before +after):\n%s", diff)
	}
	return out, err
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

func wantNoText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("unexpected %q in:\n%s", part, text)
		}
	}
}
