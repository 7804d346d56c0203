package children

import (
	"regexp"
	"runtime/debug"
)

// program is the path of the main module. It tells two operators apart whose controllers have
// the same name, as they do by default if they watch one kind.
var program = mainModule(debug.ReadBuildInfo())

var majorVersion = regexp.MustCompile(`/v\d+$`)

// mainModule leaves out the major version. It is empty for a program that was built without modules.
func mainModule(build *debug.BuildInfo, known bool) string {
	if !known {
		return ""
	}
	path := build.Main.Path
	// A build that names files, like kubebuilder's, lists its own module among the dependencies.
	for _, module := range build.Deps {
		if path == "" && module.Version == "(devel)" && module.Replace == nil {
			path = module.Path
		}
	}
	return majorVersion.ReplaceAllString(path, "")
}
