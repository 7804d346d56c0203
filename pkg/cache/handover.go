package cache

import "github.com/vane/vane/internal/replica/handover"

var _ handover.Cache = (*informerCache)(nil)

func (c *informerCache) Watches() (watches []handover.Watch) {
	if !c.hasStarted() {
		return nil
	}
	for _, inf := range c.currentInformers() {
		if !inf.key.private {
			watches = append(watches, inf.Watches()...)
		}
	}
	return watches
}
