package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var downloading = regexp.MustCompile(`(?m)^go: downloading .*\n`)

// runGo runs the go command in dir, outside any workspace, and returns its output.
func runGo(ctx context.Context, dir string, args ...string) ([]byte, error) {
	out, _, err := runGoWith(ctx, dir, []string{"GOWORK=off"}, args...)
	return out, err
}

// runGoWith adds env to the environment, and also returns the standard error.
func runGoWith(ctx context.Context, dir string, env []string, args ...string) (out []byte, log string, err error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err = cmd.Output()
	log = strings.TrimSpace(downloading.ReplaceAllString(stderr.String(), ""))
	switch {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil && log != "":
		err = errors.New(log)
	}
	return out, log, err
}

// writeOverlay stores files in dir, and returns the flag that makes the go
// command read them in place of the files at their paths.
func writeOverlay(dir string, files map[string][]byte) (string, error) {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, data := range files {
		stored := filepath.Join(dir, "overlay-"+strconv.Itoa(len(overlay.Replace)))
		if err := os.WriteFile(stored, data, 0o600); err != nil {
			return "", err
		}
		overlay.Replace[path] = stored
	}
	data, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	index := filepath.Join(dir, "overlay.json")
	return "-overlay=" + index, os.WriteFile(index, data, 0o600)
}
