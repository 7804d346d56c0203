package envtest_test

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

type crds = []*apiextensionsv1.CustomResourceDefinition

func asYAML(t *testing.T, crd *apiextensionsv1.CustomResourceDefinition) string {
	t.Helper()
	text, err := yaml.Marshal(crd)
	check(t, err)
	return string(text)
}

func TestCRDsFromEverySourceAreServedAfterStartAndRemovedOnRequest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "a.yaml", asYAML(t, newCRD("a.sources.test", "v1")))
	client := clientFor(t, testenv.Config(t))
	env := onSharedServer(t, &envtest.Environment{
		CRDDirectoryPaths: []string{dir, filepath.Join(dir, "missing")},
		CRDs:              crds{newCRD("b.sources.test", "v1")},
		CRDInstallOptions: envtest.CRDInstallOptions{
			Paths:           []string{writeFile(t, t.TempDir(), "c.txt", asYAML(t, newCRD("c.sources.test", "v1")))},
			CRDs:            crds{newCRD("d.sources.test", "v1")},
			CleanUpAfterUse: true,
		},
	})
	list := func(letter string) error {
		return client.RESTClient().Get().AbsPath("/apis", letter+".sources.test", "v1/things").Do(t.Context()).Error()
	}

	start(t, env)
	for letter := range strings.SplitSeq("abcd", "") {
		check(t, list(letter))
	}
	for _, installed := range []crds{env.CRDs, env.CRDInstallOptions.CRDs} {
		if len(installed) != 4 || installed[0].UID == "" {
			t.Errorf("got %v, want the four stored CRDs", installed)
		}
	}
	check(t, env.Stop())
	for letter := range strings.SplitSeq("abcd", "") {
		testenv.Eventually(t, "the CRD's removal", func() bool { return apierrors.IsNotFound(list(letter)) })
	}
	check(t, envtest.UninstallCRDs(env.Config, envtest.CRDInstallOptions{CRDs: env.CRDs}))
}

func TestInstallingAgainReplacesACRD(t *testing.T) {
	config := testenv.Config(t)
	check(t, envtest.CreateCRDs(config, crds{newCRD("again.test", "v1")}))
	_, err := envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: crds{newCRD("again.test", "v1", "v2")}})
	check(t, err)
	_, err = clientFor(t, config).Discovery().ServerResourcesForGroupVersion("again.test/v2")
	check(t, err)
}

func TestKustomizeFilesBesideCRDsArePassedOver(t *testing.T) {
	dir, want := t.TempDir(), newCRD("read.test", "v2")
	writeFile(t, dir, "1.yaml", asYAML(t, newCRD("read.test", "v1")))
	writeFile(t, dir, "2.yml", "{apiVersion: v1, kind: ConfigMap}\n---\n"+asYAML(t, want))
	writeFile(t, dir, "kustomization.yaml", "resources: [1.yaml]")
	writeFile(t, dir, "patch.yaml", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.read.test}
spec: {conversion: {strategy: Webhook}}`)

	options := envtest.CRDInstallOptions{Paths: []string{dir}}
	check(t, envtest.ReadCRDFiles(&options))
	if diff := cmp.Diff(crds{want}, options.CRDs); diff != "" {
		t.Error(diff)
	}
}

func TestBadCRDFileIsNamed(t *testing.T) {
	good := asYAML(t, newCRD("bad.test", "v1"))
	for cause, content := range map[string]string{
		"broken.yaml:2: ":      "a: 1\n\tb: 2",
		"v1beta1":              strings.Replace(good, "k8s.io/v1", "k8s.io/v1beta1", 1),
		"has no kind":          strings.Replace(good, "kind: CustomResourceDefinition", "", 1),
		"has no metadata.name": strings.Replace(good, "name: things.bad.test", "", 1),
		"served":               strings.Replace(good, "served: true", "served: maybe", 1),
		"spec.scope":           strings.Replace(good, "Namespaced", "Galaxy", 1),
	} {
		file := writeFile(t, t.TempDir(), "broken.yaml", content)
		_, err := envtest.InstallCRDs(testenv.Config(t), envtest.CRDInstallOptions{Paths: []string{file}})
		wantError(t, err, file, cause)
	}
}

func TestMissingPathFailsBeforeAnyServerStarts(t *testing.T) {
	missing := []string{filepath.Join(t.TempDir(), "missing")}
	for _, env := range []*envtest.Environment{
		{CRDDirectoryPaths: missing, ErrorIfCRDPathMissing: true},
		{CRDInstallOptions: envtest.CRDInstallOptions{Paths: missing, ErrorIfPathMissing: true}},
		{WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: missing}},
	} {
		env.UseExistingCluster = new(false)
		if _, err := env.Start(); !errors.Is(err, fs.ErrNotExist) || env.ControlPlane.Etcd != nil {
			t.Errorf("got %v and etcd %v, want a missing file and no etcd", err, env.ControlPlane.Etcd)
		}
		check(t, env.Stop())
	}
}

func TestWaitForCRDsEndsAtMaxTime(t *testing.T) {
	absent := newCRD("absent.test", "v1")
	err := envtest.WaitForCRDs(testenv.Config(t), crds{absent}, envtest.CRDInstallOptions{MaxTime: 300 * time.Millisecond})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
	absent.Spec.Versions[0].Served = false
	check(t, envtest.WaitForCRDs(testenv.Config(t), crds{absent}, envtest.CRDInstallOptions{}))
}

func TestAWaitFindsWhatIsThereHoweverShortItsMaxTime(t *testing.T) {
	config := testenv.Config(t)
	installed, err := envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: crds{newCRD("prompt.test", "v1")}})
	check(t, err)
	check(t, envtest.WaitForCRDs(config, installed, envtest.CRDInstallOptions{MaxTime: time.Nanosecond}))
}
