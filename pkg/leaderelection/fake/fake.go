// Package fake has a lock in memory, for a test of what a manager does as it wins and
// loses an election. Pass it as the manager's LeaderElectionResourceLockInterface.
package fake

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/pkg/leaderelection"
	"github.com/vane/vane/pkg/recorder"
)

// ControllableResourceLockInterface is a lock that a test can withhold.
type ControllableResourceLockInterface interface {
	resourcelock.Interface

	// BlockLeaderElection makes every write of the lock fail. A candidate then
	// can't win, and a leader can't renew.
	BlockLeaderElection()
	// UnblockLeaderElection lets writes succeed again.
	UnblockLeaderElection()
}

// NewResourceLock returns a [ControllableResourceLockInterface] that nobody competes
// for: it has an identity of its own, which holds it from the start. It is safe for
// concurrent use. The arguments are those of [leaderelection.NewResourceLock], and
// may be zero, since the lock has no Lease and records no Events.
func NewResourceLock(*rest.Config, recorder.Provider, leaderelection.Options) (resourcelock.Interface, error) {
	now := metav1.Now()
	l := &lock{identity: "fake_" + string(uuid.NewUUID())}
	l.record = resourcelock.LeaderElectionRecord{
		HolderIdentity: l.identity, AcquireTime: now, RenewTime: now, LeaseDurationSeconds: 1, LeaderTransitions: 1,
	}
	return l, nil
}

type lock struct {
	identity string

	mu      sync.Mutex
	record  resourcelock.LeaderElectionRecord
	blocked bool
}

var _ ControllableResourceLockInterface = (*lock)(nil)

func (l *lock) Identity() string { return l.identity }
func (l *lock) Describe() string { return l.identity }
func (*lock) RecordEvent(string) {}

func (l *lock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	text, err := json.Marshal(l.record)
	return new(l.record), text, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, record)
}

func (l *lock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.blocked {
		return errors.New("the fake lock refuses writes until UnblockLeaderElection is called")
	}
	l.record = record
	return nil
}

func (l *lock) BlockLeaderElection()   { l.setBlocked(true) }
func (l *lock) UnblockLeaderElection() { l.setBlocked(false) }

func (l *lock) setBlocked(blocked bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blocked = blocked
}
