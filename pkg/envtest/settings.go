package envtest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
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

// SetupEnvtestDefaultBinaryAssetsDirectory returns the directory under which
// the setup-envtest tool keeps its downloads.
func SetupEnvtestDefaultBinaryAssetsDirectory() (string, error) {
	const name = "kubebuilder-envtest"
	var base string
	var err error
	switch runtime.GOOS {
	case "windows":
		base, err = os.UserCacheDir() // %LocalAppData%
	case "darwin":
		if base, err = os.UserConfigDir(); err == nil { // ~/Library/Application Support
			return filepath.Join(base, "io.kubebuilder.envtest"), nil
		}
	default:
		if base = os.Getenv("XDG_DATA_HOME"); base == "" {
			base, err = os.UserHomeDir()
			base = filepath.Join(base, ".local", "share")
		}
	}
	if err != nil {
		return "", fmt.Errorf("find setup-envtest's directory: %w", err)
	}
	return filepath.Join(base, name), nil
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
