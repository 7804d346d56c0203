package webhook

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// devVariable is how `vane dev` tells a server where its cluster calls webhooks: PORT,CERT_DIR.
const devVariable = "VANE_DEV_WEBHOOKS"

// underDev returns the options that are in force when devVariable has this value.
// The variable names no host, so it can only move a server to loopback.
func (o *Options) underDev(value string) (*Options, error) {
	if value == "" {
		return o, nil
	}
	portText, certDir, _ := strings.Cut(value, ",")
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || certDir == "" {
		return nil, fmt.Errorf("%s is %q; want the PORT,CERT_DIR that `vane dev` printed", devVariable, value)
	}
	logger().Info("Serving the local cluster of `vane dev`, since " + devVariable + " is set")
	local := &Options{Host: "127.0.0.1", Port: int(port), SelfManaged: o.SelfManaged, WebhookMux: o.WebhookMux}
	if local.SelfManaged == nil { // which is left to work as it will in production, permissions and all
		local.CertDir = certDir
	}
	local.TLSOpts = append(slices.Clone(o.TLSOpts), func(config *tls.Config) {
		config.Certificates, config.GetCertificate, config.GetConfigForClient = nil, nil, nil
		config.ClientAuth = tls.NoClientCert
	})
	local.setDefaults()
	return local, nil
}
