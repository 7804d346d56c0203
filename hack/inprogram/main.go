// Inprogram runs a command in a temporary copy of the control plane's module,
// which ./... does not reach:
//
//	go run -C hack ./inprogram go vet .
//
// The command gets the build's own flags, so Kubernetes is not compiled again.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/vane/vane/internal/localcluster/controlplane"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "inprogram:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("name a command to run, such as: go vet")
	}
	dir, err := os.MkdirTemp("", "vane-program-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := controlplane.WriteSource(dir); err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	cmd.Env = append(controlplane.GoEnv(), "PWD="+dir)
	return cmd.Run()
}
