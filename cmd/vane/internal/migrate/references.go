package migrate

import (
	"fmt"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// maxTextSize keeps binaries and data dumps from being read.
	maxTextSize = 4 << 20
	maxExcerpt  = 120
)

// reviewOtherFiles pins Makefiles, checks Dockerfiles, and lists the mentions
// of controller-runtime's module that the migration leaves behind.
func (m *migration) reviewOtherFiles() error {
	for _, path := range m.tree.others {
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() || info.Size() > maxTextSize || slices.Contains([]string{"go.mod", "go.sum", "go.work.sum"}, info.Name()) {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			m.report.warn("Not searched for references: %v.", err)
			continue
		}
		if flaw := textFlaw(data); flaw == "" {
			m.reviewFile(path, data)
		} else if isMakefile(path) || isDockerfile(path) {
			m.report.warn("%s %s, so it was not checked.", m.tree.rel(path), flaw)
		}
	}
	for _, mod := range m.tree.modules {
		for _, src := range mod.sources {
			lines := strings.Split(string(src.after), "\n")
			for _, line := range referencesInGo(src.after) {
				m.addReference(src.path, line, lines[line-1])
			}
		}
	}
	return nil
}

func (m *migration) reviewFile(path string, data []byte) {
	dir, name := m.tree.moduleDirOf(path), m.tree.rel(path)
	mod := m.tree.moduleIn(dir)
	switch {
	case mod == nil && dir != m.tree.root || strings.Contains("/"+name, "/testdata/"):
	case isMakefile(path):
		data = m.reviewMakefile(path, data, mod)
	case isDockerfile(path):
		for _, reason := range checkDockerfile(data, m.tree.imageNeeds(dir)) {
			m.report.warn("%s can no longer build.\n%[1]s:%s", name, reason)
		}
	}
	for i, line := range strings.Split(string(data), "\n") {
		if strings.Contains(line, oldModule) {
			m.addReference(path, i+1, line)
		}
	}
}

// reviewMakefile returns the new text of a Makefile of mod, which is nil for one
// that lies above all modules.
func (m *migration) reviewMakefile(path string, data []byte, mod *module) []byte {
	switch {
	case mod == nil:
	case mod.after != nil:
		pinned := pinVersions(data, oldVersion(mod))
		m.changes.setFile(path, data, pinned)
		data = pinned
	case requiredVersion(mod.before, oldModule) != "":
		return data // its own entry stays as it is
	}
	for _, line := range linesThatReadOldEntry(data) {
		m.report.warn("%s:%d reads controller-runtime's entry in go.mod, which is now replaced or gone.\nCheck the result, or write in the value that it had.", m.tree.rel(path), line)
	}
	return data
}

func (m *migration) addReference(path string, number int, line string) {
	// Below tools/ are modules of their own, which go on working.
	if m.tree.keepImports || strings.Count(line, oldModule) == strings.Count(line, oldModule+"/tools/") {
		return
	}
	excerpt := []rune(strings.TrimSpace(strings.TrimPrefix(line, byteOrderMark)))
	if len(excerpt) > maxExcerpt {
		excerpt = append(excerpt[:maxExcerpt], '…')
	}
	reference := fmt.Sprintf("%s:%d: %s", m.tree.rel(path), number, string(excerpt))
	if filepath.Ext(path) == ".go" && slices.Contains(m.tree.others, path) {
		reference += "\nThe go command ignores this file, so it is not migrated."
	}
	m.report.references = append(m.report.references, reference)
}

// referencesInGo returns the lines on which a string or a //go: directive, such
// as one that generates mocks, names controller-runtime's module.
func referencesInGo(src []byte) []int {
	file := token.NewFileSet().AddFile("", -1, len(src))
	var s scanner.Scanner
	s.Init(file, src, nil, scanner.ScanComments)
	var lines []int
	for {
		pos, kind, text := s.Scan()
		if kind == token.EOF {
			return slices.Compact(lines)
		}
		before, _, found := strings.Cut(text, oldModule)
		if found && (kind == token.STRING || strings.HasPrefix(text, "//go:")) {
			lines = append(lines, file.PositionFor(pos, false).Line+strings.Count(before, "\n"))
		}
	}
}
