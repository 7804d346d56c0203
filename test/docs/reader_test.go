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
	"unicode"

	// Only the tutorial's module runs this, but a change to it must void a cached result.
	_ "github.com/vane/vane"
	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/testing/testenv"
)

var (
	// A block is a file, or an edit of one, if a line with its name comes first. Otherwise it is
	// commands if its language is sh, and else what they print.
	block = regexp.MustCompile("(?ms)^(?:`([^`\n]+)`:\n\n)?```(\\w*)\n(.*?)^```$")
	times = regexp.MustCompile(`\d[\d:.]*(?:[nµm]?s\b)?`)
)

// reader does what a page says, in a folder outside the checkout.
type reader struct {
	*testing.T
	dir       string
	env       []string
	inspector string           // its address
	server    *process.Process // what runs in the first terminal
	log       string           // the file with its output
	seen      int              // how much of that has been looked at
	command   string           // the last one in the second terminal
	printed   string           // its output
}

func newReader(t *testing.T) *reader {
	r := &reader{T: t, dir: t.TempDir(), log: filepath.Join(t.TempDir(), "log")}
	port, err := controlplane.ReservePort(controlplane.Loopback)
	r.must(err)
	t.Cleanup(func() { t.Log("the inspector's port was", port) }) // which also keeps it reserved
	r.inspector = net.JoinHostPort(controlplane.Loopback, port.String())

	bin := t.TempDir()
	r.env = append(os.Environ(), "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "GOWORK=off", "USE_EXISTING_CLUSTER=false", "VANE_INSPECT="+r.inspector)
	// `go run` of a named version asks a proxy each time. With the module cache as the
	// first, only a machine's first run needs the network.
	goEnv, err := exec.Command("go", "env", "GOMODCACHE", "GOPROXY").Output()
	r.must(err)
	modules, proxies, _ := strings.Cut(strings.TrimSpace(string(goEnv)), "\n")
	r.env = append(r.env, "GOPROXY=file://"+modules+"/cache/download,"+proxies)
	// Then no wait includes the build.
	_, err = controlplane.APIServer.Find(t.Context(), "")
	r.must(err)
	return r
}

// steps returns a page's numbered sections. Only the clone's place differs from the page.
func (r *reader) steps(page string) []string {
	text, err := os.ReadFile(page)
	r.must(err)
	clone, err := filepath.Abs("../..")
	r.must(err)
	sections := strings.Split(strings.NewReplacer("\r\n", "\n", "../vane", "'"+clone+"'").Replace(string(text)), "\n## ")
	return slices.DeleteFunc(sections, func(section string) bool { return !unicode.IsDigit(rune(section[0])) })
}

func (r *reader) follow(step string) {
	for _, found := range block.FindAllStringSubmatch(step, -1) {
		switch file, language, body := found[1], found[2], found[3]; {
		case language == "diff":
			r.edit(file, body)
		case file != "":
			r.write(file, body)
		case language == "sh":
			for line := range strings.Lines(body) {
				r.enter(strings.TrimSpace(line))
			}
		case strings.HasPrefix(r.command, "vane why"):
			r.expect(body)
		default:
			r.await(strings.TrimSpace(body))
		}
	}
	if strings.Contains(step, "Ctrl-C") {
		r.interrupt()
	}
}

func (r *reader) write(file, text string) {
	path := filepath.Join(r.dir, file)
	r.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

// edit applies a diff that has no line numbers.
func (r *reader) edit(file, diff string) {
	content, err := os.ReadFile(filepath.Join(r.dir, file))
	r.must(err)
	text := string(content)
	for hunk := range strings.SplitSeq(diff, "@@\n") {
		var before, after string
		for line := range strings.Lines(hunk) {
			if line[0] != '+' {
				before += line[1:]
			}
			if line[0] != '-' {
				after += line[1:]
			}
		}
		if n := strings.Count(text, before); n != 1 {
			r.Fatalf("%s has these lines %d times:\n%s", file, n, before)
		}
		text = strings.Replace(text, before, after, 1)
	}
	r.write(file, text)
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
	if r.command, r.printed = line, string(printed); err != nil && !strings.HasPrefix(line, "vane why") {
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
	r.command, r.seen = "", 0
	r.await("Starting workers")
}

// await returns once the first terminal has printed text again.
func (r *reader) await(text string) {
	r.Helper()
	// That may come after a build, so the limit is generous.
	limit := time.After(10 * time.Minute)
	for {
		if at := strings.Index(r.logged()[r.seen:], text); at >= 0 {
			r.seen += at + len(text)
			return
		}
		select {
		case <-r.server.Done():
			r.Fatalf("vane dev has ended (%v) before it printed %q:\n%s", r.server.Wait(), text, r.logged())
		case <-limit:
			r.Fatalf("vane dev has not printed %q:\n%s", text, r.logged()[r.seen:])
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
	if err := r.server.Wait(); err != nil {
		r.Errorf("after Ctrl-C: %v\n%s", err, r.logged()[r.seen:])
	}
	r.server = nil
}
