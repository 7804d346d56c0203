package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/vane/vane/internal/localcluster/controlplane"
)

// A pool holds the servers of one go test command. A package borrows a server, and has it
// to itself until its process ends. So there are only as many servers as packages that
// run at once.
//
// Each server has a file in Dir, which describes it. Whoever holds the lock on that file
// has borrowed it. It is run by a keeper: a second process of the test binary that first
// needed it, which lasts as long as Owner.
type pool struct {
	Dir   string
	Owner int // the ID of the go command's process
}

var (
	goWorkDir = regexp.MustCompile(`^go-build\d+$`)
	// Once the go command has been killed, our parent is a process such as init, which never ends.
	firstParent = os.Getppid()
)

// poolOfThisRun finds the pool in the directory where go test links its binaries. The go
// command makes a new, private one for each run, so no other run can find these servers.
//
// A binary that was started by hand has no pool. Neither has one on Windows, where the
// go command could not remove the keeper's executable.
func poolOfThisRun() (_ pool, found bool) {
	binary, err := os.Executable() // as in /tmp/go-build123/b001/cache.test
	work := filepath.Dir(filepath.Dir(binary))
	if err != nil || !goWorkDir.MatchString(filepath.Base(work)) || runtime.GOOS == "windows" {
		return pool{}, false
	}
	return pool{Dir: filepath.Join(work, "servers-"+strconv.Itoa(firstParent)), Owner: firstParent}, true
}

// borrow returns a server that is as good as new. It is given back when lock is closed,
// which the system does for a process that dies.
func (p pool) borrow(from programs) (_ *server, lock *os.File, err error) {
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return nil, nil, err
	}
	for n := 0; ; n++ {
		lock, err := os.OpenFile(filepath.Join(p.Dir, strconv.Itoa(n)+".json"), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, nil, err
		}
		locked, err := controlplane.TryLock(lock)
		if locked {
			var s *server
			if s, err = p.prepare(lock, from); err == nil {
				return s, lock, nil
			}
		}
		_ = lock.Close()
		if err != nil {
			return nil, nil, err
		}
	}
}

// prepare resets the server that file describes. If there is none, or it has died, it starts one.
func (p pool) prepare(file *os.File, from programs) (*server, error) {
	if s := new(server); json.NewDecoder(file).Decode(s) == nil {
		err := s.reset()
		if err == nil {
			return s, nil
		}
		fmt.Fprintln(os.Stderr, "testenv: starting a new server, after this error:", err)
	}
	s, err := p.startKeeper(from)
	if err != nil {
		return nil, err
	}
	_, err = file.Seek(0, io.SeekStart)
	return s, errors.Join(err, file.Truncate(0), json.NewEncoder(file).Encode(s))
}

// keeperVariable holds a keeperOrder, and makes a test binary a keeper.
const keeperVariable = "VANE_TEST_KEEPER"

type keeperOrder struct {
	Pool     pool
	Programs programs
}

// keeperReply is all that a keeper prints.
type keeperReply struct {
	Server *server
	Error  string
}

// initialEnviron is free of what a test sets for itself, such as a TMPDIR that ends with it.
var initialEnviron = os.Environ()

func (p pool) startKeeper(from programs) (*server, error) {
	binary, binaryErr := os.Executable()
	order, orderErr := json.Marshal(keeperOrder{p, from})
	if err := errors.Join(binaryErr, orderErr); err != nil {
		return nil, err
	}
	// It must not inherit our output, whose end go test waits for.
	keeper := exec.Command(binary)
	keeper.Env = append([]string{keeperVariable + "=" + string(order)}, initialEnviron...)
	output, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	var reply keeperReply
	if err := json.NewDecoder(output).Decode(&reply); err != nil {
		return nil, fmt.Errorf("the test server's keeper ended without a reply: %w", err)
	}
	if reply.Server == nil {
		return nil, errors.New(reply.Error)
	}
	return reply.Server, nil
}

// This comes before any TestMain, so a keeper runs none of its package's code.
func init() {
	if text := os.Getenv(keeperVariable); text != "" {
		var order keeperOrder
		err := json.Unmarshal([]byte(text), &order)
		if err == nil {
			err = keep(order)
		}
		if err != nil {
			_ = json.NewEncoder(os.Stdout).Encode(keeperReply{Error: err.Error()})
		}
		syscall.Exit(0) // os.Exit would write coverage data, and wait a second for the race detector
	}
}

// keep runs a server until the pool's owner ends or removes the pool. A Ctrl-C or a kill ends the
// keeper at once: its programs then die with it, and their files are removed.
func keep(order keeperOrder) error {
	owner, err := os.FindProcess(order.Pool.Owner)
	if err != nil {
		return err
	}
	s, err := startServer(order.Programs)
	if err != nil {
		return err
	}
	defer s.stop()
	// If the test has died meanwhile, this raises SIGPIPE, and nobody learns of the server.
	if err := json.NewEncoder(os.Stdout).Encode(keeperReply{Server: s}); err != nil {
		return err
	}
	for owner.Signal(syscall.Signal(0)) == nil {
		if _, err := os.Stat(order.Pool.Dir); errors.Is(err, fs.ErrNotExist) {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return os.RemoveAll(order.Pool.Dir) // a go command that was killed leaves its directory
}
