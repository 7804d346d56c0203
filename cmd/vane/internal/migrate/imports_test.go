package migrate

import (
	"bytes"
	"go/parser"
	"go/token"
	"strings"
	"testing"
)

var importCases = map[string]struct{ before, after string }{
	"unnamed root":      {`import "OLD"`, `import controllerruntime "NEW"`},
	"dot and blank":     {"import . \"OLD\"\nimport _ \"OLD/pkg/log\"", "import . \"NEW\"\nimport _ \"NEW/pkg/log\""},
	"raw string":        {"import c `OLD/pkg/client`", `import c "NEW/pkg/client"`},
	"other modules":     {"import \"OLD-extras\"\nimport _ \"OLD/tools/setup-envtest\"", "import \"OLD-extras\"\nimport _ \"OLD/tools/setup-envtest\""},
	"strings, comments": {"import \"OLD/pkg/log\" // OLD\n\nconst s = \"OLD\"", "import \"NEW/pkg/log\" // OLD\n\nconst s = \"OLD\""},
	"sorted with notes": {"import (\n\t\"k8s.io/a\"\n\t\"OLD/pkg/log\" // why\n)", "import (\n\t\"NEW/pkg/log\" // why\n\t\"k8s.io/a\"\n)"},
	"not formatted":     {"import (\n  \"k8s.io/a\"\n  \"OLD/pkg/log\"\n)\nvar  x=1", "import (\n  \"k8s.io/a\"\n  \"NEW/pkg/log\"\n)\nvar  x=1"},
	"broken body":       {"import \"OLD/pkg/log\"\nfunc {", "import \"NEW/pkg/log\"\nfunc {"},
	"both libraries":    {"import (\n  \"NEW/pkg/log\"\n  \"OLD/pkg/log\" // again\n)", "import (\n  \"NEW/pkg/log\"\n)"},
	"both, two names":   {"import a \"NEW/pkg/log\"\nimport \"OLD/pkg/log\"", "import a \"NEW/pkg/log\"\nimport \"NEW/pkg/log\""},
	"both, two lines":   {"import \"NEW/pkg/log\"\nimport \"OLD/pkg/log\"", `import "NEW/pkg/log"`},
	"both, on one line": {`import ("NEW/pkg/log"; "OLD/pkg/log"; "a")`, `import ("NEW/pkg/log";  "a")`},
}

func goFile(body string) string {
	return "package p\n\n" + strings.NewReplacer("OLD", oldModule, "NEW", vaneModule).Replace(body) + "\n"
}

func TestRewriteImportsChangesOnlyImports(t *testing.T) {
	for name, test := range importCases {
		for _, style := range []textStyle{{}, {crlf: true}, {bom: true, crlf: true}} {
			got, _, err := rewriteImports("p.go", style.restore([]byte(goFile(test.before))))
			if want := style.restore([]byte(goFile(test.after))); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s, %+v: got %q, %v; want %q", name, style, got, err, want)
			}
		}
	}
}

func FuzzRewriteImportsLeavesValidGoWithNoOldImport(f *testing.F) {
	for _, test := range importCases {
		f.Add([]byte(goFile(test.before)))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		for _, line := range referencesInGo(src) {
			if line < 1 || line > bytes.Count(src, []byte("\n"))+1 {
				t.Fatalf("reference on line %d, which does not exist", line)
			}
		}
		if _, err := parser.ParseFile(token.NewFileSet(), "p.go", src, 0); err != nil {
			return
		}
		once, _, err := rewriteImports("p.go", src)
		if err != nil {
			t.Fatal(err)
		}
		file, err := parser.ParseFile(token.NewFileSet(), "p.go", once, 0)
		if err != nil {
			t.Fatalf("%v in %q", err, once)
		}
		for _, spec := range file.Imports {
			if path := strings.Trim(spec.Path.Value, "\"`"); migratedPath(path) != path {
				t.Errorf("%s is still imported", path)
			}
		}
		if twice, _, err := rewriteImports("p.go", once); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("a second rewrite gave %q, %v; want %q", twice, err, once)
		}
	})
}
