package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/vane/vane/internal/testing/testenv"
)

func TestDevDoesNotWaitForManifestsFromATerminal(t *testing.T) {
	cmd := vaneDev("--apply", "-")
	_, cmd.Stdin = openTerminal(t)
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "standard input is a terminal") {
		t.Errorf("got %v and %q", err, output)
	}
}

func TestDevSharesItsTerminalWithGoRunAndEndsCleanlyAfterCtrlC(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cmd := vaneDev("--", "go", "run", ".")
	cmd.Dir, cmd.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setsid: true, Setctty: true}
	writeFiles(t, cmd.Dir, "go.mod", "module example.test/echo", "main.go", `package main

import "fmt"

func main() {
	for {
		var word string
		fmt.Scan(&word)
		fmt.Println("read", word)
	}
}`)
	keyboard, terminal := openTerminal(t)
	cmd.Stdin = terminal
	dev := startDev(t, cmd)
	_, err := keyboard.WriteString("hello\n")
	testenv.Must(t, err)
	dev.await("read hello")
	_, err = keyboard.WriteString("\x03")
	testenv.Must(t, err)
	dev.awaitCleanEnd()
}
