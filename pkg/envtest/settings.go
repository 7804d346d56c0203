package envtest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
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
	meant, err := boolVariable(name)
	if meant {
		fmt.Fprintf(os.Stderr, "envtest: starting a local cluster, since %s is %q and not \"true\"\n", name, text)
	}
	return false, err
}

func boolVariable(name string) (bool, error) {
	text := os.Getenv(name)
	if text == "" {
		return false, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%s is %q; want true or false", name, text)
	}
	return value, nil
}

func durationVariable(name string) (time.Duration, error) {
	text := os.Getenv(name)
	if text == "" {
		return 0, nil
	}
	value, err := time.ParseDuration(text)
	if err != nil || value <= 0 {
		return 0, fmt.Errorf("%s is %q; want a positive duration such as 90s", name, text)
	}
	return value, nil
}
