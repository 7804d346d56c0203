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
)

// Region is a part of the page that is written as a whole, between two marks with its name.
type Region struct {
	Name     string
	Sections []string
	// Chart stands above the tables. One region may have it.
	Chart *Chart
}

// Page is the documentation page that holds the figures.
type Page struct {
	dir     string
	regions []Region
}

// OpenPage checks that dir has a page with these regions, so that a long run
// doesn't find out at its end.
func OpenPage(dir string, regions []Region) (*Page, error) {
	p := &Page{dir, regions}
	for _, region := range regions {
		if err := p.marks(region).Check(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Page) marks(region Region) Marks { return Marks{filepath.Join(p.dir, pageFile), region.Name} }

// Publish writes each region that r has figures for, and leaves the others as they are.
func (p *Page) Publish(r *Results) error {
	for _, region := range p.regions {
		if part := r.only(region.Sections); len(part.Sections) > 0 {
			if err := p.write(region, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Page) write(region Region, r *Results) error {
	text := r.Markdown()
	if region.Chart != nil {
		svg, err := r.SVG(*region.Chart)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(p.dir, chartFile), []byte(svg), 0o644); err != nil {
			return err
		}
		text = fmt.Sprintf("![Vane's memory and CPU as a share of controller-runtime's](%s)\n\n%s", chartFile, text)
	}
	return p.marks(region).Fill(text)
}

// Marks are the two comments with that name in a Markdown file, between which a benchmark writes.
type Marks struct{ Path, Name string }

// Check fails unless the file has the marks.
func (m Marks) Check() error {
	_, _, err := m.around()
	return err
}

// Fill replaces what stands between the marks.
func (m Marks) Fill(text string) error {
	before, after, err := m.around()
	if err != nil {
		return err
	}
	return os.WriteFile(m.Path, []byte(before+"\n\n"+text+"\n"+after), 0o644)
}

// around returns the text up to the end of the first mark, and that from the second on.
func (m Marks) around() (before, after string, err error) {
	text, err := os.ReadFile(m.Path)
	if err != nil {
		return "", "", err
	}
	begin, end := "<!-- "+m.Name+": the benchmark writes from here -->", "<!-- "+m.Name+": to here -->"
	before, rest, _ := strings.Cut(string(text), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", "", fmt.Errorf("%s needs the line %q, and after it %q", m.Path, begin, end)
	}
	return before + begin, end + after, nil
}
