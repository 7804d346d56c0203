// Package report keeps what the benchmark measured, judges it against the
// targets, and draws it as Markdown and SVG.
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/vane/vane/bench/internal/contender"
)

// Results are the figures of one or more runs.
type Results struct {
	// Setup names the hardware and the versions.
	Setup    string
	Sections []*Section
}

// Section is one table.
type Section struct {
	ID, Title string
	// Notes describe the objects, by their resource.
	Notes map[string]string `json:",omitempty"`
	Rows  []*Row
}

// Unit is what a row's samples count.
type Unit string

// The units.
const (
	Bytes       Unit = "bytes"
	Nanoseconds Unit = "nanoseconds"
	Times       Unit = "times"
	Number      Unit = "number"
)

// Row is one figure, for each contender that it was measured for.
type Row struct {
	ID, Title string
	Unit      Unit
	// Target is the most that Vane's median may be: in the row's own unit if that
	// is Times, and else as a share of the peer's median. A share that isn't set is 1.
	Target float64 `json:",omitempty"`
	// WantZero is a target too: each of Vane's samples must be zero.
	WantZero bool `json:",omitempty"`
	// Unlike marks a row without a target, in which the two libraries do different jobs.
	Unlike  bool `json:",omitempty"`
	Samples map[string]Samples
}

// Samples are repeated measurements of one thing.
type Samples []float64

// Median returns the middle sample. There must be one.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Percentile returns the lowest sample that p percent of all don't exceed. There must be one.
func (s Samples) Percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1]
}

// Spread returns half the distance between the extremes, as a share of the median.
func (s Samples) Spread() float64 {
	distance := slices.Max(s) - slices.Min(s)
	if distance == 0 {
		return 0
	}
	return distance / 2 / math.Abs(s.Median())
}

// Add records a sample.
func (r *Row) Add(c contender.Contender, sample float64) {
	if r.Samples == nil {
		r.Samples = map[string]Samples{}
	}
	r.Samples[c.Name] = append(r.Samples[c.Name], sample)
}

// Median returns c's median, if c was measured. A nil row has none.
func (r *Row) Median(c contender.Contender) (float64, bool) {
	if r == nil || len(r.Samples[c.Name]) == 0 {
		return 0, false
	}
	return r.Samples[c.Name].Median(), true
}

// ratio returns c's median divided by the peer's.
func (r *Row) ratio(c contender.Contender) (float64, bool) {
	own, hasOwn := r.Median(c)
	peer, hasPeer := r.Median(contender.Peer)
	if !hasOwn || !hasPeer || peer <= 0 || r.Unit == Times {
		return 0, false
	}
	return own / peer, true
}

func (r *Row) share() float64 { return cmp.Or(r.Target, 1) }

// verdict says whether the target holds, if there is one and enough was measured.
func (r *Row) verdict() (holds, known bool) {
	if own := r.Samples[contender.Vane.Name]; r.WantZero && len(own) > 0 {
		return slices.Max(own) == 0, true
	}
	own, hasOwn := r.Median(contender.Vane)
	if r.Unit == Times {
		return own <= r.Target, hasOwn && r.Target > 0
	}
	peer, hasPeer := r.Median(contender.Peer)
	return own <= r.share()*peer, hasOwn && hasPeer && !r.Unlike
}

// Section returns the section of that ID, which it adds if need be. One with
// another title was measured on other objects, and is emptied.
func (r *Results) Section(id, title string) *Section {
	s := r.find(id)
	if s == nil {
		s = &Section{}
		r.Sections = append(r.Sections, s)
	}
	if s.Title != title {
		*s = Section{ID: id, Title: title}
	}
	return s
}

func (r *Results) find(id string) *Section {
	if i := slices.IndexFunc(r.Sections, func(s *Section) bool { return s.ID == id }); i >= 0 {
		return r.Sections[i]
	}
	return nil
}

// only returns the results of some sections.
func (r *Results) only(ids []string) *Results {
	part := &Results{Setup: r.Setup}
	for _, id := range ids {
		if s := r.find(id); s != nil && len(s.Rows) > 0 {
			part.Sections = append(part.Sections, s)
		}
	}
	return part
}

// Has reports whether there is a section of that ID and title.
func (r *Results) Has(id, title string) bool {
	s := r.find(id)
	return s != nil && s.Title == title
}

// Row returns a row of a section, or nil.
func (r *Results) Row(section, id string) *Row {
	if s := r.find(section); s != nil {
		if i := s.index(id); i >= 0 {
			return s.Rows[i]
		}
	}
	return nil
}

func (s *Section) index(id string) int {
	return slices.IndexFunc(s.Rows, func(r *Row) bool { return r.ID == id })
}

// Put adds rows, in the place of earlier ones of the same ID. It drops empty ones.
func (s *Section) Put(rows ...*Row) {
	for _, row := range rows {
		switch i := s.index(row.ID); {
		case len(row.Samples) == 0:
		case i >= 0:
			s.Rows[i] = row
		default:
			s.Rows = append(s.Rows, row)
		}
	}
}

// Describe sets the note on the objects of one resource.
func (s *Section) Describe(resource, note string) {
	if s.Notes == nil {
		s.Notes = map[string]string{}
	}
	s.Notes[resource] = note
}

// Load reads what Save wrote. A file that doesn't exist holds no results.
func Load(path string) (*Results, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Results{}, nil
	} else if err != nil {
		return nil, err
	}
	var r Results
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("reading the results in %s: %w", path, err)
	}
	return &r, nil
}

// Save writes the results as JSON, with every sample.
func (r *Results) Save(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
