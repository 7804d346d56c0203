package hooks

// readCaches are the caches that a reconcile has read from. Most read from one, which costs no allocation.
type readCaches struct {
	first Cache
	more  []Cache
}
