package schedule

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/fielddiff"
	"github.com/vane/vane/internal/hooks"
)

// version names one version of an object. With no resourceVersion, it is its removal.
type version struct {
	uid             types.UID
	resourceVersion string
}

type ownWrite struct {
	hooks.Write
	run int // of the key, counted from 1
}

// ownWrites are a key's successful writes, by the version in their response.
// Each resourceVersion also stands there without a UID, for its latest write: an event's UID has to be
// unpacked, and the event may go to thousands of keys that haven't made it.
type ownWrites map[version]*ownWrite

// behind returns the write that has made u's new version, or that has removed its object, or nil.
func (o ownWrites) behind(u *update) *ownWrite {
	var made version
	if u.New != nil {
		if made.resourceVersion = u.New.ResourceVersion(); made.resourceVersion == "" {
			return nil
		}
	}
	if o[made] == nil || u.uid() == "" {
		return nil
	}
	return o[version{u.uid(), made.resourceVersion}]
}

// add reports whether w may have changed its object.
func (o ownWrites) add(w hooks.Write, runNumber int) bool {
	made := version{w.UID, w.Version}
	switch {
	case w.UID == "", w.Outcome == change.Unchanged:
		return false
	case w.Outcome == change.Removed, w.Outcome == change.Terminating:
		made.resourceVersion = ""
	case w.Version == "":
		return false
	case w.SentVersion != "" || w.Outcome == change.Created:
		w.PatchBody = nil // the versions are proof enough
	}
	earlier := o[made]
	if earlier == nil {
		o[made] = &ownWrite{Write: w}
	}
	o[made].run = runNumber // also of a repeat, so that the next is known as one too
	o[version{resourceVersion: made.resourceVersion}] = o[made]
	return earlier == nil
}

// made reports whether all of an event is provably our doing.
func (o ownWrites) made(u *update) bool {
	switch {
	case len(o) == 0 || u.Resync || u.InitialList || u.Latest() == nil:
		return false
	case u.Old == nil || u.New == nil:
		return o.createdOrDeleted(u)
	}
	_, certain := o.author(u)
	return certain
}

// madePart reports whether a write of ours accounts for some of an event.
func (o ownWrites) madePart(u *update) bool {
	if !isEdit(u.Event) {
		return false
	}
	w, _ := o.author(u)
	return w != nil
}

// createdOrDeleted reports whether a create or delete event is provably our doing.
func (o ownWrites) createdOrDeleted(u *update) bool {
	if u.New != nil {
		return o.leadBack(o.behind(u), func(w *ownWrite) bool { return w.Outcome == change.Created })
	}
	if u.StateUnknown || o.behind(u) == nil {
		return false
	}
	// An object that was terminating goes when someone else lets it.
	last, ok := u.Old.Metadata().(metav1.Object)
	return ok && last.GetDeletionTimestamp() == nil
}

// leadBack reports whether an unbroken line of our conditional writes runs from one
// for which first is true up to w, which may be nil. One event may stand for several writes.
func (o ownWrites) leadBack(w *ownWrite, first func(*ownWrite) bool) bool {
	for steps := 0; w != nil && steps < len(o); steps++ {
		if first(w) {
			return true
		}
		if w.SentVersion == "" {
			return false
		}
		w = o[version{w.UID, w.SentVersion}]
	}
	return false
}

// author returns the write of ours that made at least part of an update, or nil.
// It is certain if ours made all of it.
//
// The version in a response is no proof by itself: an unconditional write that
// changes nothing returns the current version, which may be someone else's edit.
func (o ownWrites) author(u *update) (w *ownWrite, certain bool) {
	w = o.behind(u)
	if w == nil || !isRewrite(w.Write) {
		return nil, false
	}
	if w.SentVersion != "" {
		from := u.Old.ResourceVersion()
		return w, o.leadBack(w, func(w *ownWrite) bool { return w.SentVersion == from })
	}
	asked := u.askedBy(w)
	if asked == 0 {
		return nil, false
	}
	return w, asked == len(u.diff().Paths)
}

func isRewrite(w hooks.Write) bool {
	return w.Outcome != change.Created && (w.Verb == hooks.Update || w.Verb == hooks.Patch)
}

// reaches reports whether a write to w's subresource can change path.
func (w *ownWrite) reaches(path fielddiff.Path) bool {
	switch w.Subresource {
	case "":
		// Whether the kind has a status subresource is unknown, so only a patch
		// that names the status counts as reaching it.
		return w.Verb == hooks.Patch || !path.Under("status")
	case "status":
		return path.Under("status")
	case "scale":
		return path.Under("spec", "replicas")
	default:
		return false
	}
}

// update is an event whose objects are compared only if someone asks.
type update struct {
	change.Event
	compared *fielddiff.Diff
	unpacked types.UID

	write   *ownWrite // of the new version, if any
	askedOf *ownWrite // the write for which asked was counted
	asked   int
}

// uid unpacks the object, once.
func (u *update) uid() types.UID {
	if u.unpacked == "" {
		u.unpacked = u.Latest().UID()
	}
	return u.unpacked
}

// prepare does the costly part of a judgement, so that it needn't be done under the lock.
func (u *update) prepare() {
	u.diff()
	if u.write != nil && u.write.SentVersion == "" {
		u.askedBy(u.write)
	}
}

// askedBy counts the changed fields that an unconditional write has asked for.
func (u *update) askedBy(w *ownWrite) int {
	if u.askedOf != w {
		paths := slices.Clone(u.diff().Paths)
		if w.Verb == hooks.Patch && w.Subresource != "scale" {
			paths = u.diff().Within(w.PatchType, w.PatchBody)
		}
		u.askedOf, u.asked = w, len(slices.DeleteFunc(paths, func(p fielddiff.Path) bool { return !w.reaches(p) }))
	}
	return u.asked
}

// isEdit reports whether e has two versions to compare.
func isEdit(e change.Event) bool { return e.Old != nil && e.New != nil && !e.Resync }

// diff returns what changed. Objects that can't be compared show no change,
// which makes the event nobody's echo.
func (u *update) diff() *fielddiff.Diff {
	if u.compared == nil {
		var err error
		if u.compared, err = fielddiff.Of(u.Event); err != nil {
			u.compared = &fielddiff.Diff{NewGeneration: true}
		}
	}
	return u.compared
}
