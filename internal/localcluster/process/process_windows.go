package process

import (
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// startGroup starts cmd in a job, whose processes Windows kills when our handle to it closes.
func startGroup(cmd *exec.Cmd, _ []string) (end func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, abandon(cmd, err)
	}
	end = func() { _ = windows.CloseHandle(job) }
	if err := assign(job, cmd.Process); err != nil {
		end()
		return nil, abandon(cmd, err)
	}
	return end, nil
}

func assign(job windows.Handle, child *os.Process) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	var assignErr error
	if err := child.WithHandle(func(handle uintptr) {
		assignErr = windows.AssignProcessToJobObject(job, windows.Handle(handle))
	}); err != nil {
		return err
	}
	return assignErr
}

func signalGroup(leader *os.Process, _ os.Signal) {
	_ = leader.Kill() // fails only if it is gone
}
