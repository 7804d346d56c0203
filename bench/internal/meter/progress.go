package meter

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// patience is how long Await goes without progress before it gives up.
const patience = 5 * time.Minute

// Progress counts the distinct versions that were reconciled. It allocates all
// that it needs at once, so that none of it is taken for the library's memory.
type Progress struct {
	reached chan struct{}
	failed  chan error

	mu       sync.Mutex
	versions map[types.NamespacedName]*uint64
	count    int
	goal     int // reached is signalled when count becomes this
}

// NewProgress knows the keys that may be reconciled.
func NewProgress(keys []types.NamespacedName) *Progress {
	p := &Progress{
		reached:  make(chan struct{}, 1),
		failed:   make(chan error, 1),
		versions: make(map[types.NamespacedName]*uint64, len(keys)),
	}
	for _, key := range keys {
		p.versions[key] = new(uint64)
	}
	return p
}

// Saw notes a reconcile of key, at that version.
func (p *Progress) Saw(key types.NamespacedName, resourceVersion string) {
	version, err := strconv.ParseUint(resourceVersion, 10, 64)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch last := p.versions[key]; {
	case err != nil || last == nil:
		p.Fail(fmt.Errorf("reconciled %s at version %q, which the benchmark did not store", key, resourceVersion))
	case version > *last:
		*last = version
		if p.count++; p.count == p.goal {
			p.reached <- struct{}{}
		}
	}
}

// Fail makes Await return err.
func (p *Progress) Fail(err error) {
	select {
	case p.failed <- err:
	default:
	}
}

// Await returns once goal versions have been reconciled.
func (p *Progress) Await(goal int) error {
	for last := -1; ; {
		p.mu.Lock()
		count := p.count
		if count < goal {
			p.goal = goal
		} else if len(p.reached) > 0 {
			<-p.reached
		}
		p.mu.Unlock()
		if count >= goal {
			return nil
		}
		if count == last {
			return fmt.Errorf("stuck for %v at %d of %d reconciled versions", patience, count, goal)
		}
		last = count
		select {
		case <-p.reached:
			return nil
		case err := <-p.failed:
			return err
		case <-time.After(patience):
		}
	}
}
