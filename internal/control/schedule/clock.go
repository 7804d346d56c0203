package schedule

import (
	"sync/atomic"
	"time"
)

// clock is time.Now at half the cost. That reads two clocks, and this reads the wall clock only
// once a second, so that a step of that one shows up to a second late. The zero value is ready.
type clock struct{ last atomic.Pointer[time.Time] }

func (c *clock) now() time.Time {
	if last := c.last.Load(); last != nil {
		if since := time.Since(*last); since < time.Second {
			return last.Add(since)
		}
	}
	now := time.Now()
	c.last.Store(&now)
	return now
}
