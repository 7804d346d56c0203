package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// runGo runs the go command in dir, outside any workspace, and returns what it
// printed, also on failure.
func runGo(ctx context.Context, dir string, args ...string) ([]byte, error) {
	return runGoWith(ctx, dir, []string{"GOWORK=off"}, args...)
}

func runGoWith(ctx context.Context, dir string, env []string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		return out, nil
	}
	if ctx.Err() != nil {
		return out, context.Cause(ctx)
	}
	var message strings.Builder
	for line := range strings.Lines(stderr.String()) {
		if !strings.HasPrefix(line, "go: downloading ") {
			message.WriteString(line)
		}
	}
	if message.Len() == 0 {
		return out, err
	}
	return out, errors.New(strings.TrimSpace(message.String()))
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
