package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vane/vane/internal/localcluster/process"
)

const reportPeriod = 250 * time.Millisecond

// compilerEnv saves a sixth of the compiler's time, and leaves its output as it
// is. There are packages enough to keep every core busy with a compiler of one
// thread, and nearly all are done before they need to collect garbage.
var compilerEnv = []string{"GOMAXPROCS=1", "GOGC=off", "GOMEMLIMIT=512MiB"}

func compile(ctx context.Context, work, output string, report func(step)) error {
	src := filepath.Join(work, "src")
	if err := WriteSource(src); err != nil {
		return err
	}
	// It is removed a while after this process is killed, so the next build needs another name.
	tmp, err := os.MkdirTemp(work, "tmp")
	if err != nil {
		return err
	}
	return goTool{dir: src, tmp: tmp, report: report}.compile(ctx, output)
}

// A goTool runs the go command in one module.
type goTool struct {
	dir, tmp string
	report   func(step)
}

func (g goTool) compile(ctx context.Context, output string) error {
	if err := g.download(ctx); err != nil {
		return err
	}
	// A package is stale unless the build cache has it.
	stale, err := g.run(ctx, g.command("list", "-deps", "-f", "{{if .Stale}}{{.ImportPath}}{{end}}", "."), isPreparing)
	if err != nil {
		return err
	}

	total := len(strings.Fields(stale))
	build := g.command("build", "-v", "-p", strconv.Itoa(runtime.GOMAXPROCS(0)), "-o", output, "-ldflags="+linkerFlags(), ".")
	build.Env = append(build.Env, compilerEnv...)
	_, err = g.run(ctx, build, func(log *goLog) step {
		if begun := int(log.packages.Load()); begun < total {
			return step{"compiling packages", begun, total}
		}
		return step{Name: "linking"}
	})
	return err
}

var preparing = step{Name: "preparing"}

func isPreparing(*goLog) step { return preparing }

func (g goTool) download(ctx context.Context) error {
	missing, err := g.missingModules(ctx)
	if err != nil {
		return err
	}
	const name = "downloading modules"
	arrived := func() int { return len(missing) - len(absent(missing)) }
	// Listing the packages downloads their modules, GOMAXPROCS at a time, which is too few on a small machine.
	list := g.command("list", "-deps", ".")
	list.Env = append(list.Env, "GOMAXPROCS=16")
	_, err = g.run(ctx, list, func(log *goLog) step {
		if !log.downloading.Load() {
			return preparing
		}
		return step{name, arrived(), len(missing)}
	})
	if all := arrived(); err == nil && all > 0 { // only now is it known which are needed
		g.report(step{name, all, all})
	}
	return err
}

// missingModules returns the directories that required modules will have in the
// module cache, and don't yet. A few are only for other systems, and never come.
func (g goTool) missingModules(ctx context.Context) ([]string, error) {
	cache, err := g.run(ctx, g.command("env", "GOMODCACHE"), isPreparing)
	if err != nil {
		return nil, err
	}
	text, err := g.run(ctx, g.command("mod", "edit", "-json"), isPreparing)
	if err != nil {
		return nil, err
	}
	type module struct{ Path, Version string }
	var file struct {
		Require []module
		Replace []struct{ Old, New module }
	}
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return nil, fmt.Errorf("go mod edit: %w", err)
	}
	replaced := map[string]module{}
	for _, r := range file.Replace {
		replaced[r.Old.Path] = r.New
	}
	var dirs []string
	for _, m := range file.Require {
		m = cmp.Or(replaced[m.Path], m)
		name := strings.ToLower(capital.ReplaceAllString(m.Path+"@"+m.Version, "!$0"))
		dirs = append(dirs, filepath.Join(strings.TrimSpace(cache), name))
	}
	return absent(dirs), nil
}

// The module cache spells A as !a.
var capital = regexp.MustCompile(`[A-Z]`)

func absent(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

func (g goTool) command(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = g.dir, append(GoEnv(), "GOTMPDIR="+g.tmp)
	return cmd
}

// run returns the command's output. Until then it keeps reporting the step that
// status makes of the command's log.
func (g goTool) run(ctx context.Context, cmd *exec.Cmd, status func(*goLog) step) (string, error) {
	var output strings.Builder
	var log goLog
	var tail process.Tail
	cmd.Stdout, cmd.Stderr = &output, tail.Tee(&log)
	g.report(status(&log))
	p, err := process.Start(cmd, g.tmp)
	if err != nil {
		return "", err
	}
	for {
		select {
		case <-ctx.Done():
			p.Kill()
			return "", context.Cause(ctx)
		case <-time.After(reportPeriod):
			g.report(status(&log))
		case <-p.Done():
			if err := p.Wait(); err != nil {
				return "", fmt.Errorf("go %s: %w\n%s", cmd.Args[1], err, &tail)
			}
			g.report(status(&log))
			return output.String(), nil
		}
	}
}

// A goLog follows the go command's standard error.
type goLog struct {
	partial     []byte // the unfinished line
	downloading atomic.Bool
	packages    atomic.Int32 // whose compilation has begun
}

func (l *goLog) Write(p []byte) (int, error) {
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		l.partial = rest
		if bytes.HasPrefix(line, []byte("go: downloading ")) {
			l.downloading.Store(true)
		} else if !bytes.Contains(line, []byte(" ")) { // go build -v prints bare import paths
			l.packages.Add(1)
		}
	}
}
