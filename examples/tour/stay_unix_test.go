//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/children"
)

func TestStayLeavesAHotLoopAndAFailureInTheInspector(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "--stay")
	cmd.Env, cmd.Stderr = append(os.Environ(), "BE_THE_TOUR=1", "VANE_INSPECT=:0", "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=4m"), os.Stderr
	output, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))

	url, found := "", false
	for lines := bufio.NewScanner(output); !found && lines.Scan(); {
		url, found = strings.CutPrefix(lines.Text(), "The inspector is at ")
	}
	if !found {
		t.Fatalf("the tour printed no address, and ended with %v", cmd.Wait())
	}
	testenv.Eventually(t, "both faults need attention", func() bool {
		resp, err := http.Get(url + api.Root + "overview")
		must(t, err)
		defer resp.Body.Close()
		var overview api.Overview
		must(t, json.NewDecoder(resp.Body).Decode(&overview))
		keys := overview.Attention
		return len(keys) == 2 && keys[0].Name == stampedName && keys[0].Loop != nil &&
			keys[1].Name == failingSite && strings.Contains(keys[1].Error, children.ErrNotOwned.Error())
	})

	must(t, cmd.Process.Signal(os.Interrupt))
	_, err = io.Copy(io.Discard, output)
	must(t, errors.Join(err, cmd.Wait()))
}
