//go:build unix

package signals_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/vane/vane/pkg/manager/signals"
)

const childVariable = "VANE_SIGNALS_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	ctx := signals.SetupSignalHandler()
	func() {
		defer func() { fmt.Println("second call panicked:", recover() != nil) }()
		signals.SetupSignalHandler()
	}()
	<-ctx.Done()
	fmt.Println("stopping")
	time.Sleep(time.Minute) // A shutdown that hangs.
}

func TestFirstSignalStopsAndSecondExits(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env = append(os.Environ(), childVariable+"=1")
		stdout, err := child.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(stdout)
		for _, want := range []string{"second call panicked: true", "stopping"} {
			if lines.Scan(); lines.Text() != want {
				t.Fatalf("%s: the child printed %q, want %q", signal, lines.Text(), want)
			}
			if err := child.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
		}
		if err := child.Wait(); child.ProcessState.ExitCode() != 1 {
			t.Errorf("%s: the child ended with %v, want status 1", signal, err)
		}
	}
}
