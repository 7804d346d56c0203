//go:build unix

package docs

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	// Only the tutorial's module runs this, but a change to it must void a cached result.
	_ "github.com/vane/vane"
	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/testing/testenv"
)

var (
	// A block is a file if a line with its name comes first, commands if its language is sh,
	// and else the output of the commands before it.
	block = regexp.MustCompile("(?ms)^(?:`([^`\n]+)`:\n\n)?```(\\w*)\n(.*?)^```$")
	times = regexp.MustCompile(`\d[\d:.]*(?:[nµm]?s\b)?`)
)

// reader follows the tutorial.
type reader struct {
	*testing.T
	dir     string
	env     []string
	server  *process.Process // what runs in the first terminal
	log     string           // its output
	command string           // the last one
	printed string           // its output
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	r := &reader{T: t, dir: t.TempDir(), log: filepath.Join(t.TempDir(), "log")}
	bin := t.TempDir()
	r.env = append(os.Environ(), "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "GOWORK=off", "USE_EXISTING_CLUSTER=false")
	// `go run` of a named version asks a proxy each time. With the module cache as the
	// first, only a machine's first run needs the network.
	goEnv, err := exec.Command("go", "env", "GOMODCACHE", "GOPROXY").Output()
	r.must(err)
	modules, proxies, _ := strings.Cut(strings.TrimSpace(string(goEnv)), "\n")
	r.env = append(r.env, "GOPROXY=file://"+modules+"/cache/download,"+proxies)
	// Then no wait below includes the build.
	_, err = controlplane.APIServer.Find(t.Context(), "")
	r.must(err)

	// Only the clone's place and the inspector's port differ from the page.
	page, err := os.ReadFile("../../docs/start/tutorial.md")
	r.must(err)
	clone, err := filepath.Abs("../..")
	r.must(err)
	port, err := controlplane.ReservePort(controlplane.Loopback)
	r.must(err)
	t.Cleanup(func() { t.Log("the inspector's port was", port) }) // which also keeps it reserved
	text := strings.NewReplacer("\r\n", "\n", "../vane", "'"+clone+"'", "localhost:8082", net.JoinHostPort("localhost", port.String())).Replace(string(page))

	for _, found := range block.FindAllStringSubmatch(text, -1) {
		switch file, language, body := found[1], found[2], found[3]; {
		case file != "":
			path := filepath.Join(r.dir, file)
			r.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(body), 0o600)))
		case language == "sh":
			for line := range strings.Lines(body) {
				r.enter(strings.TrimSpace(line))
			}
		default:
			r.expect(body)
			r.interrupt()
		}
	}
	if r.command != "go test" || !strings.Contains(r.printed, "PASS\nok") || strings.Contains(r.printed, "no tests to run") {
		t.Errorf("the tutorial should end with a test that passes, but ends with %q, which printed:\n%s", r.command, r.printed)
	}
	if r.enter("gofmt -l ."); r.printed != "" {
		t.Errorf("these files are not formatted:\n%s", r.printed)
	}
}

func (r *reader) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *reader) enter(line string) {
	if dir, ok := strings.CutPrefix(line, "cd "); ok {
		r.dir = filepath.Join(r.dir, dir)
		return
	}
	cmd := exec.Command("sh", "-c", "exec env "+line)
	cmd.Dir, cmd.Env = r.dir, r.env
	if strings.Contains(line, "vane dev ") {
		r.serve(cmd)
		return
	}
	printed, err := cmd.CombinedOutput()
	// A question to the operator may come too early, and expect asks again.
	if r.command, r.printed = line, string(printed); err != nil && r.server == nil {
		r.Fatalf("%s: %v\n%s", line, err, printed)
	}
}

// serve returns when the operator works, and leaves it running.
func (r *reader) serve(cmd *exec.Cmd) {
	log, err := os.Create(r.log)
	r.must(err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	r.server, err = process.Start(cmd)
	r.must(err)
	r.Cleanup(r.server.Kill)
	// It compiles first, so only the test's own deadline limits this.
	for !strings.Contains(r.logged(), "Starting workers") {
		select {
		case <-r.server.Done():
			r.Fatalf("%s: %v\n%s", cmd, r.server.Wait(), r.logged())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (r *reader) logged() string {
	text, err := os.ReadFile(r.log)
	r.must(err)
	return string(text)
}

// expect repeats the last command until it prints each line of want, with any times.
func (r *reader) expect(want string) {
	lines := func(text string) []string { return strings.Split(times.ReplaceAllString(text, "0"), "\n") }
	defer func() {
		if r.Failed() {
			r.Logf("%s printed:\n%s", r.command, r.printed)
		}
	}()
	testenv.Eventually(r, "the output:\n"+want, func() bool {
		r.enter(r.command)
		return !slices.ContainsFunc(lines(want), func(line string) bool { return !slices.Contains(lines(r.printed), line) })
	})
}

// interrupt presses Ctrl-C in the first terminal.
func (r *reader) interrupt() {
	r.server.Signal(os.Interrupt)
	<-r.server.Done()
	r.server = nil
}
