package inspector

import (
	"strings"
	"sync"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/fielddiff"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

const (
	maxPaths      = 20
	maxPathLength = 400
	// maxCachedChanges bounds the changeCache, in bytes.
	maxCachedChanges = 2 << 20
)

// changeOf decodes the sides of an event, and returns what it can tell without values.
func changeOf(e change.Event) api.Change {
	result := api.Change{Manager: strings.Clone(fielddiff.ManagerOf(e))}
	if e.Old == nil || e.New == nil {
		return result
	}
	if diff, err := fielddiff.Of(e); err == nil {
		paths := diff.Notable()
		shown := paths[:min(len(paths), maxPaths)]
		for _, path := range shown {
			result.Paths = append(result.Paths, redact.Clip(path.String(), maxPathLength))
		}
		result.MorePaths = len(paths) - len(shown)
	}
	return result
}

func sizeOfChange(c *api.Change) int {
	size := 128 + len(c.Manager)
	for _, path := range c.Paths {
		size += 32 + 2*len(path)
	}
	return size
}

// changeCache spares a page that asks every second from comparing the same objects again.
type changeCache struct {
	mu    sync.Mutex
	known map[causeID]api.Change
	bytes int
}

type causeID struct {
	entry uint64
	index int
}

func (cc *changeCache) of(e *entry, index int) api.Change {
	c, id := &e.causes[index], causeID{e.number, index}
	if c.change != nil {
		return *c.change
	}
	event := c.kept.Event()
	if event.New == nil {
		return api.Change{}
	}
	if e.number == 0 {
		return changeOf(event)
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	result, ok := cc.known[id]
	if !ok {
		if cc.known == nil || cc.bytes > maxCachedChanges {
			cc.known, cc.bytes = map[causeID]api.Change{}, 0
		}
		result = changeOf(event)
		cc.known[id] = result
		cc.bytes += sizeOfChange(&result)
	}
	return result
}
