package main

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// patience is how long await goes without progress before it gives up.
const patience = 5 * time.Minute

// progress counts the distinct versions that were reconciled. It allocates all
// that it needs at once, so that none of it is taken for the library's memory.
type progress struct {
	reached chan struct{}
	failed  chan error

	mu       sync.Mutex
	versions map[types.NamespacedName]*uint64
	count    int
	goal     int // reached is signalled when count becomes this
}

func newProgress(keys []types.NamespacedName) *progress {
	p := &progress{
		reached:  make(chan struct{}, 1),
		failed:   make(chan error, 1),
		versions: make(map[types.NamespacedName]*uint64, len(keys)),
	}
	for _, key := range keys {
		p.versions[key] = new(uint64)
	}
	return p
}

func (p *progress) saw(key types.NamespacedName, resourceVersion string) {
	version, err := strconv.ParseUint(resourceVersion, 10, 64)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch last := p.versions[key]; {
	case err != nil || last == nil:
		p.fail(fmt.Errorf("reconciled %s at version %q, which the benchmark did not store", key, resourceVersion))
	case version > *last:
		*last = version
		if p.count++; p.count == p.goal {
			p.reached <- struct{}{}
		}
	}
}

// fail makes await return err.
func (p *progress) fail(err error) {
	select {
	case p.failed <- err:
	default:
	}
}

func (p *progress) await(goal int) error {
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
