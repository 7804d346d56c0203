// Package setup has the flags and certificates that the servers of a local cluster get by
// default. Package envtest lets its users change them, and Vane's own tests take them as they are.
package setup

import (
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/pki"
)

// ServiceRange is where Services get their addresses.
const ServiceRange = "10.0.0.0/16"

// Flags are the values of a program's flags, by their names without dashes.
type Flags = map[string][]string

// Etcd returns etcd's flags, and the URLs that answer once it is ready.
func Etcd(clients *url.URL, dataDir string, disposable bool) (flags Flags, ready []string) {
	flags = Flags{
		"data-dir":              {dataDir},
		"listen-client-urls":    {clients.String()},
		"advertise-client-urls": {clients.String()},
		"listen-peer-urls":      {"http://" + net.JoinHostPort(controlplane.Loopback, "0")},
	}
	if disposable {
		flags["unsafe-no-fsync"] = []string{"true"}
	}
	return flags, []string{clients.JoinPath("health").String()}
}

// APIServer does the same for a kube-apiserver at the URL self, and writes its files to certDir.
// The authority signs its certificate and the tokens of service accounts, so both stay valid
// for a later server with the same authority.
func APIServer(self, etcd *url.URL, certDir string, authority *pki.CA) (flags Flags, ready []string, err error) {
	cert, key := filepath.Join(certDir, "apiserver.crt"), filepath.Join(certDir, "apiserver.key")
	signingKey := filepath.Join(certDir, "service-accounts.key")
	if err := errors.Join(WriteServingPair(authority, cert, key, self.Hostname()), os.WriteFile(signingKey, authority.KeyPEM, 0o600)); err != nil {
		return nil, nil, err
	}
	// The server reports ready a moment before it has made its own namespaces.
	for _, path := range []string{"readyz", "api/v1/namespaces/default", "api/v1/namespaces/kube-system"} {
		ready = append(ready, self.JoinPath(path).String())
	}
	bind := self.Hostname()
	if bind == "localhost" { // the flag takes only IP addresses
		bind = controlplane.Loopback
	}
	return Flags{
		"etcd-servers":                     {etcd.String()},
		"bind-address":                     {bind},
		"secure-port":                      {self.Port()},
		"cert-dir":                         {certDir},
		"tls-cert-file":                    {cert},
		"tls-private-key-file":             {key},
		"service-account-issuer":           {self.String()},
		"service-account-key-file":         {signingKey},
		"service-account-signing-key-file": {signingKey},
		"authorization-mode":               {"RBAC"},
		"allow-privileged":                 {"true"},
		"service-cluster-ip-range":         {ServiceRange},
		// With this plugin, no Pod can be made until its service account exists.
		"disable-admission-plugins": {"ServiceAccount"},
		// Left to itself, the server looks for a default route and fails offline.
		// Endpoints may not hold a loopback address, so it publishes none.
		"advertise-address":        {controlplane.Loopback},
		"endpoint-reconciler-type": {"none"},
		// Without this, one open watch delays the shutdown by a minute.
		"shutdown-send-retry-after": {"true"},
	}, ready, nil
}

// Validity outlasts any cluster that somebody leaves running.
func Validity() pki.Validity { return pki.ValidFor(365 * 24 * time.Hour) }

// WriteServingPair saves a certificate for loopback and for those hosts that are not empty.
func WriteServingPair(authority *pki.CA, certFile, keyFile string, hosts ...string) error {
	hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
	pair, err := authority.IssueServing(append(hosts, "localhost", controlplane.Loopback, "::1"), Validity())
	if err != nil {
		return err
	}
	return pair.WriteFiles(certFile, keyFile)
}
