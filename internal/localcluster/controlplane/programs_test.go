package controlplane

import (
	"io"
	"os"
	"strings"
	"testing"
)

func dirWith(t *testing.T, present ...Program) string {
	t.Helper()
	dir := t.TempDir()
	for _, p := range present {
		check(t, os.WriteFile(p.In(dir), []byte("program"), 0o700))
	}
	return dir
}

func TestExistingProgramsComeFirstInOrder(t *testing.T) {
	t.Setenv(cacheVariable, t.TempDir())
	cached, err := buildDir()
	check(t, err)
	check(t, buildOnce(t.Context(), cached, io.Discard, writeProgram))
	single, assets, field := dirWith(t, APIServer), dirWith(t, APIServer, Etcd), dirWith(t, APIServer)
	want := func(p Program, assetsDir, dir string) {
		t.Helper()
		if got, err := p.Find(t.Context(), assetsDir); got != p.In(dir) {
			t.Errorf("found %q (%v), want %s", got, err, p.In(dir))
		}
	}

	t.Setenv("TEST_ASSET_KUBE_APISERVER", APIServer.In(single))
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	want(APIServer, field, single)
	t.Setenv("TEST_ASSET_KUBE_APISERVER", "")
	want(APIServer, field, assets)
	want(Controllers, field, cached)
	t.Setenv("KUBEBUILDER_ASSETS", "")
	want(APIServer, field, field)
	want(APIServer, dirWith(t), cached)
}

func TestAssetsVariableThatLeadsNowhereIsAnError(t *testing.T) {
	t.Setenv("TEST_ASSET_ETCD", "")
	t.Setenv("KUBEBUILDER_ASSETS", dirWith(t, APIServer))
	if _, err := Etcd.Find(t.Context(), dirWith(t, Etcd)); err == nil || !strings.Contains(err.Error(), "holds no etcd") {
		t.Errorf("got %v", err)
	}
}

func TestReservedPortsAreFreeAndDistinct(t *testing.T) {
	// Of 500 unclaimed draws, two would almost surely collide.
	held := map[int]*Port{}
	for range 500 {
		port, err := ReservePort(Loopback)
		check(t, err)
		defer port.claim.Close()
		if held[port.Number] != nil {
			t.Fatalf("got port %s twice", port)
		}
		held[port.Number] = port
		check(t, CheckFree(Loopback+":"+port.String()))
	}
}
