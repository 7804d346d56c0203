package informer

// OutlastGrace makes it seem that the watch has been forbidden for a long time.
func (p *Partition) OutlastGrace() {
	h := p.health.Load()
	older := *h
	older.denied = h.denied.Add(-forbiddenGrace)
	p.health.CompareAndSwap(h, &older)
}
