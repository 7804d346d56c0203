package election

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// annotations pass through a lock, which itself shows only the spec.
type annotations struct {
	read map[string]string // in the Lease that was read last
	send map[string]string // for the next write, which removes those of ours that are empty here
}

// annotate returns a copy of lease with what is to be sent.
func (a *annotations) annotate(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease = lease.DeepCopy()
	for _, name := range []string{noteAnnotation, reservationAnnotation} {
		if delete(lease.Annotations, name); a.send[name] != "" {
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
	if l.read = nil; err == nil {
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
