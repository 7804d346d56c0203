package generate_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/vane/vane/bench/internal/generate"
)

const web = `{"source":"here","name":"web","template":{"spec":{"containers":[{"name":"web","image":"web:1"}]}}}`

func TestATenthOfTheObjectsHaveNoSibling(t *testing.T) {
	for seed := range uint64(200) {
		n := 10 + 7*int(seed)
		var total, alone int
		for _, w := range generate.Workloads(generate.NewSource(seed, 0), n, nil) {
			total += w.Members
			if w.Members == 1 {
				alone++
			}
		}
		if total != n || alone != n/10 {
			t.Fatalf("seed %d: asked for %d objects, got %d, of which %d are alone", seed, n, total, alone)
		}
	}
}

func TestWorkloadsDifferInShapeAndSize(t *testing.T) {
	workloads := generate.Workloads(generate.NewSource(1, 0), 10_000, nil)
	specs, lengths, sizes, families := map[string]bool{}, map[int]bool{}, map[int]bool{}, 0
	for _, w := range workloads {
		spec, err := json.Marshal(w.Template.Spec)
		if err != nil {
			t.Fatal(err)
		}
		specs[string(spec)], lengths[len(spec)], sizes[w.Members] = true, true, true
		if w.Members > 1 {
			families++
		}
	}
	if len(specs) != len(workloads) || len(lengths) < 500 || len(sizes) < 40 || families < 300 {
		t.Errorf("%d workloads, %d of them with siblings, have %d specs of %d lengths, and %d sizes",
			len(workloads), families, len(specs), len(lengths), len(sizes))
	}
}

func TestWorkloadsFollowFromTheSeed(t *testing.T) {
	from := func(seed uint64) []generate.Workload {
		return generate.Workloads(generate.NewSource(seed, 0), 100, nil)
	}
	first := from(1)
	if !reflect.DeepEqual(first, from(1)) {
		t.Error("one seed gave two results")
	}
	if reflect.DeepEqual(first, from(2)) {
		t.Error("two seeds gave one result")
	}
}

func TestTemplatesReplaceTheGeneratorsOwn(t *testing.T) {
	templates, err := generate.ParseTemplates([]byte("\ufeff" + web + "\r\n\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range generate.Workloads(generate.NewSource(1, 0), 100, templates) {
		if w.Template.Spec.Containers[0].Image != "web:1" || w.Template.Labels[generate.WorkloadLabel] != w.Name {
			t.Fatalf("got %+v", w)
		}
	}
}

func TestBadTemplatesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no template",
		web + "\n{":                         "line 2",
		`{"name":"web"}`:                    "web has no template.spec.containers",
		strings.Replace(web, "web", "A", 1): `name "A"`,
	} {
		if _, err := generate.ParseTemplates([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzAcceptedTemplatesMakeObjects(f *testing.F) {
	f.Add([]byte(web))
	f.Add([]byte(web + "\nnull\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		templates, err := generate.ParseTemplates(text)
		if err != nil {
			return
		}
		s := generate.NewSource(1, 0)
		w := generate.Workloads(s, 10, templates)[0]
		for _, kind := range []generate.Kind{generate.Pods{Nodes: 1}, generate.Shards{}} {
			if got := kind.Draft(s, w).GetLabels()[generate.WorkloadLabel]; got != w.Name {
				t.Errorf("a member of %s is labelled %q", w.Name, got)
			}
		}
	})
}
