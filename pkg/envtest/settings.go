package envtest

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/vane/vane/internal/localcluster/setup"
)

// StartTimeout and StopTimeout are the default limits for each server, in seconds.
const (
	StartTimeout = 60
	StopTimeout  = 60
)

const (
	defaultStartTimeout = StartTimeout * time.Second
	defaultStopTimeout  = StopTimeout * time.Second
)

// existingClusterVariable takes no other word for true, as controller-runtime takes
// none: a suite that has always had a local cluster must not get somebody's own.
func existingClusterVariable() (bool, error) {
	const name = "USE_EXISTING_CLUSTER"
	text := os.Getenv(name)
	if strings.EqualFold(text, "true") {
		return true, nil
	}
	meant, err := setup.BoolVariable(name)
	if meant {
		fmt.Fprintf(os.Stderr, "envtest: starting a local cluster, since %s is %q and not \"true\"\n", name, text)
	}
	return false, err
}
