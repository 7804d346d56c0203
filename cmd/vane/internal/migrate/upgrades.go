package migrate

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

// mirroredVersion is the release of controller-runtime whose API Vane has, and
// which uses the same Kubernetes.
const mirroredVersion = "v0.25.3"

// stagingModule matches the modules that are released with Kubernetes 1.N.P as v0.N.P.
var stagingModule = regexp.MustCompile(`^k8s\.io/[^/]+@v0\.[1-9]\d+\.\d+$`)

// raiseCompanions follows a move to a newer Kubernetes with its other modules,
// which work only with their own release of it.
func (m *migration) raiseCompanions(ctx context.Context, before, file *modfile.File) error {
	const anchor = "k8s.io/api"
	release := requiredVersion(file, anchor)
	if semver.MajorMinor(release) == semver.MajorMinor(requiredVersion(before, anchor)) {
		return nil
	}
	var queries []string
	for _, require := range file.Require {
		behind := semver.Compare(semver.MajorMinor(require.Mod.Version), semver.MajorMinor(release)) < 0
		if behind && stagingModule.MatchString(require.Mod.String()) && replacement(file, require.Mod.Path) == nil {
			queries = append(queries, require.Mod.Path+"@"+release)
		}
	}
	if len(queries) == 0 {
		return nil
	}
	// A module that has no such release stays; the type check judges it.
	out, err := runGo(ctx, m.scratch, append([]string{"list", "-m", "-e", "-mod=mod", "-f={{if not .Error}}{{.Path}}@{{.Version}}{{end}}"}, queries...)...)
	if err != nil {
		return err
	}
	for query := range strings.FieldsSeq(string(out)) {
		path, version, _ := strings.Cut(query, "@")
		if err := file.AddRequire(path, version); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) reportUpgrades(mod *module) {
	name := m.tree.rel(mod.goModPath())
	upgraded := func(what, from, to string) {
		m.report.upgrades = append(m.report.upgrades, fmt.Sprintf("%s: %s %s -> %s", name, what, from, to))
	}
	if from, to := goVersion(mod.before.Go), goVersion(mod.after.Go); from != to {
		upgraded("go", from, to)
	}
	versions := map[string]string{}
	for _, require := range mod.after.Require {
		versions[require.Mod.Path] = require.Mod.Version
	}
	others := 0
	for _, path := range slices.Sorted(maps.Keys(versions)) {
		from, to := requiredVersion(mod.before, path), versions[path]
		switch {
		case from == "" || semver.Compare(from, to) >= 0:
		case replacement(mod.after, path) != nil:
			if pin := replacement(mod.after, path).New; pin.Path == path && semver.Compare(pin.Version, to) < 0 {
				m.report.warn("%s: Vane needs %s %s, but a replace directive holds it at %s.", name, path, to, pin.Version)
			}
		case inModule(path, "k8s.io") || inModule(path, "sigs.k8s.io") || path == vaneModule:
			upgraded(path, from, to)
		default:
			others++
		}
	}
	if others > 0 {
		m.report.upgrades = append(m.report.upgrades, fmt.Sprintf("%s: %s outside Kubernetes", name, count(others, "module")))
	}
}
