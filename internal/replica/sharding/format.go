package sharding

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vane/vane/internal/replica/handover"
)

// formatVersion covers the table, the report, the number of slots and the hash of keys.
// A replica neither follows nor overwrites a version that it doesn't know.
const formatVersion = 1

// table says who is to hold each slot. No slot is in it twice.
type table struct {
	Version int `json:"version"`
	// ID tells this table from an earlier one whose Lease was deleted.
	ID string `json:"id"`
	// Epoch rises with each change.
	Epoch   uint64           `json:"epoch"`
	Holders map[string]share `json:"holders"` // by the name of the member's Lease

	// Freed is the last epoch in which a slot was taken from a holder.
	Freed uint64 `json:"freed"`
	// Written tells, by the name of a watch, what those holders wrote.
	Written map[string]floor `json:"written,omitempty"`
}

// newTable returns a table in which nobody knows what was written before it.
func newTable(id string) table {
	return table{Version: formatVersion, ID: id, Epoch: 1, Freed: 1, Holders: map[string]share{}}
}

// floor is the version from which on a watch shows what was written in all slots that
// were freed after an epoch.
type floor struct {
	Version uint64 `json:"version"`
	After   uint64 `json:"after"`
}

// share is one member's part of a table.
type share struct {
	// Replica is the member's identity, for people.
	Replica string `json:"replica"`
	Slots   Set    `json:"slots,omitzero"`
	// Yielding are the slots that the member must give up, and may still be working on.
	Yielding Set `json:"yielding,omitzero"`
	// Asked is the last epoch in which Yielding grew.
	Asked uint64 `json:"asked,omitempty"`
	// LeaseSeconds is how long to wait for the member if its Lease vanishes.
	LeaseSeconds int32 `json:"leaseSeconds"`
}

// report is what a member says of itself. What it rules out stays ruled out, so a
// leader may act on a report of any age.
type report struct {
	state
	// Written covers the writes in the slots that it was asked for and no longer holds.
	Written handover.Versions `json:"written,omitempty"`
}

// state is the part of a report that says where the member stands.
type state struct {
	Version int `json:"version"`
	// Table and Epoch are a table in which the member's share was as it now knows it. It
	// never follows one with another ID.
	Table string `json:"table"`
	Epoch uint64 `json:"epoch"`
	// Held are the slots that this table gives it, and those with a running reconcile.
	Held Set `json:"held,omitzero"`
	// Leaving says that it will start no reconcile, whatever it is given.
	Leaving bool `json:"leaving,omitempty"`
	// Leader says that its reconciles are also fenced by a term of the election.
	Leader bool `json:"leader,omitempty"`
	// Reserved says that they end with the election's reservation.
	Reserved bool `json:"reserved,omitempty"`
}

// left reports whether the member's last reconcile has returned.
func (s state) left() bool { return s.Leaving && s.Held.empty() }

func encode[T table | report](value T) string {
	text, _ := json.Marshal(value) // These types always encode.
	return string(text)
}

// decode reads the version first, since another's fields may not fit ours.
func decode[T table | report](text string) (value T, err error) {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil {
		return value, err
	}
	if header.Version != formatVersion {
		return value, fmt.Errorf("its format has version %d, and this replica knows only %d", header.Version, formatVersion)
	}
	var decoded T
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		return value, err
	}
	return decoded, nil
}

func decodeTable(text string) (table, error) {
	t, err := decode[table](text)
	if err != nil {
		return table{}, err
	}
	if t.ID == "" {
		return table{}, errors.New("it has no id")
	}
	var seen Set
	for _, s := range t.Holders {
		for _, slots := range []Set{s.Slots, s.Yielding} {
			if twice := seen.within(slots); !twice.empty() {
				return table{}, fmt.Errorf("it assigns the slots %s twice", twice)
			}
			seen = seen.with(slots)
		}
	}
	return t, nil
}
