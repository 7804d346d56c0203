// Package footprint checks that the smallest operator pays only for what it uses.
package footprint

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

const vane = `github\.com/vane/vane`

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = "../..", t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", args[0], err)
	}
	return string(out)
}

func TestTheSmallestOperator(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "minimal.exe")
	goCommand(t, "build", "-o", binary, "bench/minimal/main.go")
	t.Run("links only what it uses", func(t *testing.T) { checkFunctions(t, goCommand(t, "tool", "nm", binary)) })
	t.Run("prepares little before main", func(t *testing.T) { checkInit(t, binary) })
}

func checkFunctions(t *testing.T, symbols string) {
	linked := func(function string) string {
		return regexp.MustCompile(`(?m) [Tt] ` + function + `.*$`).FindString(symbols)
	}
	if linked(vane+`/pkg/controller\.\(\*controller\[`) == "" {
		t.Fatal("go tool nm shows no controller, so its output is not understood")
	}
	for what, function := range map[string]string{
		"every exported method, as after reflect's Method or a template": `k8s\.io/api/core/v1\.(\(\*)?Pod\)?\.SwaggerDoc`,

		"the fleet":                    vane + `/pkg/fleet\.\(\*(Fleet|member)\)`,
		"a controller for a fleet":     `.*controller\.fleetKey`,
		"a feature of another package": vane + `/pkg/(children|envtest|faulttest|client/fake|log/zap)\.`,
		"client-go's clientset":        `k8s\.io/client-go/kubernetes\.\(\*Clientset\)`,
		"client-go's informers":        `k8s\.io/client-go/(informers|listers|tools/cache\.\(\*sharedIndexInformer)`,
		"the types of CRDs":            `k8s\.io/apiextensions-apiserver`,
		"OpenTelemetry's SDK":          `go\.opentelemetry\.io/otel/sdk`,
		"a compressor besides s2":      `github\.com/klauspost/compress/(zstd|huff0)`,
	} {
		if found := linked(function); found != "" {
			t.Errorf("it links %s; go build -ldflags=-dumpdep says why it has%s", what, found)
		}
	}
}

// checkInit runs the operator without a cluster, so that it ends at once.
func checkInit(t *testing.T, binary string) {
	const limit = 64_000 // bytes that one package may allocate
	cmd := exec.Command(binary)
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1", "KUBECONFIG="+filepath.Join(t.TempDir(), "absent"))
	out, err := cmd.CombinedOutput()
	inits := regexp.MustCompile(`init `+vane+`/(\S+) @.* (\d+) bytes`).FindAllStringSubmatch(string(out), -1)
	if len(inits) == 0 {
		t.Fatalf("it has traced no init, and ended with %v:\n%s", err, out)
	}
	needsMore := map[string]int{
		"pkg/metrics/server":           300_000, // the Go runtime's metrics
		"internal/encoding/protokinds": 128_000, // the built-in kinds
	}
	for _, init := range inits {
		if allocated, _ := strconv.Atoi(init[2]); allocated > max(limit, needsMore[init[1]]) {
			t.Errorf("%s allocates %d bytes in every program; make its patterns and tables on first use", init[1], allocated)
		}
	}
}
