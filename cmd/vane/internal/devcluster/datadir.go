package devcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/pki"
)

const (
	// format is the version of a Dir's layout, and of all the files in it.
	format = 1

	lockFile  = "vane-dev.lock" // also marks the directory as ours
	stateFile = "vane-dev.json"
)

// state is what makes a later run the same cluster to its clients.
type state struct {
	Format      int    `json:"format"`
	APIPort     int    `json:"apiPort"`
	WebhookPort int    `json:"webhookPort"`
	CACert      []byte `json:"caCert"`
	CAKey       []byte `json:"caKey"`
}

// A Dir holds a cluster's objects and credentials, and serves one process at a time.
type Dir struct {
	// Path is absolute.
	Path string

	lock      *os.File
	state     state
	authority *pki.CA
}

// OpenDir opens the directory of an earlier run, or sets up a new or empty one.
func OpenDir(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if strings.ContainsRune(path, filepath.ListSeparator) {
		return nil, fmt.Errorf("KUBECONFIG cannot name a file in %s, because of the %q", path, filepath.ListSeparator)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == lockFile }) {
		return nil, fmt.Errorf("%s holds other files, such as %s; name a new or empty directory", path, entries[0].Name())
	}
	d := &Dir{Path: path}
	if d.lock, err = os.OpenFile(d.file(lockFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if err := d.load(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close lets another process open the directory.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) file(name string) string { return filepath.Join(d.Path, name) }

func (d *Dir) load() error {
	locked, err := controlplane.TryLock(d.lock)
	if err != nil {
		return fmt.Errorf("lock %s: %w", d.Path, err)
	}
	if !locked {
		return fmt.Errorf("another vane dev is using %s; stop it, or name another directory", d.Path)
	}
	err = d.Load(stateFile, &d.state)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return d.initialize()
	case d.state.Format > format:
		return fmt.Errorf("%s has format %d, and this version of Vane reads format %d; use the version that wrote it", d.Path, d.state.Format, format)
	case err != nil:
		return err
	}
	if d.authority, err = pki.ParseCA(d.state.CACert, d.state.CAKey); err != nil {
		return d.damaged(stateFile, err)
	}
	return nil
}

func (d *Dir) initialize() (err error) {
	// It is never renewed. What it signs is made anew at each start.
	if d.authority, err = pki.NewCA("vane-dev-ca", pki.ValidFor(100*365*24*time.Hour)); err != nil {
		return err
	}
	d.state = state{Format: format, CACert: d.authority.CertPEM, CAKey: d.authority.KeyPEM}
	return errors.Join(os.Chmod(d.Path, 0o700), d.write(".gitignore", []byte("*\n")), d.Save(stateFile, d.state))
}

// Load reads what Save stored under name. If there is nothing, the error is fs.ErrNotExist.
func (d *Dir) Load(name string, into any) error {
	data, err := os.ReadFile(d.file(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return d.damaged(name, err)
	}
	return nil
}

func (d *Dir) damaged(name string, cause error) error {
	return fmt.Errorf("%s is damaged; remove that file, and the cluster's objects will stay: %w", d.file(name), cause)
}

// Save stores value as JSON, for later runs.
func (d *Dir) Save(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return d.write(name, data)
}

// write replaces a file in one step, so that neither a reader nor a crash finds half of it.
func (d *Dir) write(name string, data []byte) error {
	next := d.file(name + ".next")
	if err := os.WriteFile(next, data, 0o600); err != nil {
		return err
	}
	return os.Rename(next, d.file(name))
}
