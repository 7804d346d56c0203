package client

import (
	"cmp"
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
)

// write is a request that changes the cluster, ready to send.
type write struct {
	hooks.Write
	resource resource
	request  *rest.Request
	dryRun   []string
	// skipOwnWrites is the call's DisableReadYourWritesConsistency.
	skipOwnWrites bool
	// guarded says that the client has put conditions on it, and will try again if they fail.
	guarded bool
}

// commit sends w, reports its outcome, and returns the body of the response. Every write
// of the client passes here.
func (c *client) commit(ctx context.Context, w write) (raw.Body, error) {
	if err := cmp.Or(w.request.Error(), w.checkNamespace()); err != nil {
		return raw.Body{}, err
	}
	ctx, release, err := c.passFence(ctx, &w)
	if err != nil {
		return raw.Body{}, err
	}
	defer release()

	run := hooks.RunFrom(ctx)
	if run != nil && run.Observed && c.ownWrites != nil && w.SentVersion == "" && (w.Verb == hooks.Patch || w.Verb == hooks.Update) {
		w.CachedVersion = c.ownWrites.CachedVersion(w.Write)
	}
	var results []change.WriteResult
	// With a context that has ended nothing is sent, so the caches have nothing to doubt.
	if c.ownWrites != nil && len(w.dryRun) == 0 && !w.skipOwnWrites && ctx.Err() == nil {
		finish := c.ownWrites.Begin(w.Write)
		results = []change.WriteResult{{Outcome: change.Unknown, Kind: w.Kind, Key: w.Key}} // in case the transport panics
		defer func() { finish(results) }()
	}
	var tries attempts
	response := c.send(tries.into(ctx), string(w.Verb), w.resource, w.request)
	response.Repeated = tries.repeated
	body, results := w.Finish(response)
	if run != nil && len(w.dryRun) == 0 && (!w.guarded || !failedCondition(w.Err)) {
		run.Wrote(w.Write)
	}
	return body, blameFence(ctx, w.Err)
}

// patchCondition returns the resourceVersion that the server requires before it
// applies a patch, if the patch is JSON and states one.
func patchCondition(patchType types.PatchType, body []byte) string {
	if patchType == types.JSONPatchType {
		return jsonPatchCondition(body)
	}
	var meta raw.Meta
	if (raw.Object{Encoding: raw.JSON, Data: body}).Scan(&meta) != nil {
		return ""
	}
	return string(meta.ResourceVersion)
}

func jsonPatchCondition(body []byte) string {
	var operations []struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value"`
	}
	if json.Unmarshal(body, &operations) != nil {
		return ""
	}
	var version string
	for _, o := range operations {
		if o.Path != "/metadata/resourceVersion" {
			continue
		}
		if json.Unmarshal(o.Value, &version) != nil {
			version = "" // removed, or copied from elsewhere
		}
		if o.Op == "test" {
			break
		}
	}
	return version
}
