//go:build unix

package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// watchdog blocks on a pipe that only the parent can write to. The kernel
// closes that pipe even after SIGKILL. Linux's parent-death signal would not do:
// macOS lacks it, and it reaches no grandchild and removes no file.
const watchdog = `read -r _; kill -s KILL -- "-$1"; shift; sleep 1; rm -rf -- "$@"`

// lingerLimit is how long the rest of a group may take to follow its leader.
const lingerLimit = 30 * time.Second

// startGroup starts cmd as the leader of a process group. Once the leader has
// ended, end waits for the other members, and kills those that remain.
func startGroup(cmd *exec.Cmd, scratch []string) (end func(), err error) {
	members, membership, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer membership.Close()
	cmd.ExtraFiles = append(cmd.ExtraFiles, membership)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		_ = members.Close()
		return nil, err
	}
	dog := exec.Command("/bin/sh", append([]string{"-c", watchdog, "vane-watchdog", strconv.Itoa(cmd.Process.Pid)}, scratch...)...)
	dog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = dog.StdinPipe(); err == nil { // held open by dog until its Wait
		err = dog.Start()
	}
	if err != nil {
		_ = members.Close()
		return nil, abandon(cmd, err)
	}
	return func() {
		awaitGroup(cmd.Process.Pid, members)
		_ = members.Close()
		signalGroup(cmd.Process, os.Kill)
		_ = dog.Process.Kill()
		_ = dog.Wait()
	}, nil
}

// awaitGroup returns when the group is empty, or the pipe that its members inherit
// is closed. The first alone would not do in a container whose init reaps no
// zombies, nor the second for a daemon that has left the group.
func awaitGroup(id int, members *os.File) {
	for limit := time.Now().Add(lingerLimit); time.Now().Before(limit) && syscall.Kill(-id, 0) == nil; {
		_ = members.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		if _, err := members.Read(make([]byte, 512)); errors.Is(err, io.EOF) {
			return
		}
	}
}

func signalGroup(leader *os.Process, sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok {
		_ = syscall.Kill(-leader.Pid, number) // fails only if the group is gone
	}
}
