package sharding

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/replica/handover"
)

const (
	// groupLabel is on the assignment's Lease and the members', so that one watch shows them in order.
	groupLabel           = "vane.dev/shard-group"
	assignmentAnnotation = "vane.dev/assignment"
	reportAnnotation     = "vane.dev/member"
)

// format is the version of the assignment and the report. It also fixes what a slot is, so each
// mode has its own. A replica neither follows nor overwrites any but that of its mode.
type format int

const (
	byKey       format = 1 // see [SlotOf]
	byNamespace format = 2 // see [slots.OfNamespace]
)

var keySlots = slots.Of(slots.Range{Last: Slots - 1})

// all returns every slot.
func (f format) all() slots.Set {
	if f == byNamespace {
		return slots.All
	}
	return keySlots
}

// check refuses a set with slots that don't exist.
func (f format) check(s slots.Set) error {
	if unknown := s.Without(f.all()); !unknown.Empty() {
		return fmt.Errorf("%q is not a slot or a range of slots within %s", unknown, f.all())
	}
	return nil
}

// assignment says who is to hold each slot. No slot is in it twice, except that one
// which is being yielded may also be promised.
type assignment struct {
	Version format `json:"version"`
	// ID tells this assignment from an earlier one whose Lease was deleted.
	ID string `json:"id"`
	// Epoch rises with each change.
	Epoch   uint64           `json:"epoch"`
	Holders map[string]share `json:"holders"` // by the name of the member's Lease

	// Freed is the last epoch in which a slot was taken from a holder.
	Freed uint64 `json:"freed"`
	// Written tells, by the name of a cache's partition, what those holders wrote.
	Written map[string]minVersion `json:"written,omitempty"`
}

// newAssignment returns one in which nobody knows what was written before it.
func newAssignment(f format, id string) assignment {
	return assignment{Version: f, ID: id, Epoch: 1, Freed: 1, Holders: map[string]share{}}
}

// minVersion is the resourceVersion from which on a partition shows what was written in all
// slots that were freed after an epoch.
type minVersion struct {
	Version uint64 `json:"version"`
	After   uint64 `json:"after"`
}

// share is one member's part of an assignment.
type share struct {
	// Replica is the member's identity, for people.
	Replica string    `json:"replica"`
	Slots   slots.Set `json:"slots,omitzero"`
	// Yielding are the slots that the member must give up, and may still be working on.
	Yielding slots.Set `json:"yielding,omitzero"`
	// Promised are the slots that it is to be granted once they are free. Only namespaces are promised.
	Promised slots.Set `json:"promised,omitzero"`
	// Asked is the last epoch in which Yielding grew.
	Asked uint64 `json:"asked,omitempty"`
	// LeaseSeconds is how long to wait for the member if its Lease is deleted.
	LeaseSeconds int32 `json:"leaseSeconds"`
}

// report is what a member says of itself. A slot that it has given up comes back to it only by
// a later assignment, so a leader may act on a report of any age.
type report struct {
	status
	// Written covers the writes in the slots that it was asked for and no longer holds.
	Written handover.Versions `json:"written,omitempty"`
}

// status is the comparable part of a report.
type status struct {
	Version format `json:"version"`
	// Assignment and Epoch name an assignment in which the member's share was as it now knows
	// it. It never follows one with another ID.
	Assignment string `json:"table"`
	Epoch      uint64 `json:"epoch"`
	// Held are the slots that this assignment gives it, and those with a running reconcile.
	Held slots.Set `json:"held,omitzero"`
	// Leaving says that it will start no reconcile, whatever it is given.
	Leaving bool `json:"leaving,omitempty"`
	// Leader says that its reconciles are also fenced by a term of the election.
	Leader bool `json:"leader,omitempty"`
	// Reserved says that they end with the election's reservation.
	Reserved bool `json:"reserved,omitempty"`
}

// left reports whether the member's last reconcile has returned.
func (s status) left() bool { return s.Leaving && s.Held.Empty() }

// memberLease is a member's Lease as it was last read.
type memberLease struct {
	report       report // zero if unreadable, which gives up no slot
	version      string
	replica      string
	leaseSeconds int32
	// deleted says that the Lease is gone since, which the member may not know yet.
	deleted bool
}

// snapshot is a group's Leases at one moment.
type snapshot struct {
	assignment assignment             // zero if there is none
	lease      *coordinationv1.Lease  // the assignment's, or nil
	members    map[string]memberLease // by name
}

// parseLeases takes all but the Lease with the assignment's name for those of members.
func parseLeases(leases []coordinationv1.Lease, assignmentName string, f format) (snapshot, error) {
	s := snapshot{members: map[string]memberLease{}}
	for _, l := range leases {
		if l.Name == assignmentName {
			a, err := decodeAssignment(l.Annotations[assignmentAnnotation], f)
			if err != nil {
				return snapshot{}, fmt.Errorf("the annotation %s of the Lease %s is unusable; delete that Lease to have a new one made: %w", assignmentAnnotation, l.Name, err)
			}
			s.assignment, s.lease = a, &l
			continue
		}
		r, _ := decodeReport(l.Annotations[reportAnnotation], f)
		s.members[l.Name] = memberLease{
			report: r, version: l.ResourceVersion,
			replica: ptr.Deref(l.Spec.HolderIdentity, ""), leaseSeconds: ptr.Deref(l.Spec.LeaseDurationSeconds, 0),
		}
	}
	return s, nil
}

func encode[T assignment | report](value T) string {
	text, _ := json.Marshal(value) // These types always encode.
	return string(text)
}

// decode reads the version first, since another's fields may not fit ours.
func decode[T assignment | report](text string, f format) (value T, err error) {
	var header struct {
		Version format `json:"version"`
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil {
		return value, err
	}
	if header.Version != f {
		return value, fmt.Errorf("its format has version %d, and this replica knows only %d", header.Version, f)
	}
	var decoded T
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		return value, err
	}
	return decoded, nil
}

func decodeReport(text string, f format) (report, error) {
	r, err := decode[report](text, f)
	if err = cmp.Or(err, f.check(r.Held)); err != nil {
		return report{}, err
	}
	return r, nil
}

func decodeAssignment(text string, f format) (assignment, error) {
	a, err := decode[assignment](text, f)
	if err != nil {
		return assignment{}, err
	}
	if a.ID == "" {
		return assignment{}, errors.New("it has no id")
	}
	var held, planned []slots.Set
	for _, s := range a.Holders {
		held, planned = append(held, s.Slots, s.Yielding), append(planned, s.Slots, s.Promised)
	}
	if err := cmp.Or(f.checkDisjoint(held), f.checkDisjoint(planned)); err != nil {
		return assignment{}, err
	}
	return a, nil
}

func (f format) checkDisjoint(sets []slots.Set) error {
	var seen slots.Set
	for _, s := range sets {
		if twice := s.Within(seen); !twice.Empty() {
			return fmt.Errorf("it assigns the slots %s twice", twice)
		}
		seen = seen.With(s)
	}
	return f.check(seen)
}
