package fake

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// The fake gives out no UIDs, since tests compare objects with their own. So it tells an object
// from its successor by the UIDs that the test has given, of which one is enough.

// uids knows where each UID has been stored, and whether that object has been removed.
type uids map[types.UID]map[address]bool

func (u uids) note(uid types.UID, at address, removed bool) {
	if uid == "" {
		return
	}
	if u[uid] == nil {
		u[uid] = map[address]bool{}
	}
	u[uid][at] = removed
}

func (u uids) wasRemoved(uid types.UID, at address) bool { return u[uid][at] }

// belongsElsewhere reports whether only other objects have had the UID, so that the caller has only copied its metadata.
func (u uids) belongsElsewhere(uid types.UID, at address) bool {
	_, here := u[uid][at]
	return len(u[uid]) > 0 && !here
}

// target returns the stored object that a write is meant for. With NotFound, mayCreate says
// that the write isn't meant for an object that has gone.
func (c *fakeClient) target(req request) (live *document, mayCreate bool, err error) {
	live, err = c.store.get(req.gvk, req.key)
	at, known := address{req.gvk, req.key}, c.store.uids
	switch {
	case apierrors.IsNotFound(err) && c.lacksItsNamespace(req):
		return nil, false, fmt.Errorf("%s %q: an empty namespace may not be set when a resource name is provided", req.gvk.Kind, req.key.Name)
	case err != nil:
		return nil, apierrors.IsNotFound(err) && !known.wasRemoved(req.uid, at), err
	case known.wasRemoved(req.uid, at) && req.uid != live.GetUID(), differ(req.uid, live.GetUID()) && !known.belongsElsewhere(req.uid, at):
		gone := req.notFound()
		gone.ErrStatus.Message += fmt.Sprintf(": the one with the UID %s is gone, and any other of that name is left alone", req.uid)
		return nil, false, gone
	}
	return live, false, nil
}

// differ reports whether two UIDs are known to be those of different objects.
func differ(a, b types.UID) bool { return a != "" && b != "" && a != b }
