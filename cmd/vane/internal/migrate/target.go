package migrate

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

// unpublishedVersion is what the go command requires of a module that exists
// only as a replacement.
const unpublishedVersion = "v0.0.0-00010101000000-000000000000"

// target is the Vane that modules are moved to.
type target struct {
	version string
	// dir is the absolute path of a checkout, if one is to be used.
	dir string
	// relative is whether go.mod names dir relative to itself.
	relative bool
	// chosen is whether the user asked for this Vane, so that it displaces
	// the one that a module has.
	chosen bool
}

func chooseTarget(ctx context.Context, opts Options, modules []*module, scratch string) (target, error) {
	if opts.Local != "" {
		dir, err := checkoutDir(opts.Local)
		if err != nil {
			return target{}, fmt.Errorf("--local: %w", err)
		}
		return target{version: unpublishedVersion, dir: dir, relative: !filepath.IsAbs(opts.Local), chosen: true}, nil
	}
	if opts.Version == "" {
		if t, ok := currentTarget(modules); ok {
			return t, nil
		}
	}
	query := vaneModule + "@" + cmp.Or(opts.Version, "latest")
	out, err := runGo(ctx, scratch, "list", "-m", "-mod=mod", "-f={{.Version}}", query)
	if err != nil {
		return target{}, fmt.Errorf("cannot resolve %s; to use a checkout of Vane, pass --local PATH: %w", query, err)
	}
	return target{version: strings.TrimSpace(string(out)), chosen: opts.Version != ""}, nil
}

// currentTarget returns the Vane that the modules name already, in a line for
// it or for its drop-in: a checkout, or else the newest version.
func currentTarget(modules []*module) (target, bool) {
	versions := []string{unpublishedVersion}
	for _, mod := range modules {
		checkout := func(path string) target {
			return target{version: unpublishedVersion, dir: resolveDir(mod.dir, path), relative: !filepath.IsAbs(path)}
		}
		if vane := replacement(mod.before, vaneModule); vane != nil && vane.New.Version == "" {
			return checkout(vane.New.Path), true
		}
		if dropIn := replacement(mod.before, oldModule); dropIn != nil && isDropIn(dropIn.New.Path) {
			if dropIn.New.Version == "" {
				return checkout(filepath.Join(dropIn.New.Path, "..")), true
			}
			if inModule(dropIn.New.Path, vaneModule) {
				versions = append(versions, dropIn.New.Version)
			}
		}
		versions = append(versions, requiredVersion(mod.before, vaneModule))
	}
	newest := slices.MaxFunc(versions, semver.Compare)
	return target{version: newest}, newest != unpublishedVersion
}

func checkoutDir(path string) (string, error) {
	dir, err := realDir(path)
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		return "", fmt.Errorf("%s is not a checkout of Vane: %w", path, err)
	}
	if found := modfile.ModulePath(data); found != vaneModule {
		return "", fmt.Errorf("%s is not a checkout of Vane: its module is %q", path, found)
	}
	return dir, nil
}

// addTo makes the go.mod in moduleDir require the target.
func (t target) addTo(file *modfile.File, moduleDir string) error {
	have := requiredVersion(file, vaneModule)
	published := t.dir == ""
	if have == "" || published && (t.chosen || semver.Compare(have, t.version) < 0) {
		if err := setRequirement(file, vaneModule, t.version); err != nil {
			return err
		}
	}
	if replacement(file, vaneModule) != nil && (!t.chosen || !published && replacementDir(file, moduleDir, vaneModule) == t.dir) {
		return nil
	}
	if err := dropReplacements(file, vaneModule); err != nil || published {
		return err
	}
	path := t.dir
	if rel, err := filepath.Rel(moduleDir, t.dir); t.relative && err == nil {
		if path = filepath.ToSlash(rel); !modfile.IsDirectoryPath(path) {
			path = "./" + path
		}
	}
	return file.AddReplace(vaneModule, "", path, "")
}
