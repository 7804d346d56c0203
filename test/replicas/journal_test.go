//go:build unix

package replicas

import (
	"strings"
	"testing"
	"time"

	"github.com/vane/vane/test/replicas/operator"
)

func TestEachFaultShowsInTheJournals(t *testing.T) {
	const renewDeadline = 5 * time.Second
	at := func(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }
	renewal := func(seconds int) operator.Entry {
		return operator.Entry{Step: operator.Renewed, Key: operator.ElectionID, At: at(seconds), Answered: at(seconds)}
	}
	do := func(s operator.Step, seconds int, version string) operator.Entry {
		return operator.Entry{Step: s, Run: 1, Key: operator.Solo + "-0", At: at(seconds), Version: version}
	}
	for want, journals := range map[string][2][]operator.Entry{
		"had no lease":     {{do(operator.Began, 1, "")}},
		"passed the fence": {{renewal(0), do(operator.Began, 1, ""), renewal(8), do(operator.Sent, 9, "")}},
		"overlaps":         {{renewal(0), do(operator.Began, 1, ""), do(operator.Ended, 3, "")}, {renewal(1), do(operator.Began, 2, "")}},
		"read version 6":   {{renewal(0), do(operator.Began, 1, ""), do(operator.Stored, 2, "7"), do(operator.Ended, 3, "")}, {renewal(4), do(operator.Began, 5, ""), do(operator.Read, 5, "6")}},
	} {
		faults, _ := faultsIn(append(turnsIn("a", operator.ByKey, journals[0], renewDeadline), turnsIn("b", operator.ByKey, journals[1], renewDeadline)...))
		if len(faults) != 1 || !strings.Contains(faults[0], want) {
			t.Errorf("got %q, want one fault with %q", faults, want)
		}
	}
}
