package compress

// maxShared is the size of the largest base that an Origin offers. A reader who keeps
// a part of a base keeps all of it.
const maxShared = 16 << 10

// Origin tells which parts of an unpacked object are copies of memory that never
// changes, so that a reader can share that in place of making a copy of its own.
type Origin struct {
	// Object is what was unpacked, and Base what its Runs were copied from.
	Object, Base []byte
	// Runs are in the order of the object.
	Runs []Run
}

// Run says that Object[Start:End] stands in Base at From.
type Run struct{ Start, End, From int32 }
