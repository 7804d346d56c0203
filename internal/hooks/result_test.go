package hooks

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
)

// object is a response about the object "a", with the UID "u", at version 2.
func object(kind, moreMetadata string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":%q,"metadata":{"name":"a","uid":"u","resourceVersion":"2"%s}}`, kind, moreMetadata)
}

const (
	deleted = `,"deletionTimestamp":"2030-01-01T00:00:00Z"`
	kept    = deleted + `,"finalizers":["f"]`
	inGrace = deleted + `,"deletionGracePeriodSeconds":30`
)

func list(items string) string { return `{"apiVersion":"v1","kind":"PodList","items":[` + items + `]}` }

// summary is a result as "name uid version", with "item" if it holds the object.
type summary struct {
	Outcome change.Outcome
	Text    string
}

func TestWhatAResponseProves(t *testing.T) {
	ok := func(body string) Response { return Response{Code: http.StatusOK, Body: []byte(body)} }
	created := Response{Code: http.StatusCreated, Body: []byte(object("Pod", ""))}
	conflict := apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("changed"))
	a := types.NamespacedName{Name: "a"}
	update, remove, removeAll := Write{Verb: Update, Key: a}, Write{Verb: Delete, Key: a}, Write{Verb: DeleteCollection}

	for name, c := range map[string]struct {
		write    Write
		response Response
		want     change.Outcome
		results  []summary
	}{
		"create":           {Write{Verb: Create}, created, change.Created, []summary{{change.Created, "a u 2 item"}}},
		"apply that makes": {Write{Verb: Patch, Key: a}, created, change.Created, []summary{{change.Created, "a u 2 item"}}},
		"generated name, sent twice": {
			Write{Verb: Create}, Response{Code: created.Code, Body: created.Body, Repeated: true},
			change.Created, []summary{{change.Created, "a u 2 item"}, {change.Unknown, "  "}},
		},
		"update":           {update, ok(object("Pod", "")), change.Updated, []summary{{change.Updated, "a u 2 item"}}},
		"update, in vain":  {Write{Verb: Update, Key: a, SentVersion: "2"}, ok(object("Pod", "")), change.Unchanged, []summary{{change.Unchanged, "a u 2 item"}}},
		"last finalizer":   {update, ok(object("Pod", deleted)), change.Removed, []summary{{change.Removed, "a u "}}},
		"scale":            {Write{Verb: Update, Key: a, Subresource: "scale"}, ok(object("Scale", "")), change.Updated, []summary{{change.Updated, "a u 2"}}},
		"another kind":     {Write{Verb: Update, Key: a, Subresource: "other"}, ok(object("Other", "")), change.Accepted, []summary{{change.Accepted, "a u 2"}}},
		"eviction":         {Write{Verb: Create, Key: a, Subresource: "eviction"}, ok(`{"apiVersion":"v1","kind":"Status"}`), change.Accepted, []summary{{change.Accepted, "a  "}}},
		"token":            {Write{Verb: Create, Key: a, Subresource: "token"}, ok(object("TokenRequest", "")), change.NotStored, nil},
		"no body":          {update, ok(""), change.Accepted, []summary{{change.Accepted, "a  "}}},
		"unreadable body":  {update, ok("<html>"), change.Unknown, []summary{{change.Unknown, "a  "}}},
		"body cut short":   {update, ok(strings.TrimSuffix(object("Pod", ""), "}") + `,"spec":{"a`), change.Unknown, []summary{{change.Unknown, "a  "}}},
		"failure, in 200":  {update, ok(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":409}`), change.NotStored, nil},
		"refusal":          {update, Response{Err: conflict}, change.NotStored, nil},
		"refusal of retry": {update, Response{Err: conflict, Repeated: true}, change.Unknown, []summary{{change.Unknown, "a  "}}},
		"never sent":       {update, Response{Err: &net.OpError{Op: "dial"}}, change.NotStored, nil},
		"lost response":    {update, Response{Err: &net.OpError{Op: "read"}}, change.Unknown, []summary{{change.Unknown, "a  "}}},

		"delete, with a Status":   {remove, ok(`{"apiVersion":"v1","kind":"Status","details":{"uid":"u"}}`), change.Removed, []summary{{change.Removed, "a u "}}},
		"delete, with the object": {remove, ok(object("Pod", "")), change.Removed, []summary{{change.Removed, "a u "}}},
		"delete, with finalizers": {remove, ok(object("Pod", kept)), change.Terminating, []summary{{change.Terminating, "a u 2 item"}}},
		"delete of a Namespace": {
			Write{Verb: Delete, Key: a, Kind: schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}}, ok(object("Namespace", deleted)),
			change.Accepted, []summary{{change.Accepted, "a u 2"}},
		},
		"update of a terminating Namespace, in vain or its last": {
			Write{Verb: Update, Key: a, SentVersion: "2", Kind: schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}}, ok(object("Namespace", deleted)),
			change.Accepted, []summary{{change.Accepted, "a u "}},
		},
		"another kind, in vain": {
			Write{Verb: Update, Key: a, SentVersion: "2", Subresource: "other"}, ok(object("Other", "")),
			change.Accepted, []summary{{change.Accepted, "a u "}},
		},

		"empty collection":   {removeAll, ok(list("")), change.NotStored, nil},
		"collection":         {removeAll, ok(list(object("Pod", ""))), change.RemovedOrTerminating, []summary{{change.RemovedOrTerminating, "a u 2"}}},
		"collection, again":  {removeAll, ok(list(object("Pod", inGrace))), change.RemovedOrTerminating, []summary{{change.Unchanged, "a u 2"}}},
		"collection refused": {removeAll, Response{Err: conflict}, change.Unknown, []summary{{change.Unknown, "  "}}},
		"collection, again with a grace period": {
			Write{Verb: DeleteCollection, SetsGrace: true}, ok(list(object("Pod", inGrace))),
			change.RemovedOrTerminating, []summary{{change.RemovedOrTerminating, "a u 2"}},
		},
	} {
		if c.write.Kind.Empty() {
			c.write.Kind = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
		}
		_, results := c.write.Finish(c.response)
		var got []summary
		for _, r := range results {
			text := fmt.Sprintf("%s %s %s", r.Key.Name, r.UID, r.Version)
			if r.Item != nil {
				text += " item"
			}
			got = append(got, summary{r.Outcome, text})
		}
		if diff := cmp.Diff(c.results, got); diff != "" || c.write.Outcome != c.want {
			t.Errorf("%s: the outcome is %v, want %v. Results (-want +got):\n%s", name, c.write.Outcome, c.want, diff)
		}
	}
}
