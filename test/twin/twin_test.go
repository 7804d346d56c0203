package twin

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/test/twin/scenario"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 2, "how many seeds to play each scenario with")
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.SideBySide(24)
	testenv.Main(m)
}

func TestVaneIsNoWorse(t *testing.T) {
	testenv.SkipIfShort(t)
	programs := build(t)
	testenv.InstallCRD(t, testapi.CRD())
	admin, err := client.New(testenv.Config(t), client.Options{Scheme: testapi.Scheme()})
	testenv.Must(t, err)

	var mu sync.Mutex
	var matches []match
	t.Cleanup(func() {
		total := sum(matches)
		total.partial = len(matches) < int(*seeds)*len(scenario.All)
		t.Logf("Of %d matches, controller-runtime ended right in %d and Vane in %d. They made %v requests, and %v of those were writes. Matches in which a fault hit both: %v",
			total.matches, total.recovered[reference], total.recovered[vane], total.requests, total.writes, total.struck)
		if err := total.judge(); err != nil {
			t.Errorf("%v\nTo repeat: go test -C test/twin -run NoWorse -seed %d -seeds %d", err, *firstSeed, *seeds)
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		for _, name := range slices.Sorted(maps.Keys(scenario.All)) {
			t.Run(fmt.Sprintf("%s-%d", name, seed), func(t *testing.T) {
				t.Parallel()
				var twins both[*twin]
				for _, s := range sides {
					twins[s] = newTwin(t, name, s, programs[s], admin)
				}
				defer func() {
					if t.Failed() {
						t.Logf("Vane's log ends with:\n%s\nTo repeat: go test -C test/twin -v -artifacts -run NoWorse/%s -seed %d -seeds 1", tail(t, twins[vane].log), name, seed)
					}
				}()
				m := play(t, twins, plan(seed, name, scenario.All[name].Resources))
				t.Logf("requests: controller-runtime %v, Vane %v", m.sides[reference].requests, m.sides[vane].requests)
				if err := m.judge(); err != nil {
					t.Error(err)
				}
				mu.Lock()
				defer mu.Unlock()
				matches = append(matches, m)
			})
		}
	}
}

func tail(t *testing.T, file string) (text string) {
	data, err := os.ReadFile(file)
	testenv.Must(t, err)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	for _, line := range lines[max(0, len(lines)-10):] {
		text += fmt.Sprintf("\t%.400s\n", line)
	}
	return text
}

func TestNeitherProgramPassesForTheOther(t *testing.T) {
	testenv.SkipIfShort(t)
	programs := build(t)
	wantVerdict(t, verify(programs[reference], vane), "isn't built on vane")
	wantVerdict(t, verify(programs[vane], reference), "isn't built on controller-runtime")
}
