package generate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxTemplateName leaves room in a label value for what makes a workload's name unique.
const maxTemplateName = 50

// Template is one application's Pod template.
type Template struct {
	Name     string                 `json:"name"`
	Template corev1.PodTemplateSpec `json:"template"`
}

// ParseTemplates reads one JSON object a line, each with a name and a template.
// It skips blank lines and other keys.
func ParseTemplates(data []byte) ([]Template, error) {
	var templates []Template
	for i, line := range bytes.Split(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		t, err := parseTemplate(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		templates = append(templates, t)
	}
	if len(templates) == 0 {
		return nil, errors.New("there is no template in it")
	}
	return templates, nil
}

func parseTemplate(line []byte) (Template, error) {
	var t Template
	if err := json.Unmarshal(line, &t); err != nil {
		return t, err
	}
	if problems := validation.IsDNS1123Label(t.Name); len(problems) > 0 {
		return t, fmt.Errorf("name %q: %s", t.Name, strings.Join(problems, "; "))
	}
	if len(t.Name) > maxTemplateName {
		return t, fmt.Errorf("name %q is longer than %d characters", t.Name, maxTemplateName)
	}
	if len(t.Template.Spec.Containers) == 0 {
		return t, fmt.Errorf("%s has no template.spec.containers", t.Name)
	}
	return t, nil
}
