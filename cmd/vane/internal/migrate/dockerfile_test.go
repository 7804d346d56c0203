package migrate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var dockerfileCases = map[string]struct {
	dockerfile string
	checkout   string
	vendored   bool
	wantLines  []int
}{
	"current Go":       {dockerfile: "FROM golang:1.26\nFROM golang:1.26.2-alpine\nFROM golang\nFROM alpine:1.2\nRUN go build"},
	"old Go":           {dockerfile: "from --platform=$P docker.io/library/golang:1.25 AS b\nFROM golang:1.26.1", wantLines: []int{1, 2}},
	"old Go by ARG":    {dockerfile: "ARG V=\"1.9\"\nARG I=golang:${V}\nFROM $I\nFROM golang:${W:-1.24}", wantLines: []int{3, 4}},
	"fetched Go":       {dockerfile: "FROM golang:1.24\nENV GOTOOLCHAIN=auto"},
	"checkout outside": {dockerfile: "FROM golang\nCOPY . .\nRUN A=1 \\\n go build\nRUN go test", checkout: "../vane", wantLines: []int{3}},
	"checkout late":    {dockerfile: "FROM golang\nCOPY go.mod .\nRUN go mod download\nCOPY . .", checkout: "lib/vane", wantLines: []int{3}},
	"checkout copied":  {dockerfile: "FROM golang\nCOPY [\"lib/\", \"lib/\"]\nRUN go mod download", checkout: "lib/vane"},
	"vendored":         {dockerfile: "FROM golang\nCOPY . .\nRUN go build", checkout: "/vane", vendored: true},
	"vendored, loaded": {dockerfile: "FROM golang\nCOPY . .\nRUN go mod download", checkout: "/vane", vendored: true, wantLines: []int{3}},
	"builds no Go":     {dockerfile: "FROM scratch\nCOPY manager /", checkout: "/vane"},
}

func blamedLines(t *testing.T, dockerfile []byte, needs imageNeeds) []int {
	var lines []int
	for _, reason := range checkDockerfile(dockerfile, needs) {
		var line int
		if _, err := fmt.Sscanf(reason, "%d:", &line); err != nil {
			t.Fatalf("no line number in %q", reason)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestCheckDockerfileBlamesTheLinesThatWouldFail(t *testing.T) {
	for name, test := range dockerfileCases {
		for _, style := range []textStyle{{}, {bom: true, crlf: true}} {
			got := blamedLines(t, style.restore([]byte(test.dockerfile)), imageNeeds{"1.26.2", test.checkout, test.vendored})
			if !slices.Equal(got, test.wantLines) {
				t.Errorf("%s, %+v: got lines %v, want %v", name, style, got, test.wantLines)
			}
		}
	}
}

func FuzzCheckDockerfileBlamesLinesThatExist(f *testing.F) {
	for _, test := range dockerfileCases {
		f.Add(test.dockerfile, test.checkout)
	}
	f.Fuzz(func(t *testing.T, dockerfile, checkout string) {
		for _, line := range blamedLines(t, []byte(dockerfile), imageNeeds{goVersion: "1.26.2", checkout: checkout}) {
			if line < 1 || line > strings.Count(dockerfile, "\n")+1 {
				t.Errorf("line %d does not exist", line)
			}
		}
	})
}
