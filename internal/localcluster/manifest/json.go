package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

func splitJSON(file place, text []byte) ([]topValue, *syntaxError) {
	var values []topValue
	tree := jsonTree{tokens: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	tree.tokens.UseNumber()
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			end := len(bytes.TrimRight(text, " \t\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				end = int(syntax.Offset) - 1
			}
			return nil, &syntaxError{lineAt(text, end), "invalid JSON: " + err.Error()}
		}
		v := topValue{place: file.at(tree.next())}
		if err := kubejson.Unmarshal(raw, &v.value); err != nil {
			return nil, &syntaxError{v.place.line, err.Error()}
		}
		values = append(values, v)
	}
}

// A jsonTree gives valid JSON the syntax tree that YAML has. The YAML parser
// cannot, since it refuses some of JSON's escapes, and values in a row.
type jsonTree struct {
	tokens *json.Decoder
	text   []byte
	// Where the last token ended.
	offset int64
	line   int
}

func (t *jsonTree) token() json.Token {
	token, _ := t.tokens.Token() // the value has been decoded before
	end := t.tokens.InputOffset()
	t.line += bytes.Count(t.text[t.offset:end], []byte("\n"))
	t.offset = end
	return token
}

func (t *jsonTree) next() *yaml.Node {
	token := t.token()
	node := &yaml.Node{Line: t.line}
	switch token {
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
	default:
		node.Kind, node.Value = yaml.ScalarNode, fmt.Sprint(token)
		return node
	}
	for t.tokens.More() {
		node.Content = append(node.Content, t.next())
	}
	t.token()
	return node
}
