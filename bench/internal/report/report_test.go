package report_test

import (
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/internal/report/reporttest"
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
		&report.Row{ID: "names", Title: "names", Unit: report.Number, Unlike: true, Samples: samples{"vane": {2}, "controller-runtime": {1}}},
		&report.Row{ID: "none", Title: "none", Unit: report.Number, Samples: samples{"vane": {0}, "controller-runtime": {0}}},
		&report.Row{ID: "unmeasured", Title: "unmeasured"},
	)
	return r
}

var chart = report.Chart{Section: "main", Groups: []report.Group{
	{Title: "Memory", Bars: []report.Bar{{Row: "memory", Label: "a < b"}, {Row: "alone", Label: "alone"}, {Row: "absent", Label: "absent"}}},
}}

func TestTablesJudgeMediansAgainstTargets(t *testing.T) {
	want := `Measured here.
Targets that hold: 3 of 7.

### Some objects

|        |         Vane | controller-runtime | ratio |  target |  holds |
| ------ | -----------: | -----------------: | ----: | ------: | -----: |
| memory | 1.00 kB ±10% |            10.0 kB | 0.100 |  ≤ 0.10 |    yes |
| Get    |  1.04 µs ±1% |            10.0 µs | 0.104 |  ≤ 0.10 | **no** |
| alone  |      1.00 kB |                    |       |         |        |
| relist |        2.10× |              3.00× |       | ≤ 2.00× | **no** |
| writes |        0 ±0% |              6,000 | 0.000 |       0 |    yes |
| reads  |            1 |                  0 |       |       0 | **no** |
| each   |         1.00 |             0.0008 | 1,255 |  ≤ 1.00 | **no** |
| names  |            2 |                  1 |  2.00 |         |        |
| none   |            0 |                  0 |       |  ≤ 1.00 |    yes |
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

func TestPercentileIsTheNearestRank(t *testing.T) {
	var samples report.Samples
	for i := range 250 {
		samples = append(samples, float64(250-i))
	}
	if got := []float64{samples.Percentile(99), samples.Percentile(100), samples[:1].Percentile(99)}; !cmp.Equal(got, []float64{248, 250, 250}) {
		t.Errorf("got %v", got)
	}
}

func TestPublishWritesEachFigureOnceAndOnlyTheMeasuredRegions(t *testing.T) {
	regions := []report.Region{
		{Name: "whole", Sections: []string{"main"}, Overview: report.Overview{
			Chart: &chart, Also: contender.Children,
			Rows:      []report.Pick{{Section: "main", Row: "memory", Label: "held"}, {Section: "main", Row: "alone", Label: "alone"}},
			Sentences: []report.Pick{{Section: "main", Row: "get", Label: "%s: %s against %s."}},
		}},
		{Name: "fleet", Sections: []string{"other"}},
	}
	root := reporttest.CopyPages(t, "../../..")
	pages := report.Pages(root)
	if err := pages.Check([]report.Region{{Name: "absent"}}); err == nil || !strings.Contains(err.Error(), "needs the line") {
		t.Errorf("a page without the marks gave %v", err)
	}
	check(t, pages.Check(regions))
	r := example()
	r.Row("main", "memory").Add(contender.Children, 2000)
	check(t, pages.Publish(regions, r))

	for file, want := range map[string]string{
		report.OverviewFile: `Some objects: 1.04 µs against 10.0 µs.
| Some objects | controller-runtime |         Vane | ratio | Vane with children | ratio |
| ------------ | -----------------: | -----------: | ----: | -----------------: | ----: |
| held         |            10.0 kB | 1.00 kB ±10% | 0.100 |            2.00 kB | 0.200 |

<!-- whole: to here -->`,
		report.ScorecardFile: `
| memory | [overview] |         [overview] |         [overview] | [overview] |  ≤ 0.10 |    yes |
| Get    | [overview] |         [overview] |                    |      0.104 |  ≤ 0.10 | **no** |
| alone  |    1.00 kB |                    |                    |            |         |        |
`,
	} {
		_, others, _ := strings.Cut(reporttest.Read(t, "../../..", file), "<!-- whole: to here -->")
		others, _, _ = strings.Cut(others, "<!-- setup")
		if got := reporttest.Read(t, root, file); !strings.Contains(got, want) || !strings.Contains(got, others) {
			t.Errorf("%s is:\n%s", file, got)
		}
	}

	var svg struct {
		Text []string `xml:"text"`
	}
	check(t, xml.Unmarshal([]byte(reporttest.Read(t, root, "docs/reference/performance.svg")), &svg))
	if diff := cmp.Diff([]string{"MEMORY", "a < b", "10%", "1.00 kB / 10.0 kB"}, svg.Text[4:]); diff != "" {
		t.Errorf("the chart's text after its title and legend:\n%s", diff)
	}
}
