package manifest_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/vane/vane/internal/localcluster/manifest"
)

func decodeCRD(t *testing.T, content string) (manifest.Document, *apiextensionsv1.CustomResourceDefinition, error) {
	t.Helper()
	documents, err := read(content)
	if err != nil {
		t.Fatal(err)
	}
	crd, err := manifest.Decode[apiextensionsv1.CustomResourceDefinition](documents[0])
	return documents[0], crd, err
}

func TestDecodeNamesTheFieldAndItsLine(t *testing.T) {
	const versions = "spec:\n  versions:\n  - name: v1\n  - name: v2\n"
	const schema = versions + "    schema:\n      openAPIV3Schema:\n        items:\n          properties:\n            size:\n"
	for content, want := range map[string]string{
		versions + "    served: maybe":                                            `file:5: spec.versions[1].served must be true or false, found the string "maybe"`,
		"spec:\n  versions:\n    name: v1":                                        "file:2: spec.versions must be a list, found a mapping",
		"kind: A\nmetadata: [a]":                                                  "file:2: metadata must be a mapping, found a list",
		schema + "              maxLength: 1.5":                                   "file:10: spec.versions[1].schema.openAPIV3Schema.items.properties.size.maxLength must be a number (int64), found the number 1.5",
		"{\"spec\":\n{\"group\": [1]}}":                                           "file:2: spec.group must be a string, found a list",
		"spec:\n  conversion:\n    webhook:\n      clientConfig: {caBundle: $CA}": "file:4: spec.conversion.webhook.clientConfig.caBundle: illegal base64",
	} {
		if _, _, err := decodeCRD(t, content); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", content, err, want)
		}
	}
}

func TestDecodeTakesUnquotedStringsAsWritten(t *testing.T) {
	document, crd, err := decodeCRD(t, "metadata:\n  name: 0123\n  labels: {version: 1.10}\nspec:\n  names: {shortNames: [no]}\n  versions: [{served: yes}]")
	if err != nil {
		t.Fatal(err)
	}
	got := []string{document.GetName(), crd.Name, crd.Labels["version"], crd.Spec.Names.ShortNames[0]}
	if diff := cmp.Diff([]string{"0123", "0123", "1.10", "no"}, got); diff != "" || !crd.Spec.Versions[0].Served {
		t.Error(diff, crd.Spec.Versions)
	}
}
