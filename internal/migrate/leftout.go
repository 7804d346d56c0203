package migrate

const guide = "docs/migrating.md in Vane"

// leftOut holds the way out for each part of controller-runtime that Vane
// lacks. The guide lists the same names, and a test keeps the two in step.
var leftOut = map[string]string{
	"pkg/runtime/inject": "Pass the client, scheme or decoder to your type when you construct it.",
}

func insteadOf(name string) string {
	if wayOut, ok := leftOut[name]; ok {
		return wayOut
	}
	return "For what to use instead, see " + guide + "."
}
