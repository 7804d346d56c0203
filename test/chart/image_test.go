package chart

import (
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const root = "../.."

// instruction returns the submatches of the Dockerfile's last line that matches pattern.
func instruction(t *testing.T, pattern string) []string {
	t.Helper()
	dockerfile, err := os.ReadFile("../../examples/website/Dockerfile")
	must(t, err)
	found := regexp.MustCompile(`(?m)^`+pattern+`\r?$`).FindAllStringSubmatch(string(dockerfile), -1)
	if found == nil {
		t.Fatalf("the Dockerfile has no line like %s", pattern)
	}
	return found[len(found)-1][1:]
}

// build runs the Dockerfile's build command in its context, and returns what the image would run.
func build(t *testing.T, goos string) string {
	entrypoint := instruction(t, `ENTRYPOINT \["(\S+)"\]`)[0]
	output := instruction(t, `COPY --from=build (\S+) `+regexp.QuoteMeta(entrypoint))[0]
	command := instruction(t, `RUN (.*go build.*) -o `+regexp.QuoteMeta(output)+` (.*)`)

	binary := filepath.Join(t.TempDir(), "website")
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command[0]+` -o "$0" `+command[1], binary)
	cmd.Dir, cmd.Env = buildContext(t), append(os.Environ(), "TARGETOS="+goos, "TARGETARCH="+runtime.GOARCH, "GOWORK=off")
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return binary
}

// buildContext copies the repository without what .dockerignore names.
func buildContext(t *testing.T) string {
	repository, dir := os.DirFS(root), t.TempDir()
	text, err := fs.ReadFile(repository, ".dockerignore")
	must(t, err)
	patterns, err := ignorefile.ReadAll(strings.NewReader(string(text)))
	must(t, err)
	matcher, err := patternmatcher.New(patterns)
	must(t, err)
	must(t, fs.WalkDir(repository, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if ignored, err := matcher.MatchesOrParentMatches(path); err != nil || ignored {
			return err
		}
		data, err := fs.ReadFile(repository, path)
		write(t, filepath.Join(dir, path), string(data))
		return err
	}))
	return dir
}

func TestTheImageRunsAStaticBinaryAndNotAsRoot(t *testing.T) {
	binary, err := elf.Open(build(t, "linux"))
	must(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is linked dynamically")
	}
	if user := instruction(t, `USER ([^:\s]+)\S*`)[0]; !regexp.MustCompile(`^[1-9]\d*$`).MatchString(user) {
		t.Errorf("the user is %s, but runAsNonRoot needs a number other than 0", user)
	}
}
