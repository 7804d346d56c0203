package controlplane

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

const platform = runtime.GOOS + "-" + runtime.GOARCH

// An index has the archives for this platform, by versions such as "1.37.0".
type index map[string]archive

// parseIndex reads the format that setup-envtest reads:
//
//	releases:
//	  v1.37.0:
//	    envtest-v1.37.0-linux-amd64.tar.gz: {hash: ..., selfLink: ...}
//
// It passes over other platforms, and over releases whose name is no version.
func parseIndex(data []byte) (index, error) {
	var file struct {
		Releases map[string]map[string]archive `json:"releases"`
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	if len(file.Releases) == 0 {
		return nil, errors.New(`it lists nothing under "releases"`)
	}
	found := index{}
	for name, archives := range file.Releases {
		parsed, err := version.ParseSemantic(name)
		if err != nil || name != "v"+parsed.String() {
			continue
		}
		if archive, ok := archives["envtest-"+name+"-"+platform+".tar.gz"]; ok {
			found[parsed.String()] = archive
		}
	}
	return found, nil
}

// A request is for one version, or else for the latest stable one with a prefix.
type request struct {
	exact  string // such as "1.37.0"
	prefix string // such as "1.37.", or empty for any series
}

func parseRequest(text string) (request, error) {
	if text == "" {
		return request{}, nil
	}
	if exact, err := version.ParseSemantic(text); err == nil {
		return request{exact: exact.String()}, nil
	}
	if first, err := version.ParseSemantic(text + ".0"); err == nil && first.PreRelease() == "" && first.BuildMetadata() == "" {
		return request{prefix: fmt.Sprintf("%d.%d.", first.Major(), first.Minor())}, nil
	}
	return request{}, fmt.Errorf("%q is neither a version such as 1.37.0 nor a series such as 1.37", text)
}

// choose returns the one of versions that answers the request.
func (r request) choose(versions []string) (chosen string, ok bool) {
	var latest *version.Version
	for _, name := range versions {
		parsed, err := version.ParseSemantic(name)
		switch {
		case err != nil:
		case name == r.exact:
			return name, true
		case r.exact == "" && strings.HasPrefix(name, r.prefix) && parsed.PreRelease() == "" && (latest == nil || parsed.GreaterThan(latest)):
			chosen, latest = name, parsed
		}
	}
	return chosen, latest != nil
}

func (r request) String() string {
	switch {
	case r.exact != "":
		return "version " + r.exact
	case r.prefix != "":
		return "stable version " + r.prefix + "x"
	}
	return "stable version"
}
