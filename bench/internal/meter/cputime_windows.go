package meter

import (
	"syscall"
	"time"
)

// CPUTime is the user and system time of all threads, the garbage collector's among them.
func CPUTime() time.Duration {
	var created, exited, system, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess() // a constant
	if err := syscall.GetProcessTimes(self, &created, &exited, &system, &user); err != nil {
		panic(err) // only for another process
	}
	ticks := func(t syscall.Filetime) time.Duration {
		return time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)
	}
	return (ticks(system) + ticks(user)) * 100 * time.Nanosecond
}
