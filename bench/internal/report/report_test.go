package report_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vane/vane/bench/internal/report"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func example() *report.Results {
	type samples = map[string]report.Samples
	r := &report.Results{Setup: "Measured here."}
	r.Section("main", "Some objects").Put(
		&report.Row{ID: "memory", Title: "memory", Unit: report.Bytes, Target: 0.1, Samples: samples{"vane": {1100, 900, 1000}, "controller-runtime": {10_000}}},
		&report.Row{ID: "get", Title: "Get", Unit: report.Nanoseconds, Target: 0.1, Samples: samples{"vane": {1030, 1050}, "controller-runtime": {10_000}}},
		&report.Row{ID: "alone", Title: "alone", Unit: report.Bytes, Target: 0.1, Samples: samples{"vane": {999.6}}},
		&report.Row{ID: "relist", Title: "relist", Unit: report.Times, Target: 2, Samples: samples{"vane": {2.1}, "controller-runtime": {3}}},
		&report.Row{ID: "writes", Title: "writes", Unit: report.Number, WantZero: true, Samples: samples{"vane": {0, 0}, "controller-runtime": {6000}}},
		&report.Row{ID: "reads", Title: "reads", Unit: report.Number, WantZero: true, Samples: samples{"vane": {1}, "controller-runtime": {0}}},
		&report.Row{ID: "each", Title: "each", Unit: report.Number, Samples: samples{"vane": {1.004}, "controller-runtime": {0.0008}}},
		&report.Row{ID: "unmeasured", Title: "unmeasured"},
	)
	return r
}

var chart = report.Chart{Section: "main", Groups: []report.Group{
	{Title: "Memory", Bars: []report.Bar{{Row: "memory", Label: "a < b"}, {Row: "alone", Label: "alone"}, {Row: "absent", Label: "absent"}}},
}}

func TestTablesJudgeMediansAgainstTargets(t *testing.T) {
	want := `Measured here.
Targets that hold: 2 of 5.

### Some objects

|        |         Vane | controller-runtime | ratio |  target |  holds |
| ------ | -----------: | -----------------: | ----: | ------: | -----: |
| memory | 1.00 kB ±10% |            10.0 kB | 0.100 |  ≤ 0.10 |    yes |
| Get    |  1.04 µs ±1% |            10.0 µs | 0.104 |  ≤ 0.10 | **no** |
| alone  |      1.00 kB |                    |       |         |        |
| relist |        2.10× |              3.00× |       | ≤ 2.00× | **no** |
| writes |        0 ±0% |              6,000 | 0.000 |       0 |    yes |
| reads  |            1 |                  0 |       |       0 | **no** |
| each   |         1.00 |             0.0008 | 1,255 |         |        |
`
	if diff := cmp.Diff(want, example().Markdown()); diff != "" {
		t.Error(diff)
	}
}

func TestLaterRunsReplaceRowsOrWholeSections(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	check(t, example().Save(path))
	r, err := report.Load(path)
	check(t, err)

	r.Section("main", "Some objects").Put(&report.Row{ID: "get", Samples: map[string]report.Samples{"vane": {7}}})
	if got := r.Row("main", "get").Samples; len(got) != 1 || got["vane"].Median() != 7 || r.Row("main", "memory") == nil {
		t.Errorf("after a run on the same objects:\n%s", cmp.Diff(example(), r))
	}
	if r.Section("main", "Other objects"); r.Row("main", "memory") != nil {
		t.Error("figures of other objects were kept")
	}
}

func TestPublishWritesOnlyTheMeasuredRegionsAndTheChart(t *testing.T) {
	regions := []report.Region{{Name: "figures", Sections: []string{"main"}, Chart: &chart}, {Name: "other", Sections: []string{"other"}}}
	dir := t.TempDir()
	path := filepath.Join(dir, "performance.md")
	check(t, os.WriteFile(path, []byte("no marks"), 0o600))
	if _, err := report.OpenPage(dir, regions); err == nil {
		t.Error("a page without marks was accepted")
	}

	const before = "above\n<!-- figures: the benchmark writes from here -->"
	const after = "<!-- figures: to here -->\n<!-- other: the benchmark writes from here -->kept<!-- other: to here -->\nbelow\n"
	check(t, os.WriteFile(path, []byte(before+"stale"+after), 0o600))
	page, err := report.OpenPage(dir, regions)
	check(t, err)
	check(t, page.Publish(example()))
	text, err := os.ReadFile(path)
	check(t, err)
	if got := string(text); !strings.HasPrefix(got, before) || !strings.HasSuffix(got, after) ||
		strings.Contains(got, "stale") || !strings.Contains(got, example().Markdown()) {
		t.Errorf("the page is:\n%s", got)
	}

	text, err = os.ReadFile(filepath.Join(dir, "performance.svg"))
	check(t, err)
	var svg struct {
		Text []string `xml:"text"`
	}
	check(t, xml.Unmarshal(text, &svg))
	if diff := cmp.Diff([]string{"MEMORY", "a < b", "10%", "1.00 kB / 10.0 kB"}, svg.Text[4:]); diff != "" {
		t.Errorf("the chart's text after its title and legend:\n%s", diff)
	}
}
