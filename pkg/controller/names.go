package controller

import (
	"fmt"
	"sync"
)

// names is process-wide because the metrics that the names label are.
var names = nameRegistry{users: map[string]int{}}

type nameRegistry struct {
	mu    sync.Mutex
	users map[string]int
}

func (r *nameRegistry) claim(name string, mayShare bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users[name] > 0 && !mayShare {
		return fmt.Errorf("controller with name %s already exists, and the two would share their metrics: "+
			"name one of them with the builder's Named, or set SkipNameValidation", name)
	}
	r.users[name]++
	return nil
}

// release ends one use of name. Unless keepMetrics, the last use takes its metrics along.
func (r *nameRegistry) release(name string, keepMetrics bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users[name]--; r.users[name] > 0 {
		return
	}
	delete(r.users, name)
	if !keepMetrics {
		deleteMetrics(name)
	}
}
