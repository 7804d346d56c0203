package slots

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
)

func namespaces() []string {
	names := []string{"", "default", "kube-system", strings.Repeat("n", 63)}
	for i := range 300 {
		names = append(names, fmt.Sprintf("tenant-%03d", i))
	}
	return names
}

func TestASlotIsTheUpperHalfOfTheServersHash(t *testing.T) {
	for _, name := range namespaces() {
		if got, want := fmt.Sprintf("%08x", OfNamespace(name)), sharding.HashField(name)[:8]; got != want || OfNamespace([]byte(name)) != OfNamespace(name) {
			t.Errorf("%q has the slot %s, want %s", name, got, want)
		}
	}
}

// The server compares bounds as text, so they must have all 16 digits.
var term = regexp.MustCompile(`^shardRange\(([a-z.]+),'(0x[0-9a-f]{16})','(0x[0-9a-f]{16}|0x10{16})'\)$`)

// selects returns the server's matcher for a selector.
func selects(t *testing.T, selector string) func(namespace string) bool {
	t.Helper()
	var requirements []sharding.ShardRangeRequirement
	for text := range strings.SplitSeq(selector, "||") {
		if parts := term.FindStringSubmatch(text); parts != nil {
			requirements = append(requirements, sharding.ShardRangeRequirement{Key: parts[1], Start: parts[2], End: parts[3]})
		} else if selector != "" {
			t.Fatalf("%s has the term %q", selector, text)
		}
	}
	return func(namespace string) bool {
		matches, err := sharding.NewSelector(requirements...).Matches(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}})
		if err != nil {
			t.Fatal(err)
		}
		return matches
	}
}

func TestASelectorMatchesTheNamespacesOfItsSet(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 0)), namespaces()
	// Bounds lie on namespaces, next to them, and at both ends.
	bound := func() Slot {
		if random.IntN(10) == 0 {
			return Slot(random.IntN(2)) * math.MaxUint32
		}
		return OfNamespace(names[random.IntN(len(names))]) + Slot(random.IntN(3)) - 1
	}
	for range 200 {
		var s Set
		for range 1 + random.IntN(4) {
			x, y := bound(), bound()
			s = s.With(Of(Range{min(x, y), max(x, y)}))
		}
		matches := selects(t, s.Selector())
		for _, name := range names {
			if matches(name) != s.HasNamespace(name) {
				t.Fatalf("the set %s and its selector %s differ on %q", s, s.Selector(), name)
			}
		}
	}
	if selector := All.Selector(); selector != "" {
		t.Errorf("all slots have the selector %s", selector)
	}
}

func TestASelectorOfManyRangesIsShortAndLeavesNothingOut(t *testing.T) {
	var s Set
	for _, name := range namespaces()[4:] {
		s = s.With(Of(Range{OfNamespace(name), OfNamespace(name)}))
	}
	selector := s.Selector()
	if terms, size := strings.Count(selector, "shardRange"), len(url.QueryEscape(selector)); terms != MaxSelectorRanges || size > 7000 {
		t.Errorf("%d ranges make %d terms and %d bytes", s.NumRanges(), terms, size)
	}
	matches := selects(t, selector)
	for _, name := range namespaces() {
		if matches(name) != s.HasNamespace(name) {
			t.Errorf("%q: selected is %t", name, matches(name))
		}
	}
}
