package fleet

import (
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyNewCredentialsKeepACluster(t *testing.T) {
	for name, c := range map[string]struct {
		authority string
		change    func(*rest.Config)
		kept      bool
	}{
		"a token":                      {"ca", func(c *rest.Config) { c.BearerToken = "new" }, true},
		"a certificate":                {"ca", func(c *rest.Config) { c.CertData = []byte("new") }, true},
		"a token, with no authority":   {"", func(c *rest.Config) { c.BearerToken = "new" }, true},
		"a proxy to the same server":   {"ca", func(c *rest.Config) { c.Proxy = http.ProxyFromEnvironment }, true},
		"a proxy to an unknown server": {"", func(c *rest.Config) { c.Proxy = http.ProxyFromEnvironment }, false},
		"an authority":                 {"ca", func(c *rest.Config) { c.CAData = []byte("new") }, false},
		"a server name":                {"ca", func(c *rest.Config) { c.ServerName = "new" }, false},
		"a path":                       {"ca", func(c *rest.Config) { c.Host += "/clusters/new" }, false},
		"a QPS":                        {"ca", func(c *rest.Config) { c.QPS = 7 }, false},
	} {
		old := &rest.Config{Host: "https://eu.invalid", BearerToken: "old", TLSClientConfig: rest.TLSClientConfig{CAData: []byte(c.authority)}}
		changed := rest.CopyConfig(old)
		c.change(changed)
		if kept := differOnlyInCredentials(old, changed); kept != c.kept {
			t.Errorf("after the change of %s, kept is %v", name, kept)
		}
	}
}
