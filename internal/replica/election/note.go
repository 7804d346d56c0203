package election

import (
	"encoding/json"

	"github.com/vane/vane/internal/replica/handover"
)

const (
	// noteAnnotation holds a note in a released Lease. The spec stays as client-go has it.
	noteAnnotation = "vane.dev/handover"
	noteVersion    = 1
)

// note is what a holder leaves for its successor.
type note struct {
	Version int `json:"version"`
	// Transitions and Released name the one record for which the note holds. Other
	// electors keep annotations, so a note may outlive terms that it knows nothing of.
	Transitions int   `json:"transitions"`
	Released    int64 `json:"released"` // the record's renewTime, in Unix microseconds

	Watches handover.Versions `json:"watches"`
}

// writeNote returns the note that goes with a vacancy, or "" if there is nothing to tell.
func writeNote(vacancy record, written handover.Versions) string {
	if len(written) == 0 {
		return ""
	}
	text, err := json.Marshal(note{noteVersion, vacancy.LeaderTransitions, vacancy.RenewTime.UnixMicro(), written})
	if err != nil {
		return ""
	}
	return string(text)
}

// readNote returns the versions in a note that goes with r. It takes any other text for
// no note, which costs the successor a list and nothing else.
func readNote(r record, text string) handover.Versions {
	var n note
	if json.Unmarshal([]byte(text), &n) != nil || n.Version != noteVersion ||
		r.HolderIdentity != "" && r.HolderIdentity != reservedHolder ||
		n.Transitions != r.LeaderTransitions || n.Released != r.RenewTime.UnixMicro() {
		return nil
	}
	return n.Watches
}
