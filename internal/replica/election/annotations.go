package election

import (
	"context"
	"encoding/json"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/replica/handover"
)

// annotations are read and written beside a lock, which itself shows only the spec. They are
// taken from its client's responses, and added to its requests.
type annotations struct {
	read map[string]string // in the Lease that was read last
	send map[string]string // for the next write, which removes those of ours that are empty here
}

// annotate returns a copy of lease with what is to be sent.
func (a *annotations) annotate(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease = lease.DeepCopy()
	for _, name := range []string{noteAnnotation, reservationAnnotation} {
		delete(lease.Annotations, name)
		if a.send[name] != "" {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, name, a.send[name])
		}
	}
	return lease
}

// withAnnotations returns a copy of lock that reads and writes a.
func withAnnotations(lock *resourcelock.LeaseLock, a *annotations) *resourcelock.LeaseLock {
	annotated := *lock
	annotated.Client = annotatingClient{lock.Client, a}
	return &annotated
}

type annotatingClient struct {
	next        coordinationclient.LeasesGetter
	annotations *annotations
}

func (c annotatingClient) Leases(namespace string) coordinationclient.LeaseInterface {
	return annotatingLeases{c.next.Leases(namespace), c.annotations}
}

type annotatingLeases struct {
	coordinationclient.LeaseInterface
	*annotations
}

func (l annotatingLeases) Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error) {
	lease, err := l.LeaseInterface.Get(ctx, name, opts)
	l.read = nil
	if err == nil {
		l.read = lease.Annotations
	}
	return lease, err
}

func (l annotatingLeases) Create(ctx context.Context, lease *coordinationv1.Lease, opts metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return l.LeaseInterface.Create(ctx, l.annotate(lease), opts)
}

func (l annotatingLeases) Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return l.LeaseInterface.Update(ctx, l.annotate(lease), opts)
}

const (
	// noteAnnotation holds a note in a released Lease. The spec stays as client-go has it.
	noteAnnotation = "vane.dev/handover"
	noteVersion    = 1
)

// note is what a holder leaves for its successor.
type note struct {
	Version int `json:"version"`
	// Transitions and Released name the one release for which the note holds. Other
	// electors keep annotations, so a note may outlive terms that it knows nothing of.
	Transitions int   `json:"transitions"`
	Released    int64 `json:"released"` // the Lease's renewTime, in Unix microseconds

	Written handover.Versions `json:"watches"`
}

// writeNote returns the note that goes with a vacancy, or "" if there is nothing to tell.
func writeNote(vacancy leaseSpec, written handover.Versions) string {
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
func readNote(r leaseSpec, text string) handover.Versions {
	var n note
	if json.Unmarshal([]byte(text), &n) != nil || n.Version != noteVersion ||
		r.HolderIdentity != "" && r.HolderIdentity != reservedHolder ||
		n.Transitions != r.LeaderTransitions || n.Released != r.RenewTime.UnixMicro() {
		return nil
	}
	return n.Written
}
