//go:build unix

package process_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vane/vane/internal/localcluster/process"
)

const scratchVariable = "PROCESS_TEST_SCRATCH"

// TestMain plays the doomed parent when the variable is set.
func TestMain(m *testing.M) {
	scratch := os.Getenv(scratchVariable)
	if scratch == "" {
		goleak.VerifyTestMain(m)
		return
	}
	cmd := exec.Command("/bin/sh", "-c", "sleep 600 & echo grandchild; wait")
	cmd.Stdout = os.Stdout
	p, err := process.Start(cmd, scratch)
	if err != nil {
		panic(err)
	}
	fmt.Println("tethered")
	_ = p.Wait()
}

// outputOf connects cmd to a pipe, which ends when all who hold it have ended.
func outputOf(t *testing.T, cmd *exec.Cmd, start func() error) *bufio.Reader {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	cmd.Stdout = w
	if err := errors.Join(start(), w.Close(), r.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	return bufio.NewReader(r)
}

func awaitLine(t *testing.T, output *bufio.Reader) {
	t.Helper()
	if _, err := output.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
}

func TestKilledParentTakesItsChildrenAndScratchDirectoryAlong(t *testing.T) {
	scratch := t.TempDir()
	parent := exec.Command(os.Args[0])
	parent.Env = append(os.Environ(), scratchVariable+"="+scratch)
	output := outputOf(t, parent, parent.Start)
	awaitLine(t, output)
	awaitLine(t, output)

	_ = parent.Process.Kill()
	_ = parent.Wait()
	if _, err := io.ReadAll(output); err != nil {
		t.Fatalf("a descendant lives on: %v", err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(scratch); errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
	t.Error("the scratch directory is left")
}

func startScript(t *testing.T, script string, scratch ...string) (p *process.Process) {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-c", script+"; echo ready; while :; do sleep 0.1; done")
	awaitLine(t, outputOf(t, cmd, func() (err error) {
		p, err = process.Start(cmd, scratch...)
		return err
	}))
	return p
}

func TestStopLetsAProcessEndByItselfAndKeepsItsDirectory(t *testing.T) {
	dir := t.TempDir()
	p := startScript(t, "trap 'exit 0' TERM", dir)
	if err := errors.Join(p.Stop(time.Minute), p.Wait()); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(dir); err != nil {
		t.Error(err)
	}
}

func TestStopKillsAProcessThatIgnoresIt(t *testing.T) {
	p := startScript(t, "trap '' TERM")
	if err := p.Stop(10 * time.Millisecond); err == nil || !strings.Contains(err.Error(), "was killed") {
		t.Errorf("got %v, want word of the kill", err)
	}
	select {
	case <-p.Done():
	default:
		t.Error("the process still runs")
	}
}

func TestAProcessHasEndedOnlyWhenWhatItStartedHas(t *testing.T) {
	const slowChild = `sh -c 'trap "sleep 0.3; : > $0; exit" TERM; echo ready; while :; do sleep 0.1; done' "$0" &`
	for name, end := range map[string]func(*process.Process, io.Closer){
		"stopped":   func(p *process.Process, _ io.Closer) { _ = p.Stop(time.Minute) },
		"by itself": func(_ *process.Process, input io.Closer) { _ = input.Close() },
	} {
		lastAct := filepath.Join(t.TempDir(), "last-act")
		cmd := exec.Command("/bin/sh", "-c", slowChild+" read -r _", lastAct)
		input, err := cmd.StdinPipe()
		var p *process.Process
		awaitLine(t, outputOf(t, cmd, func() error {
			if err == nil {
				p, err = process.Start(cmd)
			}
			return err
		}))
		end(p, input)
		<-p.Done()
		if _, err := os.Stat(lastAct); err != nil {
			t.Errorf("%s: the child had not finished: %v", name, err)
		}
	}
}

func TestTailKeepsTheLastLinesAndPassesOnAll(t *testing.T) {
	var tail process.Tail
	var all strings.Builder
	for i := range 10000 {
		fmt.Fprintf(tail.Tee(&all), "%04d\n", i)
	}
	if got := strings.Fields(tail.String()); len(got) != 20 || got[19] != "9999" || all.Len() != 50000 {
		t.Errorf("kept %v, and passed on %d bytes", got, all.Len())
	}
}
