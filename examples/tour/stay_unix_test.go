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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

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

	lines := bufio.NewScanner(output)
	after := func(prefix string) string {
		for lines.Scan() {
			if rest, found := strings.CutPrefix(strings.TrimSpace(lines.Text()), prefix); found {
				return rest
			}
		}
		t.Fatalf("the tour printed no %q, and ended with %v", prefix, cmd.Wait())
		return ""
	}
	url := after("The inspector is at ")
	kubeconfig := strings.Trim(after("export KUBECONFIG="), "'")
	namespace, _, _ := strings.Cut(after("kubectl -n "), " ")
	obstacle := after("kubectl -n " + namespace + " delete service ")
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

	config, err := loadKubeconfig(kubeconfig)
	must(t, err)
	services := kubernetes.NewForConfigOrDie(config).CoreV1().Services(namespace)
	must(t, services.Delete(t.Context(), obstacle, metav1.DeleteOptions{}))
	testenv.Eventually(t, "the printed command to mend the site", func() bool {
		service, err := services.Get(t.Context(), failingSite, metav1.GetOptions{})
		return err == nil && len(service.OwnerReferences) == 1
	})

	must(t, cmd.Process.Signal(os.Interrupt))
	_, err = io.Copy(io.Discard, output)
	must(t, errors.Join(err, cmd.Wait()))
	if _, err := os.Stat(kubeconfig); err == nil {
		t.Error("the kubeconfig is left")
	}
}
