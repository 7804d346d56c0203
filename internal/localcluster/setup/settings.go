package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// Settings are what envtest's environment variables say about the servers.
type Settings struct {
	// StartTimeout and StopTimeout limit each server, by default to a minute.
	StartTimeout, StopTimeout time.Duration
	// AttachOutput asks for the servers' logs.
	AttachOutput bool
}

// SettingsFromEnv reads the variables, and names each one that has a bad value.
func SettingsFromEnv() (Settings, error) {
	start, startErr := durationVariable("KUBEBUILDER_CONTROLPLANE_START_TIMEOUT")
	stop, stopErr := durationVariable("KUBEBUILDER_CONTROLPLANE_STOP_TIMEOUT")
	attach, attachErr := BoolVariable("KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT")
	return Settings{StartTimeout: cmp.Or(start, time.Minute), StopTimeout: cmp.Or(stop, time.Minute), AttachOutput: attach},
		errors.Join(startErr, stopErr, attachErr)
}

// BoolVariable reads an environment variable, which is false if it is not set.
func BoolVariable(name string) (bool, error) {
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
