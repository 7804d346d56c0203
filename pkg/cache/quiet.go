package cache

import "github.com/vane/vane/internal/informer"

var _ informer.Group = (*informerCache)(nil)

// AllInformers lets package faulttest see when the cache is quiet.
func (c *informerCache) AllInformers() (all []*informer.Informer) {
	for _, inf := range c.currentInformers() {
		all = append(all, inf.Informer)
	}
	return all
}
