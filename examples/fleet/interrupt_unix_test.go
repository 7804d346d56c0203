//go:build unix

package main

import (
	"bufio"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/vane/vane/internal/testing/testenv"
)

// A server's files go only after it has stopped, so example's check for files covers both.
func TestAnInterruptLeavesNothing(t *testing.T) {
	cmd := example(t)
	output, err := cmd.StdoutPipe()
	testenv.Must(t, errors.Join(err, cmd.Start()))
	var last string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if last = lines.Text(); strings.Contains(last, "goes down") {
			testenv.Must(t, cmd.Process.Signal(os.Interrupt))
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || strings.Contains(last, "That was the fleet") {
		t.Errorf("the example ended with %v, after %q", err, last)
	}
}
