package webhook_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/vane/vane/internal/testing/testenv"
	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/webhook/admission"
)

// strictGizmo has fields without omitempty, which controller-gen makes required.
type strictGizmo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		Paused bool         `json:"paused"`
		Ports  []strictPort `json:"ports,omitempty"`
		Limits struct {
			Workers int `json:"workers,omitempty"`
		} `json:"limits"`
		TLS struct {
			Secret string `json:"secret"`
		} `json:"tls,omitempty"`
		Backup struct {
			Days int `json:"days,omitempty"`
		} `json:"backup,omitempty"`
	} `json:"spec"`
}

type strictPort struct {
	Name   string `json:"name"`
	Weight int    `json:"weight"`
}

const strictSchema = `
type: object
required: [spec]
properties:
  spec:
    type: object
    required: [paused, limits]
    properties:
      paused: {type: boolean}
      ports: {type: array, items: {type: object, required: [name, weight], properties: {name: {type: string}, weight: {type: integer}}}}
      limits: {type: object, properties: {workers: {type: integer, default: 4}}}
      tls: {type: object, required: [secret], properties: {secret: {type: string, minLength: 1}}}
      backup: {type: object, properties: {days: {type: integer, default: 7}}}
`

func (g *strictGizmo) DeepCopyObject() runtime.Object {
	c := *g
	c.Labels, c.Spec.Ports = maps.Clone(g.Labels), slices.Clone(g.Spec.Ports)
	return &c
}

// byName defaults a Gizmo as its name says.
type byName struct{}

func (byName) Default(_ context.Context, g *strictGizmo) error {
	switch g.Name {
	case "labelled":
		g.Spec.Paused, g.Labels = false, map[string]string{"seen": "yes"}
	case "prepared":
		g.Spec.Paused, g.Labels = false, map[string]string{}
	}
	return nil
}

func TestADefaulterSuppliesRequiredZerosAndRoomForTheSchemasDefaults(t *testing.T) {
	t.Parallel()
	c := newGizmoClient(t)
	crd := gizmo.CRD(c.group, nil)
	crd.Spec.Versions = crd.Spec.Versions[:1]
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{}
	must(t, yaml.UnmarshalStrict([]byte(strictSchema), crd.Spec.Versions[0].Schema.OpenAPIV3Schema))
	testenv.InstallCRD(t, crd)

	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: c.group, Version: "v1", Kind: gizmo.Kind}, &strictGizmo{})
	options, ca := optionsWithFiles(t)
	server, _ := serve(t, options)
	server.Register("/default", admission.WithDefaulter(scheme, byName{}))
	installMutating(t, c.namespace, c.hook(admissionregistrationv1.WebhookClientConfig{URL: new(urlOf(options.Port, "/default")), CABundle: ca.CertPEM}))
	testenv.Eventually(t, "the webhook to be called", func() bool {
		got, err := c.create(t, "v1", "labelled", `"spec":{"paused":true,"limits":{}}`, dryRun)
		return err == nil && len(got.GetLabels()) > 0
	})

	const sparse = `"spec":{"ports":[{"name":"web"}]}`
	for _, name := range []string{"labelled", "prepared"} {
		for fields, ports := range map[string]any{sparse: []any{map[string]any{"name": "web", "weight": int64(0)}}, `"status":null`: nil} {
			want := map[string]any{"paused": false, "limits": map[string]any{"workers": int64(4)}, "backup": map[string]any{"days": int64(7)}}
			if ports != nil {
				want["ports"] = ports
			}
			if got, err := c.create(t, "v1", name, fields, dryRun); err != nil {
				t.Errorf("%s with %s: %v", name, fields, err)
			} else if diff := cmp.Diff(want, got.Object["spec"]); diff != "" {
				t.Errorf("%s with %s (-want +got):\n%s", name, fields, diff)
			}
		}
	}
	if _, err := c.create(t, "v1", "untouched", sparse, dryRun); !apierrors.IsInvalid(err) {
		t.Errorf("a defaulter that did nothing let an incomplete object pass: %v", err)
	}
}
