package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/merge"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
)

const (
	// maxFittings is how often a patch is fitted to an object whose lists others keep changing.
	maxFittings = 30
	// maxVersionGuards is how often a version is required only to prove a UID. On an object that is
	// busier than that, the read just before the patch must be proof enough.
	maxVersionGuards = 4
)

var refitDelay = backoff.Doubling{First: time.Millisecond, Limit: 100 * time.Millisecond}

// patching sends one patch so that it changes what the program has changed, on the object that it
// read. Most go out as they are, with the UID added. The others fit only the object as the client
// knows it, and get a [guard]. If that fails, the client reads the object and fits them again.
type patching struct {
	client   *client
	write    write // with the patch as the program gave it
	params   *metav1.PatchOptions
	exchange func(write) error

	// read gives the address. The other two are the values that the patch was computed from, if any.
	read, base, edited Object
	// given has the encodings of those two.
	given merge.Patch

	source source
	patch  merge.Patch
}

func (p *patching) run(ctx context.Context) error {
	w := &p.write
	w.dryRun, w.SentVersion = p.params.DryRun, patchCondition(w.PatchType, w.PatchBody)
	if !p.client.servesController(ctx) {
		return p.send(request{patchType: w.PatchType, body: w.PatchBody})
	}
	uid := p.read.GetUID()
	if nilable.IsNil(p.base) {
		p.base = nil
	} else {
		uid = cmp.Or(uid, p.base.GetUID())
	}
	if stated := metadataOf(w.PatchBody).UID; len(stated) > 0 && string(stated) != string(uid) {
		uid = "" // The program has a precondition of its own.
	}
	return p.client.onObject(ctx, *w, uid, func(uid types.UID) error {
		if err := p.prepare(ctx, uid); err != nil {
			return err
		}
		return p.sendUntilItFits(ctx, uid)
	})
}

func (p *patching) send(r request) error {
	w := p.write
	w.guarded = r.guard != unguarded
	if r.guard == byVersion {
		w.SentVersion = patchCondition(r.patchType, r.body)
	}
	w.request = w.resource.object(http.MethodPatch, w.Key, w.Subresource, p.params).
		SetHeader("Content-Type", string(r.patchType)).Body(r.body)
	return p.exchange(w)
}

// needsProof reports whether it takes a condition of the client's to keep the patch from a successor.
func (p *patching) needsProof(uid types.UID) bool {
	return uid != "" && p.write.SentVersion == "" && p.write.ignoresMetadata()
}

// prepare gathers what fitting needs. Most patches need nothing.
func (p *patching) prepare(ctx context.Context, uid types.UID) (err error) {
	w, locked := p.write, p.write.SentVersion != ""
	p.patch, p.source = merge.Patch{Body: w.PatchBody}, source{}
	computed := p.edited != nil && w.PatchType != types.ApplyPatchType && !merge.OnlySets(w.PatchBody)
	switch {
	case w.PatchType == types.JSONPatchType, !computed && !p.needsProof(uid):
		return nil
	case w.Subresource == "scale":
		p.source.Stored = []byte(`{"metadata":{},"spec":{}}`)
		return nil
	}

	// A base from another version than the patch states, such as an empty one, is not what the program has read.
	seen := p.read
	if p.base != nil && (!locked || p.base.GetResourceVersion() == w.SentVersion) {
		seen = p.base
	}
	// What a transform has dropped from the metadata shows when the conditions fail. A locked patch has none.
	harmless := store.Metadata
	if locked && w.PatchType == types.MergePatchType && !w.ignoresMetadata() {
		harmless = store.Nothing
	}
	if p.source, err = p.client.sourceOf(ctx, w, seen, harmless); err != nil {
		return err
	}
	if computed && p.source.Stored == nil && p.source.cached != nil && (locked && p.source.Shown != nil || merge.Replaces(w.PatchBody)) {
		if err := p.client.complete(ctx, w, &p.source); err != nil {
			return err
		}
	}
	if p.source.Stored == nil {
		// What the program has seen is a guess, which the conditions test.
		if p.source.Stored = p.given.Base; seen != p.base {
			if p.source.Stored, err = json.Marshal(seen); err != nil {
				return err
			}
		}
	}
	if !computed {
		return nil
	}
	p.patch.Type, p.patch.Base, p.patch.Edited = cmp.Or(p.source.Type, reflect.TypeOf(p.edited)), p.source.Shown, p.given.Edited
	if p.base != nil && (seen == p.base || w.PatchType != types.MergePatchType) {
		p.patch.Base = p.given.Base
	}
	return nil
}

