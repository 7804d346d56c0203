package sharding

import "time"

// sighting is a member's Lease as it was read.
type sighting struct {
	report       report // zero if unreadable
	version      string
	replica      string
	leaseSeconds int32
}

// roster is a leader's judgement of which members may still be at work. It times a
// Lease from when it first saw it, and a member from when it sent its renewal, so
// the member always gives up first, and no two clocks need agree.
type roster map[string]*entry

type entry struct {
	standing
	expires time.Time
	over    bool // the member will never work again
}

// observe takes in the members' Leases and the table as they were at one moment, no
// later than now.
func (r roster) observe(leases map[string]sighting, t table, now time.Time) {
	expiry := func(s sighting) time.Time { return now.Add(time.Duration(s.leaseSeconds) * time.Second) }
	for name, s := range leases {
		if e := r[name]; e == nil || e.vanished || e.version != s.version {
			r[name] = &entry{standing: standing{sighting: s}, expires: expiry(s), over: s.report.left() || e != nil && e.over}
		}
	}
	for name, s := range t.Holders {
		if r[name] == nil {
			r[name] = &entry{standing: standing{sighting: sighting{leaseSeconds: s.LeaseSeconds}}}
		}
	}
	for name, e := range r {
		if _, present := leases[name]; present {
			continue
		}
		if !e.vanished {
			// It may have been renewed just before it was deleted.
			e.vanished, e.expires = true, expiry(e.sighting)
		}
		e.over = e.over || !now.Before(e.expires)
		if _, holds := t.Holders[name]; e.over && !holds {
			delete(r, name)
		}
	}
}

// depose ends the members that were fenced by an earlier term of the election, which
// saves waiting for a crashed leader twice. All that the roster knows must have been
// read while the caller led, and before its own member could say so.
func (r roster) depose() {
	for _, e := range r {
		e.over = e.over || e.report.Leader
	}
}

// removable returns the Leases to delete, each only if it still has that version. For
// one that has run out, that proves that it was not renewed: call removed then.
func (r roster) removable(t table, now time.Time) map[string]string {
	versions := map[string]string{}
	for name, e := range r {
		// While the table names it, the Lease tells the next leader that it has left.
		_, holds := t.Holders[name]
		if !e.vanished && (e.over && !holds || !e.over && !now.Before(e.expires)) {
			versions[name] = e.version
		}
	}
	return versions
}

func (r roster) removed(name string) {
	if e := r[name]; e != nil {
		e.over = true
	}
}

// members returns those that may still be at work, and those whose report says that they aren't.
func (r roster) members() map[string]standing {
	members := map[string]standing{}
	for name, e := range r {
		if !e.over || e.report.left() {
			members[name] = e.standing
		}
	}
	return members
}

// untilExpiry returns the time until the next Lease runs out, or limit if that is less.
func (r roster) untilExpiry(now time.Time, limit time.Duration) time.Duration {
	for _, e := range r {
		if left := e.expires.Sub(now); !e.over && left > 0 {
			limit = min(limit, left)
		}
	}
	return limit
}
