package config

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
)

// KubeconfigFlagName is the name of the flag that points at a kubeconfig file.
const KubeconfigFlagName = "kubeconfig"

var kubeconfig kubeconfigFlag

func init() {
	RegisterFlags(flag.CommandLine)
}

// RegisterFlags defines --kubeconfig on fs, or on flag.CommandLine if fs is nil.
// If fs already has that flag, [GetConfig] follows its value instead.
func RegisterFlags(fs *flag.FlagSet) {
	if fs == nil {
		fs = flag.CommandLine
	}
	kubeconfig.register(fs)
}

// kubeconfigFlag is the value of --kubeconfig, shared with any controller-runtime
// in the same binary. Whichever package is initialised first defines the flag.
//
// If that is controller-runtime, we keep its flag.Value and read it when needed.
// If it is Vane, controller-runtime copies our value once, before parsing, and
// then ignores the flag. Its next choice is $KUBECONFIG, so when we have seen it
// take that copy, and only then, setting the flag sets the variable too.
type kubeconfigFlag struct {
	mu      sync.Mutex
	path    string
	first   flag.Value   // of the first flag that we met, ours or foreign
	foreign []flag.Value // flags that others defined, oldest first
	copied  bool         // controller-runtime holds a copy of path
}

func (k *kubeconfigFlag) register(fs *flag.FlagSet) {
	existing := fs.Lookup(KubeconfigFlagName)
	if existing == nil {
		fs.Var(k.value(), KubeconfigFlagName, "the `path` of a kubeconfig file; not needed inside a cluster")
		return
	}
	if existing.Value != flag.Value(k) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.foreign = append(k.foreign, existing.Value)
		if k.first == nil {
			k.first = existing.Value
		}
	}
}

// value returns what a new flag should set: the first one defined in the process,
// which is the only one that both libraries follow.
func (k *kubeconfigFlag) value() flag.Value {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.first == nil {
		k.first = k
	}
	return k.first
}

// get returns the path that was given in any flag set.
func (k *kubeconfigFlag) get() string {
	k.mu.Lock()
	path, foreign := k.path, k.foreign
	k.mu.Unlock()
	if path != "" {
		return path
	}
	for _, value := range slices.Backward(foreign) {
		if path := value.String(); path != "" {
			return path
		}
	}
	return ""
}

// Set implements flag.Value. pflag calls it too, for a flag that it took over.
func (k *kubeconfigFlag) Set(path string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.copied && path != "" {
		if strings.ContainsRune(path, os.PathListSeparator) {
			return fmt.Errorf("a path with %q can't be shared with controller-runtime through $KUBECONFIG", os.PathListSeparator)
		}
		if err := os.Setenv(clientcmd.RecommendedConfigPathEnvVar, path); err != nil {
			return fmt.Errorf("share the path with controller-runtime: %w", err)
		}
	}
	k.path = path
	return nil
}

// String implements flag.Value.
func (k *kubeconfigFlag) String() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.copied = k.copied || calledByControllerRuntime()
	return k.path
}

// Get implements flag.Getter, as the standard string flags do.
func (k *kubeconfigFlag) Get() any { return k.String() }

// Type makes pflag treat the flag as a string.
func (k *kubeconfigFlag) Type() string { return "string" }

// calledByControllerRuntime looks only at the direct caller of String. The drop-in
// has the same path, and is further up the stack when it forwards RegisterFlags.
func calledByControllerRuntime() bool {
	var caller [1]uintptr
	runtime.Callers(3, caller[:]) // past Callers, this function and String
	frame, _ := runtime.CallersFrames(caller[:]).Next()
	return strings.Contains(frame.Function, "/controller-runtime/pkg/client/config.")
}
