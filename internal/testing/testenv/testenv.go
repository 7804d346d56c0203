// Package testenv gives the tests of a package a real API server, on first use. The package
// has it to itself, and finds it as good as new, though an earlier package of the same go test
// may have used it. It runs no controllers, so nothing is garbage collected.
//
// Under -short, a test that asks for the server is skipped.
package testenv

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/pkg/envtest"
)

// patience is generous because tests share the machine with compilers.
const patience = 2 * time.Minute

// Main is the body of TestMain. It runs the tests, fails if a goroutine is left that
// none of ignored covers, and exits.
func Main(m interface{ Run() int }, ignored ...goleak.Option) {
	if flag.Parse(); testing.Short() {
		forbidServers()
	}
	code := m.Run()
	for _, s := range []*server{ownServer, shardingServer} {
		if s != nil {
			s.stop()
		}
	}
	if code == 0 {
		if err := findLeaks(ignored); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	_ = lock.Close() // only now has the package left its server alone
	os.Exit(code)
}

// SideBySide lets n parallel tests run at once, unless -parallel is given. The default is the
// number of cores, which is too few for tests that mostly wait. Call it before Main.
func SideBySide(n int) { utilruntime.Must(flag.Set("test.parallel", strconv.Itoa(n))) }

// forbidServers fails any test that would start a server or build one. It skips the
// examples, which can't skip themselves.
func forbidServers() {
	const remedy = "a test that starts a server must call testenv.SkipIfShort"
	skip := flag.Lookup("test.skip").Value
	if err := errors.Join(
		os.Setenv("TEST_ASSET_KUBE_APISERVER", remedy), os.Setenv("TEST_ASSET_ETCD", remedy), os.Setenv("VANE_CACHE_DIR", os.DevNull),
		skip.Set(strings.TrimSuffix("^Example|"+skip.String(), "|")),
	); err != nil {
		panic(err)
	}
}

// SkipIfShort is for a test that starts a server of its own, or a program that does.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short starts no server")
	}
}

// findLeaks allows more time than goleak's half second for goroutines to end.
func findLeaks(ignored []goleak.Option) error {
	ignored = append(ignored,
		// The fuzzer leaves the runtime's signal goroutine, and a context of its own.
		goleak.IgnoreTopFunction("os/signal.NotifyContext.func1"),
		// client-go keeps idle connections to a server that still runs. An open request has a goroutine of its own.
		goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
	)
	for deadline := time.Now().Add(10 * time.Second); ; {
		err := goleak.Find(ignored...)
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

var (
	lock      *os.File // on the server that was borrowed from the pool
	ownServer *server  // if there is no pool

	borrowed = sync.OnceValues(func() (*server, error) {
		from, err := findPrograms()
		if err != nil {
			return nil, err
		}
		pool, found := poolOfThisRun()
		if !found {
			ownServer, err = startServer(from)
			return ownServer, err
		}
		var s *server
		s, lock, err = pool.borrow(from)
		return s, err
	})
)

func serverFor(t testing.TB) *server {
	t.Helper()
	SkipIfShort(t)
	s, err := borrowed()
	Must(t, err)
	return s
}

// Config returns an administrator's configuration, which the caller may change.
func Config(t testing.TB) *rest.Config {
	t.Helper()
	config, err := serverFor(t).config()
	Must(t, err)
	return config
}

// KubeConfig returns the same as the content of a kubeconfig file.
func KubeConfig(t testing.TB) []byte {
	t.Helper()
	return slices.Clone(serverFor(t).KubeConfig)
}

// User returns the configuration of an account with no permissions.
func User(t testing.TB, name string) *rest.Config {
	t.Helper()
	config, err := serverFor(t).userConfig(name)
	Must(t, err)
	return config
}

// EmptyCluster is Config for an example, which runs alone and after all tests. It removes
// whatever those and earlier examples have left on the server, and panics on an error.
func EmptyCluster() *rest.Config {
	s, err := borrowed()
	utilruntime.Must(err)
	utilruntime.Must(s.reset())
	config, err := s.config()
	utilruntime.Must(err)
	return config
}

// SecondServer starts a new server, which lasts as long as the test, and returns its Config.
func SecondServer(t testing.TB) *rest.Config {
	t.Helper()
	SkipIfShort(t)
	from, err := findPrograms()
	Must(t, err)
	s, err := startServer(from)
	Must(t, err)
	t.Cleanup(s.stop)
	config, err := s.config()
	Must(t, err)
	return config
}

var (
	shardingServer *server // if a test has asked for it

	startedSharding = sync.OnceValues(func() (*server, error) {
		from, err := findPrograms()
		if err == nil {
			shardingServer, err = startServer(from, "ShardedListAndWatch=true")
		}
		return shardingServer, err
	})
)

// ShardingServer is Config for a server that follows a ShardSelector, which the usual one ignores.
// It starts on first use, and the package's tests share it. [Namespace] and [InstallCRD] don't reach it.
func ShardingServer(t testing.TB) *rest.Config {
	t.Helper()
	SkipIfShort(t)
	s, err := startedSharding()
	Must(t, err)
	config, err := s.config()
	Must(t, err)
	return config
}

// ports keeps what FreePort has reserved from the garbage collector, which would free it.
var ports sync.Map

// FreePort returns a port on loopback that no other test, in any process, is given.
func FreePort() int {
	port, err := controlplane.ReservePort(controlplane.Loopback)
	utilruntime.Must(err)
	ports.Store(port, nil)
	return port.Number
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a namespace named after the test.
func Namespace(t testing.TB) string {
	t.Helper()
	client, err := corev1client.NewForConfig(Config(t))
	Must(t, err)
	prefix := fmt.Sprintf("%.40s-", notInName.ReplaceAllString(strings.ToLower(t.Name()), "-"))
	namespace, err := client.Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}}, metav1.CreateOptions{})
	Must(t, err)
	return namespace.Name
}

// InstallCRD creates or replaces crd as it is, and waits until it is served.
func InstallCRD(t testing.TB, crd *apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	options := envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: patience}
	_, err := envtest.InstallCRDs(Config(t), options)
	Must(t, err)
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until cond holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	Must(t, retry("wait for "+what, func() error {
		if !cond() {
			return errors.New("timed out")
		}
		return nil
	}))
}
