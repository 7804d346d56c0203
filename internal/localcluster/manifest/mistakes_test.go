package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vane/vane/internal/localcluster/manifest"
)

const (
	kind     = "apiVersion: v1\nkind: A\n"
	object   = kind + "metadata:\n  name: a\n"
	kindJSON = "{\n\"apiVersion\": \"v1\", \"kind\": \"A\",\n"

	// Everything that is a mistake outside a string.
	innocent = object + "  annotations:\n    summary: '{{ $labels.pod }} is down'\n    again: a\n    again: a\ndata:\n  plain: hello {{ name }}\n" +
		"  script: |\n    {{- range .Alerts }}\n    // a\u00a0comment\n    \techo {{ .Name }}\n    ```\n"

	template = "{{ }} is a template that has not been rendered"
)

var mistakes = []struct {
	content string
	line    int
	cause   string
}{
	{kind + "metadata:\n  name: 123", 4, `metadata.name must be a string, found the number 123; write "123"`},
	{kind + "metadata:\n  name:\n  - a", 4, "metadata.name must be a string, found a list"},
	{kind + "metadata:\n  name:a", 3, `metadata must be a mapping, found the string "name:a"`},
	{kind + "metadata:\nname: a", 3, "the A has no metadata.name"},
	{kind, 1, "the A has no metadata.name"},
	{"kind: A\napiVersion: 1", 2, "apiVersion must be a string, found the number 1"},
	{"apiVersion: v1\nkind: [A]", 2, "kind must be a string, found a list"},
	{"apiversion: v1\nkind: A", 1, "not a Kubernetes object: it needs apiVersion"},
	{object + "  namespace: no", 5, `metadata.namespace must be a string, found the boolean no; write "no"`},
	{object + "  labels:\n    a: b\n    version: 1.0", 7, `metadata.labels.version must be a string, found the number 1.0; write "1.0"`},
	{object + "  labels:\n  - a: b", 5, "metadata.labels must be a mapping, found a list"},
	{object + "  annotations:\n    enabled: yes", 6, `metadata.annotations.enabled must be a string, found the boolean yes; write "yes"`},
	{object + "  annotations:\n    config: {a: b}", 6, "metadata.annotations.config must be a string, found a mapping"},
	{"x: &x\n  a: 1\n" + object + "  labels: *x", 2, "metadata.labels.a must be a string"},
	{"x: &x\n  a: 1\n" + object + "  labels:\n    <<: *x", 7, "metadata.labels.a must be a string"},
	{"kind: List\nitems:\n- apiVersion: v1\n  kind: A\n  metadata: {name: 1}", 5, "metadata.name must be a string"},
	{"apiVersion: v1\nkind: List\nitems:\n  kind: A", 3, "items must be a list, found a mapping"},
	{"apiVersion: v1\nkind: List\nitem:\n- kind: A", 3, `a List has no field "item"`},
	{"apiVersion: v1\nkind: list\nitems:\n- kind: A", 2, "want the kind List for items"},
	{"apiVersion: v1\nkind: AllowList\nspec: {}", 1, "the AllowList has no metadata.name"},
	{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", 1, "a kustomization cannot be applied"},

	{"404 not found", 1, `want an object with apiVersion and kind, found the string "404 not found"`},
	{"- {kind: A}\n- 7", 2, "want an object with apiVersion and kind, found the number 7"},
	{object + object, 5, `"apiVersion" is already set on line 1; if another object starts here`},
	{object + "data:\n  a: .inf", 6, "JSON has no number .inf"},
	{object + "data:\n  null: a", 6, "a key must be a string"},
	{object + "data:\n  [a]: b", 6, "a key must be a string"},

	{kind + "metadata:\n  name: {{ .Release.Name }}", 4, template},
	{kind + "metadata:\n  name: {{ .Release.Name }}-app", 4, template},
	{kind + "metadata:\n  name: app-{{ .Release.Name }}", 4, template},
	{kind + "metadata:\n  name: \"{{ .Release.Name }}\"", 4, template},
	{kind + "metadata:\n  name: \"{{ include \"name\" . }}\"\nspec: {}", 4, template},
	{object + "  labels:\n    {{- include \"labels\" . | nindent 4 }}\nspec: {}", 6, template},
	{object + "  labels:\n    a: b\n    {{ toYaml .Values.labels }}\n\nspec: {}", 7, template},
	{object + "  labels:\n    a: '{{ .Chart.Name }}'", 6, template},
	{"{{- if .Values.enabled }}\n" + object + "{{- end }}", 1, template},
	{"{{/*\nA comment\n*/}}\n" + object, 1, template},
	{"a: 1\nb: {{ c }}\n---\n@d", 2, template},
	{innocent + "replicas: {{ .Values.replicas }}\nimage: {{ .Values.image }}:1", 16, template},

	{"a: b: c", 1, `invalid YAML: unexpected ":"`},
	{object + "    deeper: b", 5, `invalid YAML: unexpected ":"`},
	{object + "  labels: {}\n shallower: b", 6, "invalid YAML: this does not continue the mapping above"},
	{innocent + " shallower: b", 16, "invalid YAML: this does not continue the mapping above"},
	{"a:\n  - b\n  - c\n  d: e", 4, "invalid YAML: this does not continue the list above"},
	{object + "spec:a\n\n\ndata: b", 5, `invalid YAML: want "key: value"`},
	{object + "spec: 'a\n\ndata: b\n", 5, "invalid YAML: a quote is never closed"},
	{"spec: 'a\n\ndata: b\n", 1, "invalid YAML: a quote is never closed"},
	{object + "verbs: [get\nspec: a", 6, "invalid YAML: a comma is missing, or a [ is not closed"},
	{object + "schedule: @daily", 5, "invalid YAML: a tab, or a value that starts with @"},
	{object + "verbs: [*]", 5, "invalid YAML: a value that starts with * or & needs quotes"},
	{object + "spec: *other\ndata: b", 5, "invalid YAML: unknown anchor 'other'"},
	{object + "spec: \x1b[0m\ndata: b", 5, "invalid YAML: control characters"},
	{kind + "metadata:\n\tname: a\n\tnamespace: b", 4, "indented with a tab"},
	{object + "\tnamespace: b", 5, "indented with a tab"},
	{innocent + "spec:\n\tsize: 1", 17, "indented with a tab"},
	{"```yaml\n" + object + "```", 1, "a Markdown fence"},
	{"// note\n" + object, 1, "a // comment"},
	{"kind:\u00a0A\napiVersion: v1", 1, "a non-breaking space"},
	{kind + "metadata:\n\u00a0\u00a0name: a", 4, "a non-breaking space"},

	{kindJSON + "\"metadata\": {\n\"name\": 123}}", 4, "metadata.name must be a string, found the number 123"},
	{kindJSON + "\"replicas\": {{ .Replicas }}\n}", 3, template},
	{kindJSON + "\t// note\n\t\"a\": 1\n}", 3, "a // comment"},
}

func readAndCheck(content string) error {
	documents, err := read(content)
	if err != nil {
		return err
	}
	return manifest.Check(documents)
}

func wantMistake(t *testing.T, content string, line int, cause string) {
	t.Helper()
	want := fmt.Sprintf("file:%d: %s", line, cause)
	for name, saved := range savings(content) {
		if err := readAndCheck(saved); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s of %q:\n got %v\nwant %s", name, content, err, want)
			return
		}
	}
}

