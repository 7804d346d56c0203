// Package controlplane builds, downloads, finds and starts the programs of a
// local Kubernetes cluster, and reserves their ports.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/vane/vane/internal/localcluster/process"
)

// KubernetesVersion is the version that Build builds.
const KubernetesVersion = "v1.37.2"

const (
	cacheVariable = "VANE_CACHE_DIR"
	unusedLimit   = 30 * 24 * time.Hour
)

// Build returns a directory that holds every Program, and builds it unless it
// is cached. Concurrent callers, in any process, share one build. Progress is
// written only while there is something to wait for.
func Build(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := buildDir()
	if err != nil {
		return "", err
	}
	if err := buildOnce(ctx, dir, progress, compile); err != nil {
		return "", fmt.Errorf("build Kubernetes %s (to use existing programs instead, set KUBEBUILDER_ASSETS): %w", KubernetesVersion, err)
	}
	return dir, nil
}

func buildDir() (string, error) {
	dir := os.Getenv(cacheVariable)
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no place to keep the local control plane; set %s: %w", cacheVariable, err)
		}
		dir = filepath.Join(user, "vane")
	}
	name := fmt.Sprintf("%s-%s-%s-%s", KubernetesVersion, runtime.GOOS, runtime.GOARCH, recipeDigest())
	return filepath.Abs(filepath.Join(dir, "controlplane", name))
}

// A compiler writes the executable to output. It may fill the directory work.
type compiler func(ctx context.Context, work, output string, progress io.Writer) error

// buildOnce makes dir appear whole or not at all: it is put together aside,
// under a lock that the system releases if we die, and then renamed.
func buildOnce(ctx context.Context, dir string, progress io.Writer, compile compiler) error {
	if complete(dir, programs) {
		now := time.Now()
		_ = os.Chtimes(dir, now, now) // for prune; a read-only cache is fine
		return nil
	}
	root := filepath.Dir(dir)
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	unlock, err := lock(ctx, filepath.Join(root, "lock"), func() {
		fmt.Fprintf(progress, "vane: waiting for another process that is building Kubernetes %s\n", KubernetesVersion)
	})
	if err != nil {
		return err
	}
	defer unlock()
	if complete(dir, programs) {
		return nil
	}

	work := filepath.Join(root, "work")
	staged := filepath.Join(work, "bin")
	if err := errors.Join(os.RemoveAll(work), os.RemoveAll(dir), os.MkdirAll(staged, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := compile(ctx, work, programs[0].In(staged), progress); err != nil {
		return err
	}
	for _, p := range programs[1:] {
		if err := linkOrCopy(programs[0].In(staged), p.In(staged)); err != nil {
			return err
		}
	}
	if err := os.Rename(staged, dir); err != nil {
		return err
	}
	prune(root)
	return nil
}

func complete(dir string, programs []Program) bool {
	for _, p := range programs {
		if !p.existsIn(dir) {
			return false
		}
	}
	return true
}

func linkOrCopy(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o755)
}

// prune removes builds that have long been unused. A failure only costs space.
func prune(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unusedLimit && complete(dir, programs) {
			_ = os.RemoveAll(dir)
		}
	}
}

func compile(ctx context.Context, work, output string, progress io.Writer) error {
	src, tmp := filepath.Join(work, "src"), filepath.Join(work, "tmp")
	if err := errors.Join(WriteSource(src), os.Mkdir(tmp, 0o755)); err != nil {
		return err
	}
	// The go command fetches GOMAXPROCS modules at a time, too few on a small machine.
	download := exec.Command("go", "list", "-deps", ".")
	download.Env = append(GoEnv(), "GOMAXPROCS=16")
	build := exec.Command("go", "build", "-v", "-o", output, "-ldflags="+linkerFlags(), ".")
	build.Env = append(GoEnv(), "GOTMPDIR="+tmp)
	if download.Err != nil {
		return download.Err
	}

	report := startReport(progress)
	defer report.stop()
	for _, cmd := range []*exec.Cmd{download, build} {
		cmd.Dir = src
		if err := runGo(ctx, cmd, report); err != nil {
			return err
		}
	}
	report.succeeded = true
	return nil
}

func runGo(ctx context.Context, cmd *exec.Cmd, log io.Writer) error {
	var tail process.Tail
	cmd.Stderr = tail.Tee(log)
	p, err := process.Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		p.Kill()
		return context.Cause(ctx)
	case <-p.Done():
	}
	if err := p.Wait(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", cmd.Args[1], err, &tail)
	}
	return nil
}
