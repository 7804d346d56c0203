package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/vane/vane/internal/testing/testenv"
)

// TestMain lets the tests run their own binary as the example.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_EXAMPLE") != "" {
		main()
		return
	}
	m.Run()
}

// example returns the command, in an environment that points at a cluster which it must not touch,
// and with a directory for temporary files that it must leave empty.
func example(t *testing.T) *exec.Cmd {
	testenv.SkipIfShort(t)
	trap := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the cluster in $KUBECONFIG has got %s %s", r.Method, r.URL)
	}))
	t.Cleanup(trap.Close)
	kubeconfig, scratch := filepath.Join(t.TempDir(), "kubeconfig"), t.TempDir()
	testenv.Must(t, os.WriteFile(kubeconfig,
		[]byte(`{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "`+trap.URL+`"}}]}`), 0o600))
	t.Cleanup(func() {
		if left, err := filepath.Glob(filepath.Join(scratch, "*")); err != nil || len(left) > 0 {
			t.Errorf("files are left: %q, %v", left, err)
		}
	})
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "BE_THE_EXAMPLE=1", "USE_EXISTING_CLUSTER=true", "KUBECONFIG="+kubeconfig, "TMPDIR="+scratch,
		"KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=4m")
	return cmd
}

func TestTheWholeStoryIsTold(t *testing.T) {
	output, err := example(t).CombinedOutput()
	t.Logf("the example printed:\n%s", output)
	testenv.Must(t, err)
	steps := regexp.MustCompile(`(?s)` + strings.Join([]string{
		`home is at https://127\.0\.0\.1:`, `edge is at https://127\.0\.0\.1:`,
		`"Hello ada, from home"`, `"Hello grace, from default/edge"`,
		`default/edge is failing`, `"Hello edsger, from home"`,
		`default/edge is ready`, `"Hello barbara, from default/edge"`,
		`default/edge is not in the fleet`, `"Hello grace, from default/edge"`, `home is ready`, `That was the fleet`,
	}, `.*`))
	if !steps.Match(output) {
		t.Error("a step is missing, or out of order")
	}
}