func (p *patching) sendUntilItFits(ctx context.Context, uid types.UID) error {
	w := p.write
	if p.needsProof(uid) && w.PatchType != types.MergePatchType && w.PatchType != types.JSONPatchType && p.version() == "" {
		if err := p.readAgain(ctx, uid); err != nil {
			return err
		}
	}
	preferred := byTests
	for attempt := range maxFittings {
		r, err := p.fit(uid, preferred, p.needsProof(uid) && (attempt < maxVersionGuards || w.PatchType == types.MergePatchType))
		if err != nil {
			return fmt.Errorf("patch %s %s: %w", w.Kind.Kind, w.Key, err)
		}
		refusal := p.send(r)
		switch {
		case !failedCondition(refusal), refusesUID(refusal, uid):
			return refusal
		case !r.guard.mayHaveCaused(refusal):
			return p.explain(ctx, uid, refusal)
		case attempt > 1 && !backoff.Sleep(ctx, wait.Jitter(refitDelay.Delay(attempt), 1)):
			return ctx.Err()
		}
		fittedTo := p.version()
		switch err := p.readAgain(ctx, uid); {
		case err != nil:
			return err
		case p.version() != fittedTo:
			preferred = byTests
		case r.guard == byTests:
			preferred = byVersion // The guess was wrong, or the server can't follow the JSON patch.
		default:
			return refusal // The version was right, so the cause is another, such as a field's owner.
		}
	}
	return apierrors.NewConflict(w.resource.mapping.Resource.GroupResource(), w.Key.Name,
		errors.New("others keep changing the lists that the patch has to be merged with"))
}

// explain returns the error for a condition of the program's own that has failed. The cause may be a
// successor: the server compares versions before UIDs, and doesn't say which step of a JSON patch has failed.
func (p *patching) explain(ctx context.Context, uid types.UID, refusal error) error {
	if uid != "" && (p.write.SentVersion != "" || p.write.PatchType == types.JSONPatchType) {
		if err := p.readAgain(ctx, uid); errors.Is(err, errOtherObject) || apierrors.IsNotFound(err) {
			return err
		}
	}
	return refusal
}

func (p *patching) readAgain(ctx context.Context, uid types.UID) (err error) {
	p.source.Stored, err = p.client.current(ctx, p.write)
	if err == nil && uid != "" && string(metadataOf(p.source.Stored).UID) != string(uid) {
		return errOtherObject
	}
	return err
}

// failedCondition reports whether a version was outdated, or a step of a JSON patch has failed.
// For that, the server has only its general words.
func failedCondition(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsInvalid(err) && strings.HasPrefix(err.Error(), "the server rejected our request")
}

// current returns the JSON that w would change.
func (c *client) current(ctx context.Context, w write) ([]byte, error) {
	subresource := w.Subresource
	if subresource == "status" {
		subresource = ""
	}
	req := w.resource.object(http.MethodGet, w.Key, subresource, nil)
	resp := c.send(hooks.WithFallback(ctx), "get", w.resource, req.SetHeader("Accept", runtime.ContentTypeJSON))
	if apierrors.IsForbidden(resp.Err) {
		// An account that may only patch gets the object from a patch that does nothing.
		req = w.resource.object(http.MethodPatch, w.Key, w.Subresource, &metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}).
			SetHeader("Content-Type", string(types.MergePatchType)).Body([]byte("{}"))
		resp = c.send(ctx, "patch", w.resource, req.SetHeader("Accept", runtime.ContentTypeJSON))
	}
	return resp.Body, resp.Err
}
