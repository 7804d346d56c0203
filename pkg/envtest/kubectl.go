package envtest

import (
	"bytes"
	"io"
	"os/exec"
	"slices"

	"github.com/vane/vane/internal/localcluster/controlplane"
)

// KubeCtl runs kubectl, which must be installed: Vane does not build it.
type KubeCtl struct {
	// Path is the program. By default it comes from TEST_ASSET_KUBECTL,
	// KUBEBUILDER_ASSETS or PATH.
	Path string
	// Opts go before the arguments of every Run.
	Opts []string
}

// Run runs kubectl to its end. The output is returned with an error too.
func (k *KubeCtl) Run(args ...string) (stdout, stderr io.Reader, err error) {
	var out, errOut bytes.Buffer
	path := k.Path
	if err := findProgram(&path, controlplane.Kubectl, ""); err != nil {
		return &out, &errOut, err
	}
	cmd := exec.Command(path, slices.Concat(k.Opts, args)...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	return &out, &errOut, cmd.Run()
}
