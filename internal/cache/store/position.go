package store

// Shows reports whether reads show every change up to v, by the watch or by a refresh.
func (s *Store) Shows(v Version) bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	return v.Ordered() && !s.plain() && v <= max(s.position, s.floor(""))
}
