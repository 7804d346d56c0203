package apiutil

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

type lazyMapper struct {
	server *discovery.DiscoveryClient
	// listLifetime is how long a miss in a known group goes without a new list of groups, which may be large.
	listLifetime time.Duration

	firstList singleflight.Group // makes the first look-ups share one list of groups, or its failure
	mu        sync.Mutex         // orders the writers of known; never held during a request
	known     atomic.Pointer[catalog]
}

// Reset forgets all that was discovered.
func (m *lazyMapper) Reset() {
	m.update(func(*catalog) *catalog { return &catalog{} })
}

func (m *lazyMapper) update(next func(*catalog) *catalog) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.known.Store(next(m.known.Load()))
}

// groupList is the server's answer at /api and /apis.
type groupList struct {
	at   time.Time
	rank map[schema.GroupVersion]int
	// These are empty unless the server has aggregated discovery.
	resources map[schema.GroupVersion]*metav1.APIResourceList
	stale     map[schema.GroupVersion]error
}

// settles reports whether the list, which may be nil, leaves nothing to ask about gv.
func (l *groupList) settles(gv schema.GroupVersion) bool {
	return l != nil && len(l.resources) > 0 && l.stale[gv] == nil
}

func (m *lazyMapper) listIsRecent(known *catalog, q query) bool {
	if q.group == anyGroup {
		return time.Since(known.allListedAt) < m.listLifetime
	}
	return time.Since(known.listedAt) < m.listLifetime
}

// listIfNeeded lists the groups for the first query, and for one that names no version and may
// need one that the last list lacks. Otherwise it returns nil.
func (m *lazyMapper) listIfNeeded(known *catalog, q query) (*groupList, error) {
	if known.rank != nil {
		if len(q.versions) > 0 || m.listIsRecent(known, q) && (known.undescribed(q) || known.listFits(q)) {
			return nil, nil
		}
		return m.list(q)
	}
	var own *groupList // Another caller's list may be older than this look-up, and so settles nothing.
	_, err, _ := m.firstList.Do("", func() (_ any, err error) {
		if m.known.Load().rank == nil {
			own, err = m.list(q)
		}
		return nil, err
	})
	return own, err
}

func (m *lazyMapper) list(q query) (*groupList, error) {
	groups, resources, stale, err := m.server.GroupsAndMaybeResources()
	if apierrors.IsNotFound(err) {
		// Not wrapped, lest a caller conclude that its object is gone.
		return nil, fmt.Errorf("failed to get server groups: is it a Kubernetes API server? It said: %s", err.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("failed to get server groups: %w", err)
	}
	list := &groupList{at: time.Now(), rank: map[schema.GroupVersion]int{}, resources: resources, stale: stale}
	for _, group := range groups.Groups {
		for _, v := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			gv := schema.GroupVersion{Group: group.Name, Version: v.Version}
			if _, seen := list.rank[gv]; !seen && v.Version != "" {
				list.rank[gv] = len(list.rank)
			}
		}
	}
	m.update(func(known *catalog) *catalog { return known.withList(q, list) })
	return list, nil
}

// describe asks each version for its resources, and keeps the answers even if some fail.
func (m *lazyMapper) describe(versions []schema.GroupVersion) error {
	found := map[schema.GroupVersion][]resource{}
	failed := ErrResourceDiscoveryFailed{}
	for _, gv := range versions {
		switch list, err := m.server.ServerResourcesForGroupVersion(gv.String()); {
		case err == nil:
			found[gv] = resourcesIn(list)
		case apierrors.IsNotFound(err):
			found[gv] = nil
		default:
			failed[gv] = err
		}
	}
	if len(found) > 0 {
		m.update(func(known *catalog) *catalog { return known.withResources(found) })
	}
	if len(failed) > 0 {
		return &failed
	}
	return nil
}

// ErrResourceDiscoveryFailed says why the server didn't describe some group versions.
type ErrResourceDiscoveryFailed map[schema.GroupVersion]error

// Error lists the group versions, each with its cause, in client-go's words.
func (e *ErrResourceDiscoveryFailed) Error() string {
	return (&discovery.ErrGroupDiscoveryFailed{Groups: *e}).Error()
}

// Unwrap returns the causes. A NotFound among them, which concerns an API and
// not an object, becomes an error that satisfies meta.IsNoMatchError.
func (e *ErrResourceDiscoveryFailed) Unwrap() []error {
	var causes []error
	for gv, err := range *e {
		if apierrors.IsNotFound(err) {
			causes = append(causes, &meta.NoResourceMatchError{PartialResource: gv.WithResource("")})
			continue
		}
		causes = append(causes, err)
	}
	return causes
}
