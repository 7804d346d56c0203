package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// splitYAML reads each document twice. Version 2 of the library gives the values
// that kubectl sees, where yes is a boolean. Only version 3 gives their lines.
func splitYAML(file place, text []byte) ([]topValue, *syntaxError) {
	var values []topValue
	var treeErr error
	decoder, trees := yamlv2.NewDecoder(bytes.NewReader(text)), yaml.NewDecoder(bytes.NewReader(text))
	for {
		var tree yaml.Node
		if treeErr == nil {
			treeErr = trees.Decode(&tree)
		}
		p := file
		if treeErr == nil {
			p = file.at(tree.Content[0])
		}
		value, err := nextValue(decoder)
		switch {
		case err == nil:
			values = append(values, topValue{value, p})
		case errors.Is(err, io.EOF):
			return values, nil
		case yamlMessage.MatchString(err.Error()):
			return nil, malformed(text, err)
		case treeErr != nil: // version 3 looks further ahead
			return nil, malformed(text, treeErr)
		default:
			return nil, unconvertible(p, err)
		}
	}
}

func nextValue(decoder *yamlv2.Decoder) (any, error) {
	var parsed, value any
	if err := decoder.Decode(&parsed); err != nil {
		return nil, err
	}
	// Kubernetes' converter takes one document at a time, and only as text.
	single, err := yamlv2.Marshal(parsed)
	if err != nil {
		return nil, err
	}
	data, err := kubeyaml.YAMLToJSON(single)
	if err != nil {
		return nil, err
	}
	err = kubejson.Unmarshal(data, &value)
	return value, err
}

var notFinite = regexp.MustCompile(`(?i)^[-+]?\.(inf|nan)$`)

// unconvertible finds what well-formed YAML holds that JSON cannot.
func unconvertible(document place, err error) *syntaxError {
	found := &syntaxError{document.line, "invalid YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")}
	_ = document.walk(func(p place) error {
		if p.node.Tag == "!!float" && notFinite.MatchString(p.node.Value) {
			found = &syntaxError{p.line, "JSON has no number " + p.node.Value + "; if it is a string, put it in quotes"}
			return err
		}
		for pairs := p.content(yaml.MappingNode); len(pairs) > 1; pairs = pairs[2:] {
			if key := p.at(pairs[0]); key.node.Kind != yaml.ScalarNode || key.node.Tag == "!!null" {
				found = &syntaxError{key.line, "a key must be a string; put it in quotes"}
				return err
			}
		}
		return nil
	})
	return found
}

var (
	yamlMessage   = regexp.MustCompile(`(?s)^yaml: line (\d+): (.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// The parser counts its lines from 0, and the scanner below it from 1.
	parserProblem = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)|^found (undefined tag|duplicate %|incompatible YAML)`)
	// These show only further down, where something else starts.
	lateProblem = regexp.MustCompile(`^could not find expected ':'|^found unexpected (end of stream|document indicator)`)
	// YAML allows these only as escapes.
	controlCharacter = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\x{fffe}\x{ffff}]`)
)

// malformed finds the line of a syntax error.
func malformed(text []byte, err error) *syntaxError {
	line, problem := cutLine(err)
	switch anchor := unknownAnchor.FindStringSubmatch(problem); {
	case parserProblem.MatchString(problem):
		line++
	case lateProblem.MatchString(problem):
		line = unfinishedToken(text)
	case anchor != nil:
		line = lineAt(text, bytes.Index(text, []byte("*"+anchor[1])))
	case strings.HasPrefix(problem, "control characters"):
		if found := controlCharacter.FindIndex(text); found != nil {
			line = lineAt(text, found[0])
		}
	}
	last := lineAt(text, len(bytes.TrimRight(text, " \t\n")))
	return &syntaxError{min(max(line, 1), last), "invalid YAML: " + cmp.Or(plainWords[problem], problem)}
}

// unfinishedToken returns the line on which the token began that the scanner gave
// up on. Version 3 reports that unless it is the first line, so one is put before.
func unfinishedToken(text []byte) int {
	for trees := yaml.NewDecoder(io.MultiReader(strings.NewReader("\n"), bytes.NewReader(text))); ; {
		if err := trees.Decode(new(yaml.Node)); err != nil {
			line, _ := cutLine(err)
			return line - 1
		}
	}
}

func cutLine(err error) (line int, problem string) {
	match := yamlMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return 0, strings.TrimPrefix(err.Error(), "yaml: ")
	}
	line, _ = strconv.Atoi(match[1])
	return line, match[2]
}

// plainWords replace the library's most common messages.
var plainWords = map[string]string{
	"did not find expected key":                             "this does not continue the mapping above; check its indentation and quotes",
	"did not find expected '-' indicator":                   "this does not continue the list above; check its indentation and quotes",
	"mapping values are not allowed in this context":        `unexpected ":"; check the indentation and the line above, or put the value in quotes`,
	"could not find expected ':'":                           `want "key: value", with a space after the colon`,
	"did not find expected ',' or ']'":                      "a comma is missing, or a [ is not closed on this line or above",
	"did not find expected ',' or '}'":                      "a comma is missing, or a { is not closed on this line or above",
	"found character that cannot start any token":           "a tab, or a value that starts with @, % or ` and needs quotes",
	"found unexpected end of stream":                        "a quote is never closed",
	"found unexpected document indicator":                   "a quote is never closed",
	"did not find expected alphabetic or numeric character": "a value that starts with * or & needs quotes",
}
