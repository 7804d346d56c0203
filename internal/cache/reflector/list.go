package reflector

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/encoding/raw"
)

// DefaultPageSize is the number of items that a list asks for at once.
const DefaultPageSize = 500

// fromWatchCache is the resourceVersion that asks for whatever the server's watch cache
// holds. That ignores a limit. For a resource without one, etcd serves the pages.
const fromWatchCache = "0"

// cacheWaits is how often the server is asked to wait for its watch cache. It waits for
// 3 s, and etcd commonly reports its progress every 5 s.
const cacheWaits = 2

// ListConsistent makes a consistent read in pages of the given size, or whole if that is 0.
// Up to Kubernetes 1.30 etcd serves all pages, and up to 1.33 all but the first.
func ListConsistent(ctx context.Context, source listwatch.Endpoint, pageSize int64, each func(*raw.Item)) (version string, err error) {
	return listPages(ctx, source, metav1.ListOptions{Limit: pageSize}, each)
}

// ListFresh is as fresh as ListConsistent, but spares etcd: it asks for etcd's version, and
// takes the list from the server's watch cache if that has got so far.
//
// It calls begin before its first request, and again if it has to start over. What begin
// returns takes the items.
func ListFresh(ctx context.Context, source listwatch.Endpoint, pageSize int64, begin func() (each func(*raw.Item))) (version string, err error) {
	each := begin()
	if source.IsOneKey() {
		return ListConsistent(ctx, source, pageSize, each)
	}
	head, err := source.Head(ctx)
	if err == nil && cacheReaches(ctx, source, head, pageSize) {
		version, err = listPages(ctx, source, metav1.ListOptions{ResourceVersion: fromWatchCache, Limit: pageSize}, each)
		// Behind a balancer, the server that answers may be another, which lags.
		if err == nil && atLeast(version, head) {
			return version, nil
		}
		each = begin()
	}
	// Pages may get through where one long response doesn't.
	if apierrors.IsTooManyRequests(err) || outdated(err) {
		return "", err
	}
	return ListConsistent(ctx, source, pageSize, each)
}

// listOneKey lists from the server's watch cache if that has reached notOlderThan, and otherwise
// makes a consistent read. It doesn't ask the server to wait for that version, which the watch
// cache of an older server may not reach: see cacheReaches.
func listOneKey(ctx context.Context, source listwatch.Endpoint, notOlderThan string, each func(*raw.Item), again func() func(*raw.Item)) (version string, err error) {
	if notOlderThan != "" {
		version, err = listPages(ctx, source, metav1.ListOptions{ResourceVersion: fromWatchCache}, each)
		if err != nil || atLeast(version, notOlderThan) {
			return version, err
		}
		each = again()
	}
	return ListConsistent(ctx, source, 0, each)
}

// cacheReaches reports whether the server's watch cache is at head.
//
// From Kubernetes 1.31 on, asking for head has brought it there. On an older server, or
// with an old etcd, it stays at the kind's last change until etcd reports its progress.
// That is worth a wait only if etcd would have to read more than a page.
func cacheReaches(ctx context.Context, source listwatch.Endpoint, head string, pageSize int64) bool {
	cached, err := cachedVersion(ctx, source)
	if err != nil || atLeast(cached, head) {
		return err == nil
	}
	// Only a list without selectors is counted.
	source.Labels, source.Fields, source.Slots = nil, nil, nil
	first, err := source.List(ctx, metav1.ListOptions{Limit: 1}, func(*raw.Item) {})
	if err != nil || first.RemainingItemCount == nil || *first.RemainingItemCount < pageSize {
		return false
	}
	for range cacheWaits {
		_, err = source.Version(ctx, metav1.ListOptions{ResourceVersion: head, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan})
		if !tooNew(err) {
			break
		}
	}
	return err == nil
}

func cachedVersion(ctx context.Context, source listwatch.Endpoint) (string, error) {
	return source.Version(ctx, metav1.ListOptions{ResourceVersion: fromWatchCache, Limit: 1})
}

// atLeast is false for versions that can't be ordered.
func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}

func listPages(ctx context.Context, source listwatch.Endpoint, opts metav1.ListOptions, each func(*raw.Item)) (version string, err error) {
	for {
		meta, err := source.List(ctx, opts, each)
		if err != nil || meta.Continue == "" {
			return meta.ResourceVersion, err
		}
		opts.ResourceVersion, opts.Continue = "", meta.Continue
	}
}
