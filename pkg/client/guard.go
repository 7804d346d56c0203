package client

import (
	"bytes"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/vane/vane/internal/encoding/merge"
)

// maxSteps is the server's limit for a JSON patch.
const maxSteps = 10_000

// guard makes a patch fail on an object that it doesn't fit. A patch needs one if it replaces a list,
// or empties a map, of which the program may not have seen all, or if the server will ignore its UID.
type guard int

const (
	unguarded guard = iota
	// byTests sends a merge patch as a JSON patch that tests the UID and those values. Others' writes
	// to the rest of the object don't disturb it.
	byTests
	// byVersion requires the version that the patch was fitted to. It suits any patch that is an object.
	byVersion
)

func (g guard) mayHaveCaused(refusal error) bool {
	return g == byTests && apierrors.IsInvalid(refusal) || g == byVersion && apierrors.IsConflict(refusal)
}

// request is a patch as it goes out.
type request struct {
	patchType types.PatchType
	body      []byte
	guard     guard
}

// version returns that of the object as it is known now, or "".
func (p *patching) version() string { return string(metadataOf(p.source.Stored).ResourceVersion) }

// fit returns the request for the object as it is known now. prove asks for a guard in any case.
// A body that makes no sense is left for the server to refuse.
func (p *patching) fit(uid types.UID, preferred guard, prove bool) (r request, err error) {
	r = request{patchType: p.write.PatchType, body: p.write.PatchBody}
	switch r.patchType {
	case types.JSONPatchType:
		if tested, err := merge.TestingUID(r.body, uid); err == nil && uid != "" {
			r.body = tested
		}
	case types.MergePatchType:
		return p.fitMerge(r, uid, preferred, prove)
	case types.StrategicMergePatchType:
		if p.patch.Base != nil {
			if r.body, err = p.patch.Strategic(p.source.Source); err == nil && p.write.SentVersion != "" {
				r.body, err = merge.WithMetadata(r.body, "resourceVersion", p.write.SentVersion)
			}
		}
		return p.addressed(r, uid, prove), err
	case types.ApplyPatchType:
		// The apply of a whole object may create it, unless it states a UID itself.
		if converted, err := yaml.ToJSON(r.body); err == nil && uid != "" && p.write.Subresource != "" {
			r.body = converted
			return p.addressed(r, uid, prove && patchCondition(r.patchType, converted) == ""), nil
		}
	}
	return r, nil
}

func (p *patching) fitMerge(r request, uid types.UID, preferred guard, prove bool) (request, error) {
	if p.source.Stored == nil || !json.Valid(r.body) || bytes.TrimSpace(r.body)[0] != '{' {
		return p.addressed(r, uid, false), nil
	}
	fitted, err := p.patch.Fit(p.source.Source)
	if err != nil {
		return r, err
	}
	guarded := prove || fitted.Conditional() && p.write.SentVersion == "" // the program's version is guard enough
	if guarded && preferred == byTests {
		if steps, n, err := fitted.JSONPatch(uid); n <= maxSteps {
			return request{types.JSONPatchType, steps, byTests}, err
		}
	}
	r.body, err = fitted.MergePatch()
	return p.addressed(r, uid, guarded), err
}

// addressed adds the UID to a patch that is an object, and guards it by version if asked to.
func (p *patching) addressed(r request, uid types.UID, guarded bool) request {
	if uid != "" {
		if body, err := merge.WithMetadata(r.body, "uid", string(uid)); err == nil {
			r.body = body
		}
	}
	if version := p.version(); guarded && version != "" {
		if body, err := merge.WithMetadata(r.body, "resourceVersion", version); err == nil {
			r.body, r.guard = body, byVersion
		}
	}
	return r
}
