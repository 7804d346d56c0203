package hooks

import (
	"context"
	"net"
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

func TestIdentitiesCompareByAddressAndRoute(t *testing.T) {
	tunnel := func(to string) func(context.Context, string, string) (net.Conn, error) {
		return func(context.Context, string, string) (net.Conn, error) { return nil, net.UnknownNetworkError(to) }
	}
	base := &rest.Config{Host: "https://x", BearerToken: "a", Dial: tunnel("a")}
	for name, c := range map[string]struct {
		change func(*rest.Config)
		want   Match
	}{
		"a copy":                {func(*rest.Config) {}, Same},
		"the default port":      {func(c *rest.Config) { c.Host = "https://x:443" }, Same},
		"capitals and a slash":  {func(c *rest.Config) { c.Host = "https://X/" }, Same},
		"limits and user agent": {func(c *rest.Config) { c.QPS, c.UserAgent = 7, "other" }, Same},
		"another token":         {func(c *rest.Config) { c.BearerToken = "b" }, PerhapsSame},
		"another server name":   {func(c *rest.Config) { c.ServerName = "b" }, PerhapsSame},
		"another certificate":   {func(c *rest.Config) { c.CertData = []byte("b") }, PerhapsSame},
		"another tunnel":        {func(c *rest.Config) { c.Dial = tunnel("b") }, PerhapsSame},
		"a wrapped transport":   {func(c *rest.Config) { c.Wrap(func(rt http.RoundTripper) http.RoundTripper { return rt }) }, PerhapsSame},
		"another port":          {func(c *rest.Config) { c.Host = "https://x:6443" }, Different},
		"another path":          {func(c *rest.Config) { c.Host = "https://x/clusters/b" }, Different},
	} {
		other := rest.CopyConfig(base)
		c.change(other)
		if got := Identify(base, nil).Compare(Identify(other, nil)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}

	one, another := &http.Client{}, &http.Client{}
	if got := Identify(base, one).Compare(Identify(&rest.Config{Host: "https://x:443"}, one)); got != Same {
		t.Errorf("one HTTP client: got %d", got)
	}
	if got := Identify(base, one).Compare(Identify(base, another)); got != PerhapsSame {
		t.Errorf("two HTTP clients: got %d", got)
	}
}
