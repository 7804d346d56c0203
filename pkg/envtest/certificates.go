package envtest

import (
	"slices"
	"time"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/pki"
)

// validity outlasts any cluster that somebody leaves running.
func validity() pki.Validity { return pki.ValidFor(365 * 24 * time.Hour) }

// writeServingPair saves a certificate for loopback and for those hosts that are not empty.
func writeServingPair(authority *pki.CA, certFile, keyFile string, hosts ...string) error {
	hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
	pair, err := authority.IssueServing(append(hosts, "localhost", controlplane.Loopback, "::1"), validity())
	if err != nil {
		return err
	}
	return pair.WriteFiles(certFile, keyFile)
}
