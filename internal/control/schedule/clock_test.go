package schedule

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockTellsTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		for _, step := range []time.Duration{0, time.Nanosecond, 999 * time.Millisecond, time.Millisecond, time.Hour} {
			time.Sleep(step)
			if got := c.now(); !got.Equal(time.Now()) {
				t.Errorf("after %s it says %s, at %s", step, got, time.Now())
			}
		}
	})
}
