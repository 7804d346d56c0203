package kindwatch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
)

func TestKindsAreNamedAsForKubectl(t *testing.T) {
	crd := testapi.CRDInGroup("names.vane.dev")
	names := &crd.Spec.Names
	names.Kind, names.ListKind, names.Plural, names.Singular = "CogWheel", "CogWheelList", "cogs", "cog"
	names.ShortNames, names.Categories, crd.Name = []string{"cg"}, []string{"machinery"}, "cogs.names.vane.dev"
	testenv.InstallCRD(t, crd)
	server, err := discover(t.Context(), testenv.Config(t), func(warning string) { t.Error(warning) })
	if err != nil {
		t.Fatal(err)
	}
	resolve := func(line string) string {
		requests, err := parseKinds(strings.Fields(line))
		if err != nil {
			return err.Error()
		}
		targets, err := server.resolve(t.Context(), requests)
		if err != nil {
			return err.Error()
		}
		var found []string
		for _, target := range targets {
			found = append(found, fmt.Sprintf("%s@%s", target, target.Resource.Version))
		}
		return strings.Join(found, " ")
	}

	for want, lines := range map[string][]string{
		"deployments.apps@v1": {
			"deploy", "deployment", "deployments", "Deployment", "deploy.apps", "deployments.apps", "deployments.v1.apps",
			"Deployment.apps", "Deployment.v1.apps", "deploy deployments", "deploy/web deploy", "deploy deploy/web",
		},
		"cogs.names.vane.dev@v1": {
			"cg", "cog", "cogs", "CogWheel", "cogwheel", "cogs.names.vane.dev", "cogs.v1.names.vane.dev", "CogWheel.names.vane.dev", "machinery",
		},
		"pods@v1 services@v1 nodes@v1":            {"po,svc,no", "po,svc no", "pods.v1. Service nodes"},
		"pods/a@v1 pods/b@v1":                     {"po/a pods/b", "po/a,po/b,pod/a"},
		"events@v1 events.events.k8s.io@v1":       {"events events.events.k8s.io"},
		"horizontalpodautoscalers.autoscaling@v2": {"hpa"},
		"horizontalpodautoscalers.autoscaling@v1": {"hpa.v1.autoscaling"},
	} {
		for _, line := range lines {
			if got := resolve(line); got != want {
				t.Errorf("%s: got %s, want %s", line, got, want)
			}
		}
	}
	for line, want := range map[string]string{
		"all":                 "statefulsets.apps@v1",
		"":                    "name a kind",
		"po,":                 `"po," is not KIND`,
		"po/":                 `"po/" is not KIND`,
		"po/a/b":              `"po/a/b" is not KIND`,
		"po,nonsense":         `no kind "nonsense"`,
		".apps":               `no kind ".apps"`,
		"deployments.batch":   `no kind "deployments.batch"`,
		"deployments.v9.apps": `no kind "deployments.v9.apps"`,
		"tokenreviews":        "has no watch for this kind",
	} {
		if got := resolve(line); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func FuzzParseKinds(f *testing.F) {
	for _, seed := range []string{"po", "po,deploy/web", "/", "a//", ",", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		requests, err := parseKinds([]string{arg})
		var words []string
		for _, r := range requests {
			words = append(words, strings.TrimSuffix(r.kind+"/"+r.name, "/"))
		}
		if err == nil && strings.Join(words, ",") != arg {
			t.Errorf("%q was read as %q", arg, words)
		}
	})
}
