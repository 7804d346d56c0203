package election

import (
	"maps"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/replica/handover"
)

// Replicas of different releases read each other's notes, so this text must stay readable.
const storedNote = `{"version":1,"transitions":4,"released":1000001,"watches":{"Pod/1":42}}`

var released = leaseSpec{LeaderTransitions: 4, RenewTime: metav1.NewTime(time.UnixMicro(1000001))}

func TestNoteHoldsOnlyForItsOwnRelease(t *testing.T) {
	written := handover.Versions{"Pod/1": 42}
	if text := writeNote(released, written); text != storedNote || !maps.Equal(readNote(released, text), written) {
		t.Errorf("wrote %s, and read %v", text, readNote(released, text))
	}
	for name, change := range map[string]func(*leaseSpec){
		"a holder that kept it and crashed": func(r *leaseSpec) { r.HolderIdentity = "other" },
		"the release of a later holder":     func(r *leaseSpec) { r.LeaderTransitions++ },
		"a release at another time":         func(r *leaseSpec) { r.RenewTime.Time = r.RenewTime.Add(time.Microsecond) },
	} {
		r := released
		if change(&r); readNote(r, storedNote) != nil {
			t.Errorf("the note is trusted after %s", name)
		}
	}
	if readNote(released, strings.Replace(storedNote, `"version":1`, `"version":2`, 1)) != nil {
		t.Error("a note in an unknown format is trusted")
	}
}

func FuzzNote(f *testing.F) {
	for _, text := range []string{storedNote, "", "null", `{"version":1,"watches":{"a":-1}}`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read := readNote(released, text)
		if again := readNote(released, writeNote(released, read)); !maps.Equal(read, again) {
			t.Fatalf("%q is read as %v, and that as %v", text, read, again)
		}
		if held := heldBy("a", 15, released.RenewTime.Time); readNote(*held, text) != nil {
			t.Fatalf("%q is trusted in a Lease that was not released", text)
		}
	})
}
