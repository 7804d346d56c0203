package kindwatch

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Format is how events are printed.
type Format uint8

// The formats.
const (
	Text      Format = iota
	ColorText        // for a terminal
	JSON             // one object a line, with whole values
)

// maxValue is how many characters of a value the text shows.
const maxValue = 160

// color is the parameter of a terminal's escape sequence.
type color string

const (
	bold   color = "1"
	faint  color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
	cyan   color = "36"
)

var typeColors = map[eventType]color{created: green, updated: yellow, deleted: red}

func (f Format) render(e *event) (string, error) {
	if f == JSON {
		line, err := compact(e)
		return line + "\n", err
	}
	var b strings.Builder
	kind := schema.FromAPIVersionAndKind(e.APIVersion, e.Kind).GroupKind()
	fmt.Fprintf(&b, "%s %s %s %s", f.paint(faint, e.Time.Format(time.TimeOnly)), f.paint(typeColors[e.Type], string(e.Type)),
		Printable(kind.String()), f.paint(bold, strings.TrimPrefix(e.Namespace+"/"+e.Name, "/")))
	if e.Manager != "" {
		b.WriteString(" by " + f.paint(cyan, e.Manager))
	}
	if remark := e.remark(); remark != "" {
		b.WriteString(" " + f.paint(faint, "("+remark+")"))
	}
	b.WriteString("\n")
	for _, field := range e.Fields {
		if err := f.renderField(&b, field); err != nil {
			return "", err
		}
	}
	return b.String(), nil
}

func (e *event) remark() string {
	switch {
	case e.Merged:
		return "several changes in one"
	case e.Type == created && e.selected:
		return "or newly selected"
	case e.Type == deleted && e.selected:
		return "or no longer selected"
	case e.Missed:
		return "while the watch was broken"
	case e.Type == updated && len(e.Fields) == 0:
		return "no value changed"
	}
	return ""
}

func (f Format) renderField(b *strings.Builder, field field) error {
	line := func(op operation, values ...any) (err error) {
		texts := make([]string, len(values))
		for i, value := range values {
			if texts[i], err = compact(value); err != nil {
				return err
			}
		}
		if texts = shorten(texts); field.Hidden {
			texts = []string{f.paint(faint, "(hidden)")}
		}
		sign := map[operation]string{added: f.paint(green, "+"), changed: f.paint(yellow, "~"), removed: f.paint(red, "-")}[op]
		fmt.Fprintf(b, "  %s %s: %s\n", sign, Printable(field.Path), strings.Join(texts, " → "))
		return nil
	}
	lost, gained := field.elements()
	switch {
	case len(lost)+len(gained) > 0:
		field.Path += "[]"
	case field.Op == changed:
		return line(changed, field.Old, field.New)
	case field.Op == removed:
		lost = []any{field.Old}
	default:
		gained = []any{field.New}
	}
	for _, value := range lost {
		if err := line(removed, value); err != nil {
			return err
		}
	}
	for _, value := range gained {
		if err := line(added, value); err != nil {
			return err
		}
	}
	return nil
}

// shorten cuts one value, or an old and a new one around their first difference.
func shorten(values []string) []string {
	first, last := []rune(values[0]), []rune(values[len(values)-1])
	start := 0
	if len(values) > 1 && max(len(first), len(last)) > maxValue {
		for start < min(len(first), len(last)) && first[start] == last[start] {
			start++
		}
		start = max(0, start-maxValue/4)
	}
	for i, value := range values {
		rest := []rune(value)[start:]
		if values[i] = string(rest); len(rest) > maxValue {
			values[i] = string(rest[:maxValue]) + "…"
		}
		if start > 0 {
			values[i] = "…" + values[i]
		}
	}
	return values
}

func (f Format) paint(c color, text string) string {
	if f != ColorText {
		return Printable(text)
	}
	return "\x1b[" + string(c) + "m" + Printable(text) + "\x1b[0m"
}

// compact returns value as one printable line of JSON.
func compact(value any) (string, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return Printable(strings.TrimSuffix(b.String(), "\n")), err
}

// Printable escapes whatever could steer a terminal or disguise text. It uses JSON's
// escapes, so that JSON keeps its meaning.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		if r == '\n' {
			b.WriteString(`\n`)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
