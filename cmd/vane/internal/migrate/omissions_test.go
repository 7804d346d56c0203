package migrate

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGuideListsTheSameOmissions(t *testing.T) {
	data, err := os.ReadFile("../../../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	var got, want []string
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "| `pkg/") {
			got = append(got, strings.ReplaceAll(strings.TrimSpace(line), "`", ""))
		}
	}
	for _, omission := range omissions {
		want = append(want, "| "+strings.Join(omission.names, ", ")+" | "+omission.wayOut+" |")
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the tables differ (-code +guide):\n%s", diff)
	}
}
