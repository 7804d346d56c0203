//go:build unix

package process

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// watchdog blocks on a pipe that only the parent can write to. The kernel
// closes that pipe even after SIGKILL. Linux's parent-death signal would not do:
// macOS lacks it, and it reaches no grandchild and removes no file.
const watchdog = `read -r _; kill -s KILL -- "-$1"; shift; sleep 1; rm -rf -- "$@"`

func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
}

func tether(child *os.Process, scratch []string) (release func(), err error) {
	dog := exec.Command("/bin/sh", append([]string{"-c", watchdog, "vane-watchdog", strconv.Itoa(child.Pid)}, scratch...)...)
	detach(dog)
	if _, err := dog.StdinPipe(); err != nil { // held open by dog until its Wait
		return nil, err
	}
	if err := dog.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = dog.Process.Kill()
		_ = dog.Wait()
	}, nil
}

func signalGroup(leader *os.Process, sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok {
		_ = syscall.Kill(-leader.Pid, number) // fails only if the group is gone
	}
}
