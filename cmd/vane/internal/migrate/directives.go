package migrate

import (
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
)

// requiredVersion returns the version of a module that file requires, or "".
func requiredVersion(file *modfile.File, module string) string {
	for _, require := range file.Require {
		if require.Mod.Path == module {
			return require.Mod.Version
		}
	}
	return ""
}

func setRequirement(file *modfile.File, module, version string) error {
	if requiredVersion(file, module) != "" {
		return file.AddRequire(module, version)
	}
	// AddRequire would put the new line among the indirect requirements.
	added := &modfile.Require{Mod: gomodule.Version{Path: module, Version: version}}
	file.SetRequireSeparateIndirect(append(slices.Clone(file.Require), added))
	return nil
}

// replacement returns the replace directive in force for a module, or nil.
func replacement(file *modfile.File, module string) *modfile.Replace {
	var found *modfile.Replace
	for _, replace := range file.Replace {
		switch {
		case replace.Old.Path != module:
		case replace.Old.Version == "":
			found = replace
		case replace.Old.Version == requiredVersion(file, module):
			return replace
		}
	}
	return found
}

// replacementDir returns the directory that the go.mod in dir puts in place of
// a module, or "".
func replacementDir(file *modfile.File, dir, module string) string {
	replace := replacement(file, module)
	if replace == nil || replace.New.Version != "" {
		return ""
	}
	return resolveDir(dir, replace.New.Path)
}

func resolveDir(base, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

func dropReplacements(file *modfile.File, module string) error {
	for _, replace := range file.Replace {
		if replace.Old.Path == module {
			if err := file.DropReplace(module, replace.Old.Version); err != nil {
				return err
			}
		}
	}
	file.Cleanup()
	return nil
}

// goVersion returns the version in the go directive, or the one that the go
// command assumes without it.
func goVersion(directive *modfile.Go) string {
	if directive == nil {
		return "1.16"
	}
	return directive.Version
}
