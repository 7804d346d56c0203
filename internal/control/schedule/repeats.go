package schedule

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
)

// withoutRepeats makes one cause of those that are one change of an object, as a child's is for
// both Owns and TrackReads. It works in place. Causes that were only counted can't be told apart.
func withoutRepeats(causes []Cause) []Cause {
	for i := 1; i < len(causes); {
		if first := firstOf(causes, i); first != nil {
			first.absorb(&causes[i])
			causes = slices.Delete(causes, i, i+1)
		} else {
			i++
		}
	}
	return causes
}

// firstOf returns an earlier cause that is the same change as the ith, or nil.
func firstOf(causes []Cause, i int) *Cause {
	for j := range i {
		if c, earlier := &causes[i], &causes[j]; c.repeats(earlier) || c.repeatsOtherSource(earlier) {
			return earlier
		}
	}
	return nil
}

// repeats reports whether both undecoded causes are one event of one source, whose handler has added the key twice.
func (c *Cause) repeats(earlier *Cause) bool {
	latest, stored := c.Change.Latest().(change.Stored)
	return stored && c.Source == earlier.Source && c.Trigger == earlier.Trigger && change.Object(latest) == earlier.Change.Latest()
}

// repeatsOtherSource goes by the object's version, since each source may have an informer of its own.
func (c *Cause) repeatsOtherSource(earlier *Cause) bool {
	a, b := &c.Change, &earlier.Change
	switch {
	case c.Source == earlier.Source && earlier.Via == "", c.Source == nil, earlier.Source == nil:
		return false
	case a.Latest() == nil, b.Latest() == nil, a.Kind.GroupKind() != b.Kind.GroupKind(), (a.New == nil) != (b.New == nil):
		return false
	}
	version := a.Latest().ResourceVersion()
	return version != "" && version == b.Latest().ResourceVersion() && NameIn(*a) == NameIn(*b)
}

// absorb adds a repeat of its event to c, and keeps the one that shows more of the object.
func (c *Cause) absorb(repeat *Cause) {
	c.Others += repeat.Others
	if c.Source == repeat.Source {
		return
	}
	c.Via = cmp.Or(c.Via, c.Source.Name)
	if !slices.Contains(strings.Split(c.Via, " and "), repeat.Source.Name) {
		c.Via += " and " + repeat.Source.Name
	}
	if informer.MetadataOnly(c.Change) {
		c.Change = repeat.Change
	}
}
