package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/localcluster/setup"
)

// dataFormat is the version of what an Etcd.DataDir holds: etcd's own files,
// with Kubernetes' objects under /registry, unencrypted.
const dataFormat = "1"

// Etcd runs an etcd server. It asks for no credentials.
type Etcd struct {
	// URL is where clients reach it. The default is a free port on loopback.
	URL *url.URL
	// Path is the program. By default it is found or built as the package describes.
	Path string
	// Args are more flags. Each is a text/template that is given this struct.
	//
	// Deprecated: use Configure.
	Args []string
	// DataDir keeps the data from one Start to the next. The default is a
	// temporary directory, which Stop removes.
	DataDir string
	// StartTimeout and StopTimeout default to one minute.
	StartTimeout, StopTimeout time.Duration
	// Out and Err receive the program's output, which is otherwise discarded.
	Out, Err io.Writer

	args    Arguments
	port    *controlplane.Port
	scratch scratchDir
	process *process.Process
}

// Configure returns the flags, to be changed before Start.
func (e *Etcd) Configure() *Arguments { return &e.args }

// Start returns when etcd is ready. After Stop, it starts again at the same URL.
func (e *Etcd) Start() error {
	if e.process != nil {
		return errors.New("etcd is already running")
	}
	if err := e.start(); err != nil {
		return errors.Join(err, e.Stop())
	}
	return nil
}

func (e *Etcd) start() (err error) {
	if err := findProgram(&e.Path, controlplane.Etcd, ""); err != nil {
		return err
	}
	if e.URL == nil {
		if e.port, err = controlplane.ReservePort(controlplane.Loopback); err != nil {
			return err
		}
		e.URL = &url.URL{Scheme: "http", Host: net.JoinHostPort(controlplane.Loopback, e.port.String())}
	}
	// Somebody else's etcd on that port would pass for ours.
	if err := controlplane.CheckFree(e.URL.Host); err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	if err := e.scratch.ensure(&e.DataDir, "vane-etcd-"); err != nil {
		return fmt.Errorf("make etcd's data directory: %w", err)
	}
	disposable := e.DataDir == e.scratch.path
	if !disposable {
		if err := checkDataFormat(e.DataDir); err != nil {
			return err
		}
	}
	defaults, ready := setup.Etcd(e.URL, e.DataDir, disposable)
	args := e.args.clone()
	if err := appendTemplates(args, e.Args, e); err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	e.process, err = controlplane.Server{
		Program: controlplane.Etcd, Path: e.Path, Args: args.AsStrings(defaults),
		Out: e.Out, Err: e.Err, Scratch: e.scratch.paths(),
		ReadyURLs: ready, Timeout: cmp.Or(e.StartTimeout, defaultStartTimeout),
	}.Start(context.Background())
	return err
}

// Stop stops etcd, if it runs, and removes its temporary directory.
func (e *Etcd) Stop() error {
	err := e.process.Stop(cmp.Or(e.StopTimeout, defaultStopTimeout))
	e.process = nil
	return errors.Join(err, e.scratch.remove())
}

// checkDataFormat refuses data in a format other than ours. A directory with no
// mark is new, or was made by etcd's own tools, and gets one.
func checkDataFormat(dir string) error {
	file := filepath.Join(dir, "vane-format")
	mark, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return os.WriteFile(file, []byte(dataFormat+"\n"), 0o600)
	}
	if err != nil {
		return err
	}
	if found := strings.TrimSpace(string(mark)); found != dataFormat {
		return fmt.Errorf("the data in %s has format %q and this version of Vane reads format %s; use the version that wrote it, or another DataDir", dir, found, dataFormat)
	}
	return nil
}

// findProgram fills in *path unless the user has.
func findProgram(path *string, program controlplane.Program, assetsDir string) (err error) {
	if *path == "" {
		*path, err = program.Find(context.Background(), assetsDir)
	}
	return err
}
