//go:build unix

package envtest_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

const releaseName = "1.37.0-" + runtime.GOOS + "-" + runtime.GOARCH

// serveRelease returns the URL of an index with one release, whose programs are shell scripts.
func serveRelease(t *testing.T, etcd, apiServer, kubectl string) string {
	files := fstest.MapFS{}
	for name, script := range map[string]string{"etcd": etcd, "kube-apiserver": apiServer, "kubectl": kubectl} {
		files["controller-tools/envtest/"+name] = &fstest.MapFile{Data: []byte("#!/bin/sh\n" + script)}
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressor)
	check(t, errors.Join(entries.AddFS(files), entries.Close(), compressor.Close()))

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/archive" {
			_, _ = w.Write(archive.Bytes())
			return
		}
		fmt.Fprintf(w, "releases: {v1.37.0: {envtest-v%s.tar.gz: {hash: %x, selfLink: 'http://%s/archive'}}}", releaseName, sha512.Sum512(archive.Bytes()), r.Host)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func setDefaultIndex(t *testing.T, url string) {
	before := envtest.DefaultBinaryAssetsIndexURL
	t.Cleanup(func() { envtest.DefaultBinaryAssetsIndexURL = before })
	envtest.DefaultBinaryAssetsIndexURL = url
}

func TestADownloadRunsInPlaceOfAllOtherProgramsAndIsTemporary(t *testing.T) {
	testenv.SkipIfShort(t)
	execOf := func(program controlplane.Program) string {
		path, err := program.Find(t.Context(), "")
		check(t, err)
		return fmt.Sprintf(`exec %q "$@"`, path)
	}
	setDefaultIndex(t, serveRelease(t, execOf(controlplane.Etcd), execOf(controlplane.APIServer), `cat "${1#--kubeconfig=}"`))
	for _, name := range []string{"KUBEBUILDER_ASSETS", "TEST_ASSET_ETCD", "TEST_ASSET_KUBE_APISERVER", "TEST_ASSET_KUBECTL"} {
		t.Setenv(name, t.TempDir())
	}
	env := &envtest.Environment{DownloadBinaryAssets: true}
	env.ControlPlane.GetAPIServer().Path = t.TempDir()
	start(t, env)
	wantUser(t, env.Config, "admin")

	stdout, _, err := env.ControlPlane.KubeCtl().Run()
	check(t, err)
	kubeconfig, err := io.ReadAll(stdout)
	check(t, err)
	wantUser(t, configIn(t, kubeconfig), "default")

	check(t, env.Stop())
	if _, err := os.Stat(filepath.Dir(filepath.Dir(env.ControlPlane.KubectlPath))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the download's directory is left: %v", err)
	}
}

func TestADownloadFollowsItsOptionsAndStaysInBinaryAssetsDirectory(t *testing.T) {
	setDefaultIndex(t, serveRelease(t, "echo from the default index; exit 1", "", ""))
	env := &envtest.Environment{
		UseExistingCluster: new(false), DownloadBinaryAssets: true, DownloadBinaryAssetsVersion: "1.36",
		DownloadBinaryAssetsIndexURL: serveRelease(t, "echo from our index; exit 1", "", ""),
		BinaryAssetsDirectory:        filepath.Join(t.TempDir(), "bin", "k8s"),
	}
	_, err := env.Start()
	wantError(t, err, "no stable version 1.36.x")

	env.DownloadBinaryAssetsVersion = "1.37"
	_, err = env.Start()
	wantError(t, err, "from our index")
	_, err = os.Stat(filepath.Join(env.BinaryAssetsDirectory, releaseName, "etcd"))
	check(t, err)
}
