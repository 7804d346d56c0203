package lease

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// notes are the annotations that pass through a lock, which itself shows only the spec.
type notes struct {
	read string // in the Lease that was read last
	send string // for the next update; "" removes the annotation
}

// withNotes returns a copy of lock that reads and writes n.
func withNotes(lock *resourcelock.LeaseLock, n *notes) *resourcelock.LeaseLock {
	annotated := *lock
	annotated.Client = annotatingClient{lock.Client, n}
	return &annotated
}

type annotatingClient struct {
	next  coordinationclient.LeasesGetter
	notes *notes
}

func (c annotatingClient) Leases(namespace string) coordinationclient.LeaseInterface {
	return annotatingLeases{c.next.Leases(namespace), c.notes}
}

type annotatingLeases struct {
	coordinationclient.LeaseInterface
	notes *notes
}

func (l annotatingLeases) Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error) {
	lease, err := l.LeaseInterface.Get(ctx, name, opts)
	if l.notes.read = ""; err == nil {
		l.notes.read = lease.Annotations[noteAnnotation]
	}
	return lease, err
}

func (l annotatingLeases) Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	lease = lease.DeepCopy()
	if delete(lease.Annotations, noteAnnotation); l.notes.send != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, noteAnnotation, l.notes.send)
	}
	return l.LeaseInterface.Update(ctx, lease, opts)
}
