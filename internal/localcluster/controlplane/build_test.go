package controlplane

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeProgram(_ context.Context, _, output string, _ func(step)) error {
	return os.WriteFile(output, []byte("whole"), 0o700)
}

func wantBuilt(t *testing.T, dir string) {
	t.Helper()
	for _, p := range programs {
		if data, err := os.ReadFile(p.In(dir)); string(data) != "whole" {
			t.Errorf("%s holds %q: %v", p, data, err)
		}
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestConcurrentCallersShareOneBuildAndSeeItsProgress(t *testing.T) {
	const callers = 5
	dir := filepath.Join(t.TempDir(), "build")
	var waiting, done sync.WaitGroup
	var builds atomic.Int32
	waiting.Add(callers)
	for range callers {
		done.Go(func() {
			seen := sync.OnceFunc(waiting.Done)
			progress := writerFunc(func(line []byte) {
				if strings.Contains(string(line), "compiling packages: 3 of 4 (75%)") {
					seen()
				}
			})
			err := buildOnce(t.Context(), dir, progress, func(ctx context.Context, work, output string, report func(step)) error {
				builds.Add(1)
				report(step{"compiling packages", 3, 4})
				waiting.Wait()
				return writeProgram(ctx, work, output, report)
			})
			if err != nil {
				t.Error(err)
			}
			wantBuilt(t, dir)
		})
	}
	done.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestBrokenBuildsAreNeverUsed(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "build")
	err := buildOnce(t.Context(), dir, io.Discard, func(_ context.Context, _, output string, _ func(step)) error {
		return errors.Join(os.WriteFile(output, []byte("half"), 0o700), io.ErrUnexpectedEOF)
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) || complete(dir, programs) {
		t.Fatalf("got %v, and complete is %v", err, complete(dir, programs))
	}

	// What a killed builder leaves.
	staged := filepath.Join(root, "work", "bin")
	check(t, os.MkdirAll(staged, 0o700))
	check(t, os.WriteFile(Etcd.In(staged), []byte("half"), 0o700))
	check(t, buildOnce(t.Context(), dir, io.Discard, writeProgram))
	wantBuilt(t, dir)

	check(t, os.Remove(Etcd.In(dir)))
	check(t, buildOnce(t.Context(), dir, io.Discard, writeProgram))
	wantBuilt(t, dir)
}

func TestCancellingEndsABuildOrTheWaitForOne(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var progress strings.Builder
	_, err := Build(ctx, &progress)
	if !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "KUBEBUILDER_ASSETS") || !strings.Contains(progress.String(), "stopped") {
		t.Errorf("building: got %v after %q", err, &progress)
	}
	dir, err := buildDir()
	check(t, err)
	root := filepath.Dir(dir)
	if left, _ := os.ReadDir(root); len(left) != 1 {
		t.Errorf("the cache holds %v, want only the lock", left)
	}

	unlock, err := lock(t.Context(), filepath.Join(root, "lock"), func() {})
	check(t, err)
	defer unlock()
	if _, err := Build(ctx, &progress); !errors.Is(err, context.Canceled) || !strings.Contains(progress.String(), "waiting") {
		t.Errorf("waiting: got %v after %q", err, &progress)
	}
}

func TestBuildWithoutGoSaysWhatToDo(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	t.Setenv("PATH", t.TempDir())
	if _, err := Build(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), `"go"`) || !strings.Contains(err.Error(), "KUBEBUILDER_ASSETS") {
		t.Errorf("got %v", err)
	}
}

func TestANewBuildRemovesOnlyLongUnusedOnes(t *testing.T) {
	root := t.TempDir()
	unused, used := filepath.Join(root, "unused"), filepath.Join(root, "used")
	check(t, buildOnce(t.Context(), unused, io.Discard, writeProgram))
	check(t, buildOnce(t.Context(), used, io.Discard, writeProgram))
	long := time.Now().Add(-2 * unusedLimit)
	check(t, errors.Join(os.Chtimes(unused, long, long), os.Chtimes(used, long, long)))

	check(t, buildOnce(t.Context(), used, io.Discard, nil))
	check(t, buildOnce(t.Context(), filepath.Join(root, "new"), io.Discard, writeProgram))
	if complete(unused, programs) || !complete(used, programs) {
		t.Errorf("kept the unused build: %v; kept the used one: %v", complete(unused, programs), complete(used, programs))
	}
}
