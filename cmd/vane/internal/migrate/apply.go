package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// swap replaces one file or directory by renaming, which can be undone.
type swap struct {
	path string
	// stage is a directory beside path, and so on its file system. It holds
	// "new" before the swap and "old" after it.
	stage string
	// movedOld and movedNew say how far the swap has come.
	movedOld, movedNew bool
}

func (s *swap) oldPath() string { return filepath.Join(s.stage, "old") }
func (s *swap) newPath() string { return filepath.Join(s.stage, "new") }

func (s *swap) do() error {
	err := os.Rename(s.path, s.oldPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.movedOld = err == nil
	err = os.Rename(s.newPath(), s.path)
	s.movedNew = err == nil
	return err
}

func (s *swap) undo() error {
	if s.movedNew {
		if err := os.Rename(s.path, s.newPath()); err != nil {
			return err
		}
	}
	if s.movedOld {
		return os.Rename(s.oldPath(), s.path)
	}
	return nil
}

// transaction is a set of swaps that happen together or not at all.
type transaction struct {
	swaps []*swap
}

// apply writes all the changes or none. Everything that can run out of space
// happens before the first file is replaced.
func (c *changeSet) apply(ctx context.Context) error {
	var tx transaction
	err := c.stage(&tx)
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("nothing was changed: %w", err), tx.discard())
	}
	return tx.commit()
}

func (c *changeSet) stage(tx *transaction) error {
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		if err := tx.stageFile(path, c.files[path]); err != nil {
			return err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.dirs)) {
		s, err := tx.add(path)
		if err != nil {
			return err
		}
		if err := os.CopyFS(s.newPath(), os.DirFS(c.dirs[path])); err != nil {
			return err
		}
	}
	return nil
}

func (tx *transaction) add(path string) (*swap, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	stage, err := os.MkdirTemp(filepath.Dir(path), ".vane-migrate-")
	if err != nil {
		return nil, err
	}
	s := &swap{path: path, stage: stage}
	tx.swaps = append(tx.swaps, s)
	return s, nil
}

func (tx *transaction) stageFile(path string, change fileChange) error {
	current, err := readIfExists(path)
	if err != nil {
		return err
	}
	if !bytes.Equal(current, change.before) {
		return fmt.Errorf("%s was edited during the migration; run it again", path)
	}
	s, err := tx.add(path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.newPath(), change.after, 0o666); err != nil || current == nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chmod(s.newPath(), info.Mode().Perm())
}

func (tx *transaction) commit() error {
	for i, s := range tx.swaps {
		err := s.do()
		if err == nil {
			continue
		}
		var undoErr error
		for _, done := range slices.Backward(tx.swaps[:i+1]) {
			undoErr = errors.Join(undoErr, done.undo())
		}
		if undoErr != nil {
			return fmt.Errorf("%w; undoing failed too, and the originals are in the .vane-migrate-* directories: %w", err, undoErr)
		}
		return errors.Join(fmt.Errorf("nothing was changed: %w", err), tx.discard())
	}
	// The migration stands even if an old file cannot be removed.
	_ = tx.discard()
	return nil
}

func (tx *transaction) discard() error {
	var err error
	for _, s := range tx.swaps {
		err = errors.Join(err, os.RemoveAll(s.stage))
	}
	return err
}
