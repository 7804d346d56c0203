// Package redact takes the values of objects out of errors, for the inspector and for traces.
package redact

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/cache/informer"
)

const (
	hidden = "…"
	// maxErrorText is the most bytes of an error that are kept, and maxErrorInput the most that are read.
	maxErrorText  = 600
	maxErrorInput = 16 << 10
	// maxAdvice is how many pieces of advice on RBAC are kept on top of that.
	maxAdvice = 8
)

// Error returns the text of err without the values of objects that it quotes. The
// errors of the server and of the cache are rebuilt from their fields. In the rest,
// whatever is marked as a value is hidden; a value that stands bare can't be recognised.
func Error(err error) string {
	if err == nil {
		return ""
	}
	// Sprint survives an Error method that panics.
	text, known := fmt.Sprint(err), knownErrors(nil, err)
	limit := maxErrorText
	for _, advice := range rbacAdvice().FindAllString(Clip(text, maxErrorInput), maxAdvice) {
		known, limit = append(known, replacement{advice, advice}), limit+len(advice)
	}
	text = Clip(replaceKnown(text, known, limit), limit)
	// The clone lets go of the long text.
	return strings.Clone(strings.ToValidUTF8(text, ""))
}

// replacement is the text of an error, and what to show in its place.
type replacement struct{ text, safe string }

func knownErrors(known []replacement, err error) []replacement {
	switch err := err.(type) { //nolint:errorlint // This is the walk through the wrapped errors.
	case *apierrors.StatusError:
		if err != nil && err.Error() != "" {
			known = append(known, replacement{err.Error(), describeStatus(err.ErrStatus)})
		}
	case *meta.NoKindMatchError:
		if err != nil {
			known = append(known, replacement{err.Error(), err.Error()})
		}
	case *informer.UndecodableError:
		safe := *err
		safe.Cause = fmt.Errorf("%s%s", decodedField().FindString(err.Cause.Error()), hidden)
		known = append(known, replacement{err.Error(), safe.Error()})
	case interface{ Unwrap() error }:
		known = knownErrors(known, err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			known = knownErrors(known, inner)
		}
	case interface{ Errors() []error }: // Kubernetes' Aggregate
		for _, inner := range err.Errors() {
			known = knownErrors(known, inner)
		}
	}
	return known
}

// replaceKnown stops at the first part that it has to cut short, since what follows may
// belong to the same value.
func replaceKnown(text string, known []replacement, limit int) string {
	var out strings.Builder
	for out.Len() <= limit {
		at, next := len(text), replacement{}
		for _, k := range known {
			if i := strings.Index(text, k.text); i >= 0 && (i < at || i == at && len(k.text) > len(next.text)) {
				at, next = i, k
			}
		}
		plain, whole := scrub(text[:at])
		out.WriteString(plain)
		if !whole || next.text == "" {
			break
		}
		out.WriteString(next.safe)
		text = text[at+len(next.text):]
	}
	return out.String()
}

// pattern compiles expr on first use, since most programs redact nothing.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	decodedField = pattern(`^field [^\s:]+: `)
	// rbacDenial names only a user, a verb, a resource and a namespace.
	rbacDenial = pattern(`^\S+( "[^"]*")? is forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"( in the namespace "[^"]*"| at the cluster scope)`)
	// rbacAdvice is what a cache that is forbidden asks for. It has only names too.
	rbacAdvice = pattern(`(the cache may not list and watch [\w.-]+( named "[\w.:-]+")?( in namespace "[\w-]+")?; grant this rule in a (ClusterRole|Role there): )?` +
		`\{apiGroups: \["[\w.-]*"\], resources: \["[\w.-]*"\],( resourceNames: \["[\w.:-]*"\],)? verbs: \["list", "watch"\]\}`)
	safePhrase = pattern(`admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request|failed calling webhook "[^"]*"|exceeded quota|violates PodSecurity|because it is being terminated|the object has been modified`)
	// listKey is how the path of a conflict selects an element: by its values.
	listKey = pattern(`\[[^\]]*=.*\]`)
)

// describeStatus leaves out the server's message, except for phrases that hold only names.
func describeStatus(s metav1.Status) string {
	if denial := rbacDenial().FindString(s.Message); denial != "" {
		return denial
	}
	text := string(s.Reason)
	if text == "" {
		text = fmt.Sprintf("status %d", s.Code)
	}
	var details []string
	if phrase := safePhrase().FindString(s.Message); phrase != "" {
		details = append(details, phrase)
	}
	if d := s.Details; d != nil {
		if d.Name != "" {
			text = fmt.Sprintf("%s %q: %s", d.Kind, d.Name, text)
		}
		for _, cause := range d.Causes {
			if cause.Field != "" {
				field := listKey().ReplaceAllString(strings.TrimPrefix(cause.Field, "."), "["+hidden+"]")
				details = append(details, field+": "+strings.TrimPrefix(string(cause.Type), "FieldValue"))
			}
		}
	}
	if len(details) > 0 {
		text += " (" + strings.Join(slices.Compact(details), ", ") + ")"
	}
	return text
}

var (
	// valueAhead matches the phrases after which Kubernetes and Go's decoders print
	// values, and the start of a printed structure.
	valueAhead = pattern(`(Invalid|Unsupported|Duplicate) value: |Not found: |Forbidden: | is forbidden: |denied (the )?request: |` +
		`can't be decoded: |cannot be handled as |cannot unmarshal |failed to create typed |Apply failed with |map\[|\{`)
	quoted = pattern(`(?s)"(?:[^"\\]|\\.)*(?:"|\\?$)|` + "`[^`]*(?:`|$)|" + `\B'(?:[^']|'\b)*(?:'|$)`)
	// afterName follows a quoted name, where other quotes may be values.
	afterName = pattern(`^ (not found|(already )?exists|does not exist)`)
	// beforeName begins an error of a fleet.
	beforeName = pattern(`(^|: |\n)(cluster|controller) $`)
	nameLike   = pattern(`^"[\w./:-]{1,253}"$`)
)

// scrub hides what is quoted in text, and cuts it where values follow unquoted.
func scrub(text string) (safe string, whole bool) {
	if whole = len(text) <= maxErrorInput; !whole {
		text = text[:maxErrorInput]
	}
	var out strings.Builder
	from := 0
	for _, span := range quoted().FindAllStringIndex(text, -1) {
		before := text[from:span[0]]
		out.WriteString(before)
		from = span[1]
		if quote := text[span[0]:from]; nameLike().MatchString(quote) && (beforeName().MatchString(before) || afterName().MatchString(text[from:])) {
			out.WriteString(quote)
		} else {
			out.WriteString(quote[:1] + hidden + quote[:1])
		}
	}
	safe = out.String() + text[from:]
	if span := valueAhead().FindStringIndex(safe); span != nil {
		return safe[:span[1]] + hidden, false
	}
	return safe, whole
}

// Clip bounds a text that comes from outside.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + hidden
}
