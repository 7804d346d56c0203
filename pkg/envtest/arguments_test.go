package envtest_test

import (
	"strings"
	"testing"

	"github.com/vane/vane/pkg/envtest"
)

func TestArgumentsChangeTheDefaults(t *testing.T) {
	none := envtest.EmptyArguments
	for name, test := range map[string]struct {
		args *envtest.Arguments
		want string
	}{
		"untouched":               {none(), "--k=default"},
		"append":                  {none().Append("k", "a").Append("k", "b"), "--k=default --k=a --k=b"},
		"append a new flag":       {none().Append("a", "1"), "--a=1 --k=default"},
		"append without defaults": {none().AppendNoDefaults("k", "a").Append("k", "b"), "--k=a --k=b"},
		"set":                     {none().Append("k", "a").Set("k", "b"), "--k=b"},
		"disable":                 {none().Disable("k"), ""},
		"append after disable":    {none().Disable("k").Append("k", "a"), "--k=a"},
		"enable":                  {none().Enable("k"), "--k"},
		"copy a setting":          {none().SetRaw("k", none().Set("other", "a").Get("other")), "--k=a"},
	} {
		if got := strings.Join(test.args.AsStrings(map[string][]string{"k": {"default"}}), " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
