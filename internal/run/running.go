package run

// Running reports whether r is the record of a reconcile that has not returned.
func (r *Record) Running() bool { return r != nil }
