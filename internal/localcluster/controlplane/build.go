// Package controlplane builds, downloads, finds and starts the programs of a
// local Kubernetes cluster, and reserves their ports.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// KubernetesVersion is the version that Build builds.
const KubernetesVersion = "v1.37.2"

const (
	cacheVariable = "VANE_CACHE_DIR"
	unusedLimit   = 30 * 24 * time.Hour
)

// Build returns a directory that holds every Program, and builds it unless it
// is cached. Concurrent callers, in any process, share one build. Progress is
// written only while there is something to wait for: to a terminal as one line
// that changes, and to any other writer as a line every half minute.
func Build(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := buildDir()
	if err != nil {
		return "", err
	}
	switch err := buildOnce(ctx, dir, progress, compile); {
	case err == nil:
		return dir, nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("build Kubernetes %s: %w", KubernetesVersion, err)
	default:
		return "", fmt.Errorf("build Kubernetes %s (to use existing programs instead, set KUBEBUILDER_ASSETS): %w", KubernetesVersion, err)
	}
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
type compiler func(ctx context.Context, work, output string, report func(step)) error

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
	work := filepath.Join(root, "work")
	display := newDisplay(progress)
	defer display.erase()
	announce := sync.OnceFunc(func() {
		display.say("waiting for another process that is building Kubernetes " + KubernetesVersion)
	})
	unlock, err := lock(ctx, filepath.Join(root, "lock"), func() {
		announce()
		if s, ok := loadStep(filepath.Join(work, stepFile)); ok {
			display.show(s)
		}
	})
	if err != nil {
		return err
	}
	defer unlock()
	if complete(dir, programs) {
		return nil
	}

	display.say("building Kubernetes " + KubernetesVersion + " and etcd from source; this takes a few minutes, once")
	err = assemble(dir, work, func(output string) error {
		return compile(ctx, work, output, func(s step) {
			s.save(filepath.Join(work, stepFile))
			display.show(s)
		})
	})
	if err != nil {
		if ctx.Err() != nil {
			display.say("stopped the build; the next one goes on from here")
		}
		return err
	}
	display.say(fmt.Sprintf("built Kubernetes %s in %s", KubernetesVersion, display.elapsed()))
	prune(root)
	return nil
}

// assemble has write put the executable in work, and moves it to dir under each of its names.
func assemble(dir, work string, write func(output string) error) error {
	staged := filepath.Join(work, "bin")
	if err := errors.Join(os.RemoveAll(work), os.RemoveAll(dir), os.MkdirAll(staged, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := write(programs[0].In(staged)); err != nil {
		return err
	}
	for _, p := range programs[1:] {
		if err := linkOrCopy(programs[0].In(staged), p.In(staged)); err != nil {
			return err
		}
	}
	return os.Rename(staged, dir)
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
