package protocol

import "strconv"

// The operations of the case scale.
const (
	// IndexTypes adds a field index of the Secrets' types.
	IndexTypes Op = "index-types"
	// ListInNamespace returns the CPU time of a List of Query, in one of the first Count small namespaces.
	ListInNamespace Op = "list-in-namespace"
	// ListFirst returns the CPU time of a List with a limit of one.
	ListFirst Op = "list-first"
	// ListPages returns the CPU time to list everything in pages of Count.
	ListPages Op = "list-pages"
)

// Query is what a List selects, and how many objects it must find.
type Query struct {
	// Labels is a selector, and Type a Secret's. Either may be empty.
	Labels, Type string
	Matches      int
}

// SmallNamespaceSize is the number of objects in a small namespace.
const SmallNamespaceSize = 10

// SmallNamespace returns the name of the i-th.
func SmallNamespace(i int) string { return "team-" + strconv.Itoa(i) }
