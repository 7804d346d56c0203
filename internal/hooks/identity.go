package hooks

import (
	"cmp"
	"net"
	"net/http"
	"reflect"
	"strings"

	"k8s.io/client-go/rest"
)

// Identity tells which cluster a connection leads to, as far as that can be known without
// asking. An address is no proof: a proxy may choose the cluster by the TLS server name,
// the credentials or a header, and a dialer may lead anywhere.
type Identity struct {
	// Name is what the program calls the cluster. It may be empty.
	Name string
	// InFleet says that it is a member of a fleet, which may be down at any time, and must fail alone.
	InFleet bool

	address string
	client  *http.Client // nil if it is yet to be made from the route
	route   *route       // nil if the program supplied the client, whose route is unknown
}

// route is what in a rest.Config can decide where a request ends.
type route struct {
	settings rest.Config
	// Two Values are equal if they hold the very same closure. Values that differ
	// may yet do the same, which costs only the certainty.
	code [4]reflect.Value
}

// Identify returns the identity of a connection. supplied is nil if the HTTP client
// is made from config.
func Identify(config *rest.Config, supplied *http.Client) *Identity {
	id := &Identity{address: addressOf(config), client: supplied}
	if supplied == nil {
		id.route = &route{
			settings: rest.Config{
				TLSClientConfig: config.TLSClientConfig, Impersonate: config.Impersonate,
				Username: config.Username, Password: config.Password,
				BearerToken: config.BearerToken, BearerTokenFile: config.BearerTokenFile,
				AuthProvider: config.AuthProvider, ExecProvider: config.ExecProvider,
			},
			code: [...]reflect.Value{
				reflect.ValueOf(config.Transport), reflect.ValueOf(config.WrapTransport),
				reflect.ValueOf(config.Dial), reflect.ValueOf(config.Proxy),
			},
		}
	}
	return id
}

// addressOf spells the server's URL in one way.
func addressOf(config *rest.Config) string {
	u, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return config.Host // no request will be made
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port) + strings.TrimRight(u.Path, "/")
}

// String returns the name, or else the address.
func (id *Identity) String() string { return cmp.Or(id.Name, id.address) }

// Match is how two identities compare.
type Match int

const (
	// Different clusters have different addresses, or different names in a fleet.
	Different Match = iota
	// PerhapsSame is one address, reached in two ways.
	PerhapsSame
	// Same is one address, reached in one way.
	Same
)

// Compare reports whether two connections lead to one cluster.
func (id *Identity) Compare(other *Identity) Match {
	switch {
	case id == other:
		return Same
	case id.address != other.address, id.InFleet && other.InFleet && id.Name != other.Name:
		return Different
	case id.client != nil && id.client == other.client:
		return Same
	case id.route != nil && other.route != nil && id.route.code == other.route.code && reflect.DeepEqual(id.route.settings, other.route.settings):
		return Same
	}
	return PerhapsSame
}
