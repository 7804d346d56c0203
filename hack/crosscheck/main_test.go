package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestCheckFindsWhatBreaksOnOneSystemOnly(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":         {Data: []byte("module m\ngo 1.26\nrequire dep v0.0.0\nreplace dep => ./dep\n")},
		"m.go":           {Data: []byte("package m\nimport _ \"dep\"\nfunc f() { inCode() }")},
		"m_linux.go":     {Data: []byte("package m\nfunc inCode() {}\nfunc inTest() {}")},
		"m_test.go":      {Data: []byte("package m\nfunc g() { inTest() }")},
		"dep/go.mod":     {Data: []byte("module dep\ngo 1.26\n")},
		"dep/d.go":       {Data: []byte("package dep\nfunc f() { inDependency() }")},
		"dep/d_linux.go": {Data: []byte("package dep\nfunc inDependency() {}")},
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := check(dir, append(os.Environ(), "GOWORK=off", "GOOS=linux", "GOARCH=amd64")); err != nil {
		t.Errorf("linux: %v", err)
	}
	err = check(dir, append(os.Environ(), "GOWORK=off", "GOOS=windows", "GOARCH=amd64"))
	for _, name := range []string{"inCode", "inTest", "inDependency"} {
		if err == nil || strings.Count(err.Error(), "undefined: "+name) != 1 {
			t.Errorf("windows: got %v, want %s once", err, name)
		}
	}
}
