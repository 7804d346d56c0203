package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The files that hold figures, from the repository's root.
const (
	OverviewFile  = "docs/reference/performance.md"
	ScorecardFile = "bench/README.md"
	chartFile     = "docs/reference/performance.svg"
)

// PublishUsage describes the flag that names the Pages.
const PublishUsage = "write the figures into " + OverviewFile + " and " + ScorecardFile + " under `ROOT`, such as .."

// setupMarks name the part of the overview that says what the figures were measured on.
const setupMarks = "setup"

// Pages are the overview for users and the scorecard, in the repository with that root.
// A figure stands in only one of them.
type Pages string

// Overview returns the marks of that name in the overview.
func (p Pages) Overview(name string) Marks {
	return Marks{filepath.Join(string(p), OverviewFile), name}
}

// Scorecard returns the marks of that name in the scorecard.
func (p Pages) Scorecard(name string) Marks {
	return Marks{filepath.Join(string(p), ScorecardFile), name}
}

// Region is some tables of the scorecard, and what the overview shows of them.
// In each page it is written as a whole, between two marks with its name.
type Region struct {
	Name     string
	Sections []string
	Overview Overview
}

// Check fails unless the pages have these regions, so that a long run doesn't find out at its end.
func (p Pages) Check(regions []Region) error {
	marks := []Marks{p.Overview(setupMarks)}
	for _, region := range regions {
		marks = append(marks, p.Scorecard(region.Name))
		if len(region.Overview.Rows)+len(region.Overview.Sentences) > 0 {
			marks = append(marks, p.Overview(region.Name))
		}
	}
	for _, m := range marks {
		if err := m.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Publish writes each region that r has figures for, and leaves the others as they are.
func (p Pages) Publish(regions []Region, r *Results) error {
	for _, region := range regions {
		if part := r.only(region.Sections); len(part.Sections) > 0 {
			if err := p.write(region, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p Pages) write(region Region, r *Results) error {
	if err := p.Scorecard(region.Name).Fill(r.markdown(region.Overview)); err != nil {
		return err
	}
	text := region.Overview.markdown(r)
	if text == "" {
		return nil
	}
	if chart := region.Overview.Chart; chart != nil {
		svg, err := r.SVG(*chart)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(string(p), chartFile), []byte(svg), 0o644); err != nil {
			return err
		}
		text = fmt.Sprintf("![What a whole operator costs on Vane, as a share of controller-runtime](%s)\n\n%s", filepath.Base(chartFile), text)
	}
	return errors.Join(p.Overview(region.Name).Fill(text), p.Overview(setupMarks).Fill(r.Setup+"\n"))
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
