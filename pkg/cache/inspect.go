package cache

import "github.com/vane/vane/internal/informer"

// InspectInformers serves the inspector.
func (c *informerCache) InspectInformers() []*informer.Informer {
	var all []*informer.Informer
	for _, shared := range c.currentInformers() {
		all = append(all, shared.Informer)
	}
	return all
}
