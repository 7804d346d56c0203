package sharding

import (
	"context"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/replica/handover"
)

// This file is what a member does between being granted a slot and reconciling in it.

// openSlots opens new slots once the caches show what their last holders wrote, and tells
// the handler of the slots that come and go.
func (m *membership) openSlots(ctx context.Context, handler Handler) {
	config := m.group.config
	var used slots.Set // the slots that the handler takes to be ours
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.granted:
		}
		var written handover.Versions
		var gaining bool
		var inUse, preparing slots.Set
		m.with(func(s *slotState) {
			written, gaining = s.prepare()
			inUse, preparing = s.inUse(), s.preparing
		})
		// This comes first, so that a slot which has left and come back is listed again.
		m.cache(inUse)
		m.cache(inUse.With(preparing))
		if lost := used.Without(inUse); !lost.Empty() {
			used = used.Without(lost)
			handler.Lost()
		}
		if !gaining || !m.awaitCache(ctx) {
			continue
		}
		err := handover.Reach(ctx, config.Caches(), written)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			config.Log.Error(err, "A cache has not caught up with the last holders of new slots; its next read will try again")
		}
		var gained slots.Set
		m.with(func(s *slotState) { gained = s.prepared() })
		if !gained.Empty() {
			m.logGain(gained)
			used = used.With(gained)
			handler.Gained(ctx, gained)
		}
	}
}

func (m *membership) logGain(gained slots.Set) {
	log := m.group.config.Log.WithValues("lease", m.name)
	if m.group.format == byNamespace { // How many slots there are says nothing of the namespaces in them.
		log.Info("Took over slots", "hashRanges", gained.String())
	} else {
		log.Info("Took over slots", "count", gained.Len())
	}
}

// cache has the Share, if there is one, hold those slots.
func (m *membership) cache(wanted slots.Set) {
	if n := m.group.config.ByNamespace; n != nil && wanted != m.cached {
		m.cached = wanted
		n.Share.Hold(wanted)
	}
}

// awaitCache waits until the Share, if there is one, has listed the slots that are being prepared, and
// reports whether any of them is still ours. Meanwhile it drops all slots that are taken back.
func (m *membership) awaitCache(ctx context.Context) bool {
	n := m.group.config.ByNamespace
	if n == nil {
		return true
	}
	defer signal(m.granted) // openSlots has yet to see what is read from it here
	listing, cancel := context.WithTimeout(ctx, n.ListTimeout)
	defer cancel()
	listed := make(chan error, 1)
	go func() { listed <- n.Share.Await(listing) }()
	for done := false; ; {
		select {
		case <-m.granted:
		case err := <-listed:
			done = true
			if err != nil && ctx.Err() == nil {
				m.group.config.Log.Error(err, "This replica has not listed all kinds in its new namespaces, and starts work there without them. "+
					"Until it has, their reads go to the API server and their events wait", "waited", n.ListTimeout)
			}
		}
		var inUse, preparing slots.Set
		m.with(func(s *slotState) { inUse, preparing = s.inUse(), s.preparing })
		if ctx.Err() != nil {
			preparing = slots.Set{}
		}
		m.cache(inUse.With(preparing))
		if done {
			return !preparing.Empty()
		}
	}
}
