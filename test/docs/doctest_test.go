// Package docs type-checks the Go code in the README and the docs, and follows the tutorial.
package docs

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/vane/vane/internal/testing/testenv"
)

// These pages' samples are tested where their imports are at hand: in the bridge's module, and in the one that the tutorial makes.
var testedElsewhere = []string{"bridge.md", "tutorial.md", "development-loop.md"}

var (
	fenced      = regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	declaration = regexp.MustCompile(`(?ms)^(?:type|func|var) [^\n]*?(?:\{\n.*?^\}|[^{\n])$`)
	// A sample may leave out what it would do with its results.
	forgiven = regexp.MustCompile(`declared and not used|imported( as \w+)? and not used|missing function body|missing return`)
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestGoCodeInTheDocsCompiles(t *testing.T) {
	prelude, err := os.ReadFile("testdata/prelude.go.txt")
	if err != nil {
		t.Fatal(err)
	}
	fset, samples := token.NewFileSet(), map[string]*ast.File{}
	for _, page := range append(manual(t), "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		if slices.Contains(testedElsewhere, filepath.Base(page)) {
			continue
		}
		for i, block := range fenced.FindAllSubmatch(text, -1) {
			name := fmt.Sprintf("%s, sample %d", filepath.Base(page), i+1)
			if samples[name], err = parser.ParseFile(fset, name, complete(string(block[1]), string(prelude)), 0); err != nil {
				t.Fatal(err)
			}
		}
	}
	if len(samples) == 0 {
		t.Fatal("found no samples")
	}

	imports := load(t, samples)
	for _, file := range samples {
		whole := file.Name.Name != "sample"
		config := types.Config{Importer: imports, Error: func(err error) {
			if whole || !forgiven.MatchString(err.Error()) {
				t.Error(err)
			}
		}}
		_, _ = config.Check("sample", fset, []*ast.File{file}, nil)
	}
}

// complete makes a file of a sample that is only declarations and statements.
func complete(sample, prelude string) string {
	if strings.HasPrefix(sample, "package ") {
		return sample
	}
	var declarations string
	statements := declaration.ReplaceAllStringFunc(sample, func(found string) string {
		if strings.HasPrefix(found, "var ") && !strings.Contains(found, "=") {
			return found
		}
		declarations += found + "\n"
		return ""
	})
	return prelude + declarations + "func _() error {\n" + statements + "\n}\n"
}

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, fmt.Errorf("no package %s", path)
	}
	return i[path], nil
}

func load(t *testing.T, samples map[string]*ast.File) importer {
	var paths []string
	for _, file := range samples {
		for _, spec := range file.Imports {
			paths = append(paths, strings.Trim(spec.Path.Value, `"`))
		}
	}
	slices.Sort(paths)
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Context: t.Context()}, slices.Compact(paths)...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("loading the samples' imports: %v", err)
	}
	imports := importer{}
	for _, p := range loaded {
		imports[p.PkgPath] = p.Types
	}
	return imports
}
