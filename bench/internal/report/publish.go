package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	pageFile  = "performance.md"
	chartFile = "performance.svg"

	beginMark = "<!-- figures: the benchmark writes from here -->"
	endMark   = "<!-- figures: to here -->"
)

// Page is the documentation page that holds the figures.
type Page struct{ dir string }

// OpenPage checks that dir has a page with a marked region, so that a long run
// doesn't find out at its end.
func OpenPage(dir string) (*Page, error) {
	p := &Page{dir}
	_, _, err := p.around()
	return p, err
}

// around returns the text before and after the marked region.
func (p *Page) around() (before, after string, err error) {
	path := filepath.Join(p.dir, pageFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(text), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return "", "", fmt.Errorf("%s needs the line %q, and after it %q", path, beginMark, endMark)
	}
	return before, after, nil
}

// Publish writes the chart beside the page, and the tables into its marked region.
func (p *Page) Publish(r *Results, chart Chart) error {
	before, after, err := p.around()
	if err != nil {
		return err
	}
	svg, err := r.SVG(chart)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.dir, chartFile), []byte(svg), 0o644); err != nil {
		return err
	}
	page := fmt.Sprintf("%s%s\n\n![Vane's memory and CPU as a share of controller-runtime's](%s)\n\n%s\n%s%s",
		before, beginMark, chartFile, r.Markdown(), endMark, after)
	return os.WriteFile(filepath.Join(p.dir, pageFile), []byte(page), 0o644)
}
