// Package config stands in for controller-runtime's package of the same path,
// which this module must not require. It treats --kubeconfig as that was seen to.
package config

import (
	"cmp"
	"flag"
	"os"
)

// Init does what the library does when it is initialised, and returns a function
// that tells which kubeconfig it would load.
func Init(fs *flag.FlagSet) func() string {
	var path *string
	if defined := fs.Lookup("kubeconfig"); defined == nil {
		path = fs.String("kubeconfig", "", "")
	} else {
		path = new(defined.Value.String())
	}
	return func() string { return cmp.Or(*path, os.Getenv("KUBECONFIG")) }
}

// Forward calls Vane from this package's path, as the drop-in does.
func Forward(call func()) { call() }
