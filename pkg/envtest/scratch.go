package envtest

import "os"

// A scratchDir is the temporary directory, if any, that stands in for one the
// user did not name. Only such a directory is ever removed.
type scratchDir struct{ path string }

// ensure makes *dir an existing directory: a temporary one, if it is empty or
// still names the last temporary one.
func (s *scratchDir) ensure(dir *string, prefix string) (err error) {
	if *dir != "" && *dir != s.path {
		s.path = ""
		return os.MkdirAll(*dir, 0o700)
	}
	s.path, err = os.MkdirTemp("", prefix)
	*dir = s.path
	return err
}

func (s *scratchDir) paths() []string {
	if s.path == "" {
		return nil
	}
	return []string{s.path}
}

func (s *scratchDir) remove() error { return os.RemoveAll(s.path) }
