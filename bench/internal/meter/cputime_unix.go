//go:build unix

package meter

import (
	"syscall"
	"time"
)

// CPUTime is the user and system time of all threads, the garbage collector's among them.
func CPUTime() time.Duration {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		panic(err) // only for arguments other than these
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}
