package envtest

import (
	"fmt"
	"os"
	"strconv"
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
