package migrate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const build = "\nCOPY . .\nRUN go build\n"

var dockerfileCases = map[string]struct {
	dockerfile string
	checkout   string
	vendored   bool
	wantLines  []int
}{
	"current Go":       {dockerfile: "FROM golang:1.26" + build + "FROM golang:1.26.2-alpine" + build + "FROM golang" + build + "FROM alpine:1.24" + build},
	"old Go":           {dockerfile: "from --platform=$P docker.io/library/golang:1.25 AS b" + build + "FROM golang:1.26.1" + build + "RUN make", wantLines: []int{1, 4}},
	"old Go by ARG":    {dockerfile: "ARG V=\"1.25\"\nARG I=golang:${V}\nFROM $I" + build + "FROM golang:${W:-1.24}" + build, wantLines: []int{3, 6}},
	"old Go as a base": {dockerfile: "FROM golang:1.25 AS base\nCOPY go.* ./\nFROM base\nRUN A=1 make", wantLines: []int{1}},
	"mounted source":   {dockerfile: "FROM golang:1.25\nRUN --mount=target=. go build\nFROM golang:1.25\nRUN --mount=target=/go,type=cache go build", wantLines: []int{1}},
	"exec form":        {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN [\"go\", \"build\"]", wantLines: []int{1}},
	"here-document":    {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN <<-'EOT' bash\nset -e\nmake\n\tEOT\nFROM golang:1.25" + build, wantLines: []int{1, 7}},
	"inner comment":    {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN A=1 \\\n # static\n\n go build", wantLines: []int{1}},
	"commented out":    {dockerfile: "FROM golang:1.25\n# RUN a \\" + build, wantLines: []int{1}},
	"built from above": {dockerfile: "FROM golang:1.25\nCOPY operator/ .\nRUN hack/build.sh", wantLines: []int{1}},
	"too old already":  {dockerfile: "FROM golang:1.23" + build, checkout: "../vane"},
	"fetched Go":       {dockerfile: "FROM golang:1.24\nENV GOTOOLCHAIN=auto" + build},
	"checkout outside": {dockerfile: "FROM golang\nCOPY . .\nRUN A=1 \\\n go build\nRUN go test", checkout: "../vane", wantLines: []int{3}},
	"checkout late":    {dockerfile: "FROM golang\nCOPY go.mod .\nRUN go mod download\nCOPY . .", checkout: "lib/vane", wantLines: []int{3}},
	"checkout copied":  {dockerfile: "FROM golang\nCOPY [\"go.mod\", \"lib/\", \"./\"]\nRUN go mod download", checkout: "lib/vane"},
	"vendored":         {dockerfile: "FROM golang" + build, checkout: "/vane", vendored: true},
	"vendored, loaded": {dockerfile: "FROM golang\nCOPY . .\nRUN go mod download", checkout: "/vane", vendored: true, wantLines: []int{3}},
	"builds no Go":     {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN apk add make", checkout: "/vane"},
	"published tool":   {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN go install example.com/tool@v1.0.0", checkout: "/vane"},
	"cloned module":    {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN git clone $URL x && cd x && make", checkout: "/vane"},
	"copied module":    {dockerfile: "FROM golang:1.25\nCOPY tools/ .\nCOPY --from=x . .\nRUN go build", checkout: "/vane"},
	"nested module":    {dockerfile: "FROM golang:1.25\nCOPY . .\nRUN go build -C ./tools\nWORKDIR /src/tools\nRUN go build", checkout: "/vane"},
}

// blamedLines checks the Dockerfile of a module that moves from Go 1.24 to
// 1.26.2, and has a module in tools/ that stays as it is.
func blamedLines(t *testing.T, dockerfile []byte, checkout string, vendored bool) []int {
	needs := imageNeeds{goBefore: "1.24.0", goAfter: "1.26.2", goMod: "operator/go.mod", checkout: checkout, vendored: vendored}
	var lines []int
	for _, reason := range checkDockerfile(dockerfile, map[string]imageNeeds{".": needs, "tools": {}}) {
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
			got := blamedLines(t, style.restore([]byte(test.dockerfile)), test.checkout, test.vendored)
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
		for _, line := range blamedLines(t, []byte(dockerfile), checkout, false) {
			if line < 1 || line > strings.Count(dockerfile, "\n")+1 {
				t.Errorf("line %d does not exist", line)
			}
		}
	})
}
