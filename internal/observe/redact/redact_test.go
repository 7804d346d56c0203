package redact

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vane/vane/internal/cache/informer"
)

func invalid(value string) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "web", field.ErrorList{
		field.Invalid(field.NewPath("spec", "clusterIP"), value, "nor is "+value+" allowed"), field.Required(field.NewPath("spec", "ports"), ""),
	})
}

func TestErrorsKeepTheirNamesAndLoseTheirValues(t *testing.T) {
	secrets := schema.GroupResource{Resource: "secrets"}
	_, unparsed := strconv.Atoi("hunter2")
	denial := `User "system:serviceaccount:a:b" cannot list resource "secrets" in API group "" at the cluster scope`
	rule := `{apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"]}`
	for want, err := range map[string]error{
		`applying: Service "web": Invalid (spec.clusterIP: Invalid, spec.ports: Required)`: fmt.Errorf("applying: %w", invalid("hunter2")),
		`password "…" is invalid`: fmt.Errorf("password %q is invalid", "hunter2"),
		`applying: Service "…" is invalid: [spec.clusterIP: Invalid value: …`: errors.New("applying: " + invalid("hunter2").Error()),
		`secrets "db": NotFound`:          apierrors.NewNotFound(secrets, "db"),
		`secrets is forbidden: ` + denial: apierrors.NewForbidden(secrets, "", errors.New(denial)),
		`secrets "db": Forbidden (admission webhook "x.example" denied the request)`: apierrors.NewForbidden(secrets, "db",
			errors.New(`admission webhook "x.example" denied the request: hunter2 is weak`)),
		"BadRequest\nInternalError": errors.Join(apierrors.NewBadRequest("hunter2"), apierrors.NewInternalError(errors.New("hunter2"))),
		"[BadRequest, disk full]":   utilerrors.NewAggregate([]error{apierrors.NewBadRequest("hunter2"), errors.New("disk full")}),
		`Widget a/b can't be decoded: field spec.size: …`: &informer.UndecodableError{
			Kind: schema.GroupVersionKind{Kind: "Widget"}, Key: types.NamespacedName{Namespace: "a", Name: "b"}, Cause: errors.New("field spec.size: hunter2 is no quantity"),
		},
		`strconv.Atoi: parsing "…": invalid syntax`:              unparsed,
		`can't use '…' or ` + "`…`" + `, it's too short`:         errors.New("can't use 'hunter's 2' or `hunter2`, it's too short"),
		`ConfigMap "pages" not found`:                            errors.New(`ConfigMap "pages" not found`),
		`copying: cluster "eu/1": controller "site" can't watch`: errors.New(`copying: cluster "eu/1": controller "site" can't watch`),
		`bad password for cluster "…"`:                           errors.New(`bad password for cluster "hunter2"`),
		`grant ` + rule + `: BadRequest`:                         fmt.Errorf("grant %s: %w", rule, apierrors.NewBadRequest("hunter2")),
		`no matches for kind "Site" in version "a.example/v1"`:   &meta.NoKindMatchError{GroupKind: schema.GroupKind{Group: "a.example", Kind: "Site"}, SearchedVersions: []string{"v1"}},
		`cut off at "…"`:                                         errors.New(`cut off at "hunter2`),
		`bad spec {…`:                                            fmt.Errorf("bad spec %+v, sorry", struct{ Password string }{"hunter2"}),
		`bad data map[…`:                                         fmt.Errorf("bad data %v", map[string]string{"password": "hunter2"}),
		`a bare hunter2 can't be told from a word`:               errors.New(`a bare hunter2 can't be told from a word`),
		`<nil>`: (*apierrors.StatusError)(nil),
	} {
		if got := Error(err); got != want {
			t.Errorf("%v\n got %s\nwant %s", err, got, want)
		}
	}
}

func TestTheAdviceOnRBACStaysWhole(t *testing.T) {
	advice := func(name string) string {
		return fmt.Sprintf(`the cache may not list and watch secrets named %q in namespace "shop"; grant this rule in a Role there: `+
			`{apiGroups: [""], resources: ["secrets"], resourceNames: [%[1]q], verbs: ["list", "watch"]}`, name)
	}
	long := advice(strings.Repeat("n", 253))
	for _, text := range []string{advice("db"), "reading the password: " + long, long + "\n" + advice("tls") + "\n" + advice("ca")} {
		if got, want := Error(fmt.Errorf("%s: %w", text, apierrors.NewBadRequest("hunter2"))), text+": BadRequest"; got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
}

func FuzzRedact(f *testing.F) {
	for _, seed := range []string{"", `"`, `\`, "'`", `" not found`, "\xff\n", strings.Repeat("é", 9000)} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const marker = "hunter2"
		if strings.Contains(strings.ToValidUTF8(before+after, ""), marker) {
			return
		}
		value := before + marker + after
		for _, err := range []error{
			fmt.Errorf("parsing %q: bad", value), fmt.Errorf("wrapped: %w", invalid(value)), errors.New("flattened: " + invalid(value).Error()),
			errors.Join(errors.New(before), apierrors.NewBadRequest("got "+value)),
		} {
			if got := Error(err); strings.Contains(got, marker) || !utf8.ValidString(got) || len(got) > maxErrorText+len(hidden) && !rbacAdvice().MatchString(err.Error()) {
				t.Errorf("%q became %q", err, got)
			}
		}
	})
}
