package envtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
)

// An Arg is the setting of one flag.
type Arg interface {
	// Append returns the setting with more values.
	Append(vals ...string) Arg
	// Get returns the values to pass, given the flag's defaults. Nil leaves the
	// flag out, and an empty slice passes its name alone.
	Get(defaults []string) []string
}

// Arguments are changes to a program's default flags. Keys have no leading
// dashes. The methods that set a flag return their receiver, for chaining.
type Arguments struct {
	flags map[string]Arg
}

// EmptyArguments returns Arguments that change nothing.
var EmptyArguments = func() *Arguments { return &Arguments{} }

// Append adds values to a flag, after its defaults unless those were replaced.
func (a *Arguments) Append(key string, values ...string) *Arguments {
	return a.SetRaw(key, a.Get(key).Append(values...))
}

// AppendNoDefaults is like Append, but a flag not yet set loses its defaults.
func (a *Arguments) AppendNoDefaults(key string, values ...string) *Arguments {
	if _, set := a.flags[key]; !set {
		a.Enable(key)
	}
	return a.Append(key, values...)
}

// Set replaces a flag's values.
func (a *Arguments) Set(key string, values ...string) *Arguments {
	return a.SetRaw(key, setting{values: slices.Clone(values)})
}

// Enable passes a flag without a value, as --key.
func (a *Arguments) Enable(key string) *Arguments {
	return a.SetRaw(key, setting{values: []string{}})
}

// Disable leaves a flag out, even if it has a default.
func (a *Arguments) Disable(key string) *Arguments { return a.SetRaw(key, setting{}) }

// SetRaw gives a flag a setting of the caller's own making.
func (a *Arguments) SetRaw(key string, val Arg) *Arguments {
	if a.flags == nil {
		a.flags = map[string]Arg{}
	}
	a.flags[key] = val
	return a
}

// Get returns a flag's setting. That of a flag not yet set yields its defaults.
func (a *Arguments) Get(key string) Arg {
	if arg, set := a.flags[key]; set {
		return arg
	}
	return setting{afterDefaults: true}
}

// AsStrings returns the command line that results from defaults and these
// changes, sorted by flag, with one --key=value for each value.
func (a *Arguments) AsStrings(defaults map[string][]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(defaults)), maps.Keys(a.flags))
	slices.Sort(keys)
	var line []string
	for _, key := range slices.Compact(keys) {
		values := a.Get(key).Get(defaults[key])
		if values != nil && len(values) == 0 {
			line = append(line, "--"+key)
		}
		for _, value := range values {
			line = append(line, "--"+key+"="+value)
		}
	}
	return line
}

// last returns the value that a single-valued flag ends up with.
func (a *Arguments) last(key, fallback string) string {
	if values := a.Get(key).Get(nil); len(values) > 0 {
		return values[len(values)-1]
	}
	return fallback
}

func (a *Arguments) clone() *Arguments { return &Arguments{flags: maps.Clone(a.flags)} }

type setting struct {
	afterDefaults bool
	values        []string
}

func (s setting) Append(vals ...string) Arg {
	s.values = append(slices.Clone(s.values), vals...)
	return s
}

func (s setting) Get(defaults []string) []string {
	if s.afterDefaults && defaults != nil {
		return append(slices.Clone(defaults), s.values...)
	}
	return slices.Clone(s.values)
}

// appendTemplates expands the entries of a component's Args field with that
// component, and adds them as flags. A value may be the entry after its flag.
func appendTemplates[T Etcd | APIServer](a *Arguments, templates []string, component *T) error {
	bare := "" // the previous entry, if it was a flag with no value
	for _, text := range templates {
		var entry strings.Builder
		parsed, err := template.New("Args").Parse(text)
		if err == nil {
			err = parsed.Execute(&entry, component)
		}
		if err != nil {
			return fmt.Errorf("argument %q: %w", text, err)
		}
		flag := strings.TrimLeft(entry.String(), "-")
		key, value, hasValue := strings.Cut(flag, "=")
		switch isFlag := flag != entry.String(); {
		case entry.Len() == 0:
		case isFlag && hasValue:
			a.AppendNoDefaults(key, value)
			bare = ""
		case isFlag:
			a.AppendNoDefaults(key)
			bare = key
		case bare != "":
			a.Append(bare, flag)
			bare = ""
		default:
			return fmt.Errorf("argument %q is not of the form --flag=value", text)
		}
	}
	return nil
}
