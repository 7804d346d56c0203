package slots

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// model is a set of 64 cells, each a range of slots. The cells at both ends are single slots.
type model uint64

func cell(i int) Range {
	switch {
	case i < 32:
		return Range{Slot(i), Slot(i)}
	case i == 32:
		return Range{32, math.MaxUint32 - 31}
	}
	slot := math.MaxUint32 - Slot(63-i)
	return Range{slot, slot}
}

// randomSet makes a set of ranges that may overlap, touch and come in any order.
func randomSet(random *rand.Rand) (Set, model) {
	var ranges []Range
	var m model
	for range random.IntN(12) {
		first := random.IntN(64)
		last := min(63, first+random.IntN(1<<random.IntN(7)))
		ranges = append(ranges, Range{cell(first).First, cell(last).Last})
		for i := first; i <= last; i++ {
			m |= 1 << i
		}
	}
	return Of(ranges...), m
}

func (m model) check(t *testing.T, what string, s Set) {
	t.Helper()
	var ranges []Range
	var width int64
	for i := range 64 {
		c, has := cell(i), m>>i&1 == 1
		if s.Has(c.First) != has || s.Has(c.Last) != has {
			t.Fatalf("%s is %s, which is wrong about %v", what, s, c)
		}
		if !has {
			continue
		}
		width += int64(c.Last-c.First) + 1
		if i > 0 && m>>(i-1)&1 == 1 {
			ranges[len(ranges)-1].Last = c.Last
		} else {
			ranges = append(ranges, c)
		}
	}
	if !slices.Equal(slices.Collect(s.Ranges()), ranges) || s != Of(ranges...) || s.NumRanges() != len(ranges) || s.Len() != width || s.Empty() != (m == 0) {
		t.Fatalf("%s is %s with %d slots, want %v with %d", what, s, s.Len(), ranges, width)
	}
}

func TestSetsAgreeWithAPlainModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	model(math.MaxUint64).check(t, "All", All)
	for range 5000 {
		x, mx := randomSet(random)
		y, my := randomSet(random)
		mx.check(t, "a new set", x)
		(mx | my).check(t, x.String()+" with "+y.String(), x.With(y))
		(mx & my).check(t, x.String()+" within "+y.String(), x.Within(y))
		(mx &^ my).check(t, x.String()+" without "+y.String(), x.Without(y))
		if err := y.UnmarshalText([]byte(x.String())); err != nil || y != x {
			t.Fatalf("%s is read as %s, %v", x, y, err)
		}
	}
}

func TestTextThatIsNoSetIsNamed(t *testing.T) {
	for text, part := range map[string]string{"1-": `"1-"`, "3,-1": `"-1"`, "5-4": `"5-4"`, "7,,8": `""`, "4294967296": `"4294967296"`, "1, 2": `" 2"`} {
		if err := new(Set).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q: got %v, want an error with %s", text, err, part)
		}
	}
}

func FuzzSet(f *testing.F) {
	for _, text := range []string{"", "0", "0-1023", "5,3,4-9", "1-", "-1", "0-4294967295,7", "4294967296", "7,,8"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s, again Set
		if s.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := s.MarshalText()
		if err := again.UnmarshalText(written); err != nil || again != s || s.Empty() != (text == "") {
			t.Fatalf("%q is read as %s, and that as %s, %v", text, s, again, err)
		}
		if rest := All.Without(s); rest.Len()+s.Len() != All.Len() || rest.With(s) != All {
			t.Fatalf("all but %s is %s", s, rest)
		}
	})
}
