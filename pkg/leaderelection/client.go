package leaderelection

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
)

// leaseClient exempts watches from the config's Timeout. That covers a whole response,
// and would cut a standby's watch every few seconds.
type leaseClient struct {
	timed, untimed coordinationv1.LeasesGetter
}

func newLeaseClient(config *rest.Config) (c leaseClient, err error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return c, err
	}
	if c.timed, err = coordinationv1.NewForConfigAndClient(config, httpClient); err != nil {
		return c, err
	}
	untimed := *httpClient
	untimed.Timeout = 0
	c.untimed, err = coordinationv1.NewForConfigAndClient(config, &untimed)
	return c, err
}

func (c leaseClient) Leases(namespace string) coordinationv1.LeaseInterface {
	return namespacedLeases{c.timed.Leases(namespace), c.untimed.Leases(namespace)}
}

type namespacedLeases struct {
	coordinationv1.LeaseInterface
	untimed coordinationv1.LeaseInterface
}

func (l namespacedLeases) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return l.untimed.Watch(ctx, opts)
}
