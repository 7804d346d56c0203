package cache

import (
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/listwatch"
)

// connect returns what gives each watch its connection to the server.
//
// A QPS in config holds for each watch apart, so that kinds don't wait for each other's
// lists. Without one there is no limit: client-go's default of 5 a second would hold up
// the reads that check a write, and all the namespaces of a NamespaceSelector.
func connect(config *rest.Config, httpClient *http.Client) (func() (*listwatch.Server, error), error) {
	if config = rest.CopyConfig(config); config.QPS == 0 {
		config.QPS = -1
	}
	shared, err := listwatch.NewServer(config, httpClient)
	return func() (*listwatch.Server, error) {
		if config.QPS < 0 || config.RateLimiter != nil {
			return shared, nil
		}
		return listwatch.NewServer(config, httpClient)
	}, err
}
