package manager_test

import (
	"testing"

	"github.com/vane/vane/internal/testing/testenv"
)

func TestLateControllerTakesOverTheOpenNamespaces(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	p := w.join(func(*peer) {})
	w.settle(p)
	p.awaitNote("no controller is Sharded")
	must(t, p.configMaps().Sharded().Complete(logging("late")))
	for _, ns := range w.names {
		p.awaitRun("late ran "+ns+"/app", "take over")
	}
	must(t, p.stop(t))
	p.wantNoNote(`"error"=`)
}
