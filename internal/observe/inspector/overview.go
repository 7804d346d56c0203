package inspector

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

const (
	overviewSamples = 60
	// Of each urgency, the overview has this many keys, so that no sort hides another.
	attentionEach = 4
	maxExamples   = 10
)

func (in *Inspector) overview() api.Overview {
	host, _ := os.Hostname() // the page does without
	o := api.Overview{
		Program: filepath.Base(os.Args[0]), Host: host, Started: in.started, Now: time.Now(),
		Controllers: []api.Controller{}, Attention: []api.Key{},
		Kinds: in.kinds(false), Replica: in.operator.Replica(), History: in.history.usage(),
	}
	var byUrgency [normal + 1][]api.Key
	for _, c := range in.currentControllers() {
		keys := c.activeKeys(o.Now)
		o.Controllers = append(o.Controllers, c.summary(keys, overviewSamples))
		for _, key := range keys {
			u := urgencyOf(&key)
			byUrgency[u] = append(byUrgency[u], key)
		}
	}
	for _, keys := range byUrgency[:normal] {
		o.Attention = append(o.Attention, mostUrgent(keys, attentionEach)...)
	}
	return o
}

// kinds describes the informers. Finding their sizes takes a visit to every record.
func (in *Inspector) kinds(withBytes bool) []api.CachedKind {
	kinds := []api.CachedKind{}
	for _, inf := range in.operator.Informers() {
		r := inf.Report()
		kind := api.CachedKind{
			Kind: kindOf(r.Kind.GroupKind()), Version: r.Kind.Version, Form: r.Form.String(), Synced: r.Synced,
			Objects: r.Objects, Silence: r.Silence.Seconds(), Error: redact.Error(r.Err), Undecodable: len(r.UndecodableKeys),
		}
		for _, key := range r.UndecodableKeys[:min(len(r.UndecodableKeys), maxExamples)] {
			kind.Examples = append(kind.Examples, objectOf(r.Kind.GroupKind(), key))
		}
		if withBytes {
			kind.Bytes = inf.Bytes()
		}
		kinds = append(kinds, kind)
	}
	slices.SortFunc(kinds, func(a, b api.CachedKind) int {
		return cmp.Or(cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.Form, b.Form), cmp.Compare(a.Objects, b.Objects))
	})
	return kinds
}
