// Package contender builds one operator source against each library, and runs it.
package contender

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	vanePath = "github.com/vane/vane"
	peerPath = "sigs.k8s.io/controller-runtime"

	// These files of a program are left out for all but one contender.
	bridgeFile   = "bridge.go"
	vaneFile     = "vane.go"
	childrenFile = "withchildren.go"
)

// Contender is one way to build and configure an operator.
type Contender struct {
	// Name selects it on the command line, and Title heads its column.
	Name, Title string
	// Lossy marks the contender that drops managedFields.
	Lossy bool

	library           string
	bridged, children bool
	uncached, applies bool
}

// The contenders. Peer is the one that ratios refer to.
var (
	Vane     = Contender{Name: "vane", Title: "Vane", library: vanePath}
	Peer     = Contender{Name: "controller-runtime", Title: "controller-runtime", library: peerPath}
	Children = Contender{Name: "children", Title: "Vane with children", library: vanePath, children: true}
	Stripped = Contender{Name: "stripped", Title: "… without managedFields", library: peerPath, Lossy: true}
	Bridge   = Contender{Name: "bridge", Title: "… with the bridge", library: peerPath, bridged: true}
	Uncached = Contender{Name: "uncached", Title: "… with uncached Secrets", library: peerPath, uncached: true}
	Applier  = Contender{Name: "apply", Title: "… with server-side apply", library: peerPath, applies: true}

	// Caches are those that differ in how they keep objects.
	Caches = []Contender{Vane, Peer, Stripped, Bridge}
	All    = []Contender{Vane, Peer, Children, Stripped, Bridge, Uncached, Applier}
)

// Build compiles a program of this module for c, and returns the binary's path.
// The source tree stays as it is: the compiler gets rewritten files in an overlay.
func (c Contender) Build(ctx context.Context, program string) (string, error) {
	root, err := goCommand(ctx, "", "list", "-m", "-f", "{{.Dir}}", vanePath+"/bench")
	if err != nil {
		return "", fmt.Errorf("run the benchmark in its own directory: %w", err)
	}
	scratch, err := os.MkdirTemp("", "vane-bench-overlay-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	overlay, err := c.writeOverlay(filepath.Join(root, program), scratch)
	if err != nil {
		return "", err
	}

	// A lasting path spares the next run the link.
	binary := filepath.Join(root, ".build", program+"-"+filepath.Base(c.library))
	if c.bridged || c.children {
		binary += "-" + c.Name
	}
	if _, err := goCommand(ctx, root, "build", "-overlay", overlay, "-o", binary, "./"+program); err != nil {
		return "", fmt.Errorf("building %s for %s: %w", program, c.Name, err)
	}
	return binary, nil
}

func (c Contender) writeOverlay(source, scratch string) (string, error) {
	entries, err := os.ReadDir(source)
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for _, entry := range entries {
		name := entry.Name()
		from, to := filepath.Join(source, name), filepath.Join(scratch, name)
		if name == bridgeFile && !c.bridged || name == vaneFile && c != Vane || name == childrenFile && !c.children {
			replace[from] = ""
			continue
		}
		text, err := os.ReadFile(from)
		if err != nil {
			return "", err
		}
		if err := os.WriteFile(to, retarget(text, c.library), 0o600); err != nil {
			return "", err
		}
		replace[from] = to
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(scratch, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}

var libraryImport = regexp.MustCompile(`"(?:` + regexp.QuoteMeta(vanePath) + `|` + regexp.QuoteMeta(peerPath) + `)("|/pkg/)`)

// retarget points a file's imports of either library at the given one.
func retarget(source []byte, library string) []byte {
	return libraryImport.ReplaceAll(source, []byte(`"`+library+`${1}`))
}

// PeerVersion returns the version of controller-runtime that Build uses.
func PeerVersion(ctx context.Context) (string, error) {
	return goCommand(ctx, "", "list", "-m", "-f", "{{.Version}}", peerPath)
}

func goCommand(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
