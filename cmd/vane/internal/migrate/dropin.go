package migrate

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// dropInDir holds, in Vane, the module that stands in for controller-runtime.
const dropInDir = "dropin"

func isDropIn(path string) bool { return filepath.Base(path) == dropInDir }

// addDropIn replaces controller-runtime with the drop-in of the Vane that file
// has. The requirement names a real release that fits the upgraded Kubernetes,
// so that deleting the replace directive undoes it.
func addDropIn(file *modfile.File) error {
	vane := gomodule.Version{Path: vaneModule, Version: requiredVersion(file, vaneModule)}
	if vane.Version == "" {
		return nil // tidying found nothing that uses either library
	}
	if replace := replacement(file, vaneModule); replace != nil {
		vane = replace.New
	}
	if semver.Compare(requiredVersion(file, oldModule), mirroredVersion) < 0 {
		if err := setRequirement(file, oldModule, mirroredVersion); err != nil {
			return err
		}
	}
	return file.AddReplace(oldModule, "", strings.TrimRight(vane.Path, `/\`)+"/"+dropInDir, vane.Version)
}

// needsDropIn says why mod, whose tidy go.mod is file, keeps the drop-in, or
// returns "". No other module does, as `go install` refuses a replace directive.
func needsDropIn(mod *module, file *modfile.File, unresolved []string) string {
	inOldModule := func(path string) bool { return inModule(path, oldModule) }
	switch {
	case requiredVersion(file, oldModule) != "" || slices.ContainsFunc(unresolved, inOldModule):
		return "for the packages that import controller-runtime"
	case isFile(filepath.Join(mod.dir, "PROJECT")):
		return "for the code that kubebuilder will scaffold"
	}
	return ""
}

// reportReplacements names each replace directive of the user's own that the
// migration takes away.
func (m *migration) reportReplacements(mod *module) {
	now := replacement(mod.after, oldModule)
	for _, was := range mod.before.Replace {
		ours := isDropIn(was.New.Path) && (was.New.Version == "" || inModule(was.New.Path, vaneModule))
		if was.Old.Path == oldModule && !ours && (now == nil || now.New != was.New) {
			m.report.warn("%s no longer replaces controller-runtime with %s.\nIf that is a fork, what it changed is not in Vane. To go back, restore that line.",
				m.tree.rel(mod.goModPath()), was.New)
		}
	}
}
