package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vane/vane/internal/testing/testenv"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (screen, program *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0)); err != nil {
		t.Fatal(err)
	}
	if program, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = screen.Close(), program.Close() })
	return screen, program
}

func TestWatchColorsATerminalUnlessToldNotTo(t *testing.T) {
	for _, c := range []struct {
		variable, output string
		colored          bool
	}{
		{"TERM=xterm", "text", true},
		{"TERM=xterm", "json", false},
		{"TERM=dumb", "text", false},
		{"NO_COLOR=1", "text", false},
	} {
		ns := testenv.Namespace(t)
		cmd := vaneWatch(t, watchKubeconfig(t, ns), "cm", "-o", c.output)
		screen, program := openTerminal(t)
		cmd.Env, cmd.Stdout = append(cmd.Env, c.variable), program
		startWatch(t, cmd)
		createConfigMap(t, ns, "c", "shop")
		if line := readLine(t, screen); strings.Contains(line, "\x1b[") != c.colored || !strings.Contains(line, "created") {
			t.Errorf("%s, %s: %q", c.variable, c.output, line)
		}
	}
}
