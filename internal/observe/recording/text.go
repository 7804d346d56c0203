package recording

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// The server's limits in events.k8s.io, in bytes.
	maxNote       = 1024
	maxField      = 128 // of a reason, an action and a reporting instance
	maxController = 63  // of a name without a prefix

	// maxMessage is our own limit for a core Event, whose message the server doesn't check.
	maxMessage = 64 << 10

	// unknown fills a field that the server requires.
	unknown = "Unknown"
)

// expand formats a note. One without arguments is often an error's text, so a % in it
// is no verb.
func expand(format string, args []any) string {
	if len(args) == 0 {
		return strings.ReplaceAll(format, "%%", "%")
	}
	return fmt.Sprintf(format, args...)
}

// fit returns text as valid UTF-8 of at most limit bytes, and marks a cut.
func fit(text string, limit int) string {
	const mark = "..."
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	if len(text) <= limit {
		return text
	}
	end := limit - len(mark)
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

// qualified returns name if it may be a reporting controller, and otherwise a like one that may.
func qualified(name string) string {
	if len(validation.IsQualifiedName(name)) == 0 {
		return name
	}
	name = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, name)
	return cmp.Or(strings.Trim(name[:min(len(name), maxController)], "-"), unknown)
}

// instanceOf names a controller's replica. If both don't fit, the host is what tells replicas apart.
func instanceOf(controller, host string) string {
	instance := controller + "-" + host
	if len(instance) > maxField {
		instance = cmp.Or(host, controller)
	}
	return fit(instance, maxField)
}
