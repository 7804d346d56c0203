package webhook_test

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/vane/vane/pkg/webhook"
)

func TestVaneDevsVariableTakesThePlaceOfWhatIsMeantForAPod(t *testing.T) {
	own := func(config *tls.Config) { config.Certificates = []tls.Certificate{newCA(t).TLS()} }
	for name, options := range map[string]webhook.Options{
		"files":   {Host: loopback, Port: freePort(t), CertDir: "/mounted", CertName: "a", KeyName: "b", ClientCAName: "c"},
		"TLSOpts": {Host: loopback, Port: freePort(t), TLSOpts: []func(*tls.Config){own}},
	} {
		t.Run(name, func(t *testing.T) {
			local, ca := optionsWithFiles(t)
			t.Setenv("VANE_DEV_WEBHOOKS", fmt.Sprintf("%d,%s", local.Port, local.CertDir))
			serve(t, options)
			_, err := get(urlOf(local.Port, "/protocol"), ca)
			must(t, err)
		})
	}
}

func TestVaneDevsVariableNamesNoHostAndEnablesNoServer(t *testing.T) {
	for _, value := range []string{"9443", "0,/certs", "localhost:9443,/certs"} {
		t.Setenv("VANE_DEV_WEBHOOKS", value)
		if err := webhook.NewServer(webhook.Options{Host: loopback}).Start(t.Context()); !strings.Contains(fmt.Sprint(err), "VANE_DEV_WEBHOOKS is") {
			t.Errorf("%s: got %v", value, err)
		}
		must(t, webhook.NewServer(webhook.Options{Port: -1}).Start(t.Context()))
	}
}