func TestMistakeIsNamedWithItsLine(t *testing.T) {
	const before = innocent + "---\n"
	for _, m := range mistakes {
		wantMistake(t, m.content, m.line, m.cause)
		cause, _, _ := strings.Cut(m.cause, "on line")
		wantMistake(t, before+m.content, strings.Count(before, "\n")+m.line, cause)
	}
}

func TestBrokenJSONIsNamedWithItsLine(t *testing.T) {
	wantMistake(t, kindJSON+"\t\"b\" 2}", 3, "invalid JSON: invalid character '2' after object key")
	wantMistake(t, kindJSON+"\"b\": \"{{ a }}\"\n\"c\": 3}", 4, "invalid JSON")
	wantMistake(t, "{\"a\": 1}\n{\"a\": 1}\n{\"a\" 1}\n{}", 3, "invalid JSON")
	wantMistake(t, kindJSON+"\"b\": [\n\n", 3, "invalid JSON: unexpected EOF")
}

func TestOtherEncodingIsNamedWithItsLine(t *testing.T) {
	for _, mark := range []string{"", "\ufeff"} {
		if _, err := read(mark + kind + "name: gr\xf6\xdfe"); err == nil || !strings.HasPrefix(err.Error(), "file:3: not UTF-8") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTemplatesAndTabsInStringsAreText(t *testing.T) {
	if err := readAndCheck(innocent); err != nil {
		t.Error(err)
	}
}

// Helm charts often give a label twice, and kubectl applies them.
func TestTheLaterOfTwoKeysCounts(t *testing.T) {
	documents, err := read(object + "  labels:\n    app: chart\n    app: mine\n")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := documents[0].GetLabels()["app"], manifest.Check(documents); got != "mine" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestKustomizeFilesAreToldFromObjects(t *testing.T) {
	const crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
	for _, c := range []struct {
		file, content string
		want          bool
	}{
		{"config/kustomization.yaml", "resources: [a.yaml]", true},
		{"stdin", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component", true},
		{"kustomizeconfig.yaml", "nameReference: []", true},
		{"patch.yaml", "- {op: add, path: /spec, value: 1}", true},
		{"patch.yaml", crd + "spec: {conversion: {strategy: Webhook}}", true},
		{"crd.yaml", crd + "spec: {group: a.test, conversion: {strategy: Webhook}}", false},
		{"kustomization.yaml", "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization", false},
		{"values.yaml", "resources: {}", false},
	} {
		documents, err := manifest.Read(c.file, strings.NewReader(c.content))
		if err != nil || documents[0].IsKustomizeFile() != c.want {
			t.Errorf("%s with %q: want %v (%v)", c.file, c.content, c.want, err)
		}
	}
}
