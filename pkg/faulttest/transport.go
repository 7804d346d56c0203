package faulttest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/raw"
)

var (
	errCrashed  = errors.New("faulttest: the operator has crashed")
	errNotAlone = errors.New("faulttest: this write needs the cluster to itself, so the run starts again")
)

// configFor returns the configuration of an instance or, given nil, of the steps.
func (t *trial) configFor(op *instance) *rest.Config {
	config := rest.CopyConfig(t.server.config)
	config.Wrap(func(server http.RoundTripper) http.RoundTripper { return &transport{t, op, server} })
	return config
}

// transport records a run's requests, hides other runs, and lets the fault in. It
// doesn't offer its inner transport, whose connections other runs share.
type transport struct {
	*trial
	sender *instance // nil for the steps
	next   http.RoundTripper
}

func (tr *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if tr.sender != nil && tr.sender.dead.Load() {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, errCrashed
	}
	r, ok := parseRequest(req)
	if !ok {
		return tr.next.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	acceptOnlyJSON(req.Header)
	tr.server.learn(r.resource.WithVersion(r.version))
	tr.mu.Lock()
	tr.scope.resources[r.resource] = true
	tr.mu.Unlock()

	if r.verb.reads() {
		return tr.read(req, r)
	}
	if err := r.readBody(req); err != nil {
		return nil, err
	}
	return tr.write(req, r)
}

func (tr *transport) read(req *http.Request, r request) (*http.Response, error) {
	if tr.sender == nil {
		tr.noteStepUse(r)
	}
	resp, err := tr.next.RoundTrip(req)
	switch {
	case err != nil || resp.StatusCode != http.StatusOK:
	case r.verb == watch:
		resp.Body = tr.newStream(req, r, resp.Body, tr.sender != nil)
	case r.verb == list && r.namespace == "":
		body, err := takeBody(resp)
		if err == nil {
			body, err = tr.withoutHidden(r, body)
		}
		if err != nil {
			return nil, err
		}
		setBody(resp, body)
	}
	return resp, err
}

// withoutHidden takes the objects of other runs out of a list.
func (t *trial) withoutHidden(r request, body []byte) ([]byte, error) {
	if !bytes.Contains(body, []byte(namespacePrefix)) {
		return body, nil
	}
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil || fields["items"] == nil {
		return body, err
	}
	err := json.Unmarshal(fields["items"], &items)
	if err != nil {
		return nil, err
	}
	var meta raw.Meta
	if fields["items"], err = json.Marshal(slices.DeleteFunc(items, func(item json.RawMessage) bool {
		return raw.Object{Data: item}.Scan(&meta) == nil && t.hides(ref{r.resource, string(meta.Namespace), string(meta.Name)})
	})); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (tr *transport) write(req *http.Request, r request) (*http.Response, error) {
	if tr.probing && !tr.owns(r.ref) {
		tr.abort(errNotAlone)
		return nil, errNotAlone
	}
	tr.activity.inFlight.Add(1)
	defer tr.activity.inFlight.Add(-1)
	if tr.Invariant != nil {
		tr.writing.Lock()
		defer tr.writing.Unlock()
	}
	if op := tr.sender; op != nil {
		op.writes.RLock()
		defer op.writes.RUnlock()
		if op.dead.Load() {
			return nil, errCrashed
		}
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	// A write that is sent is seen through, so that its outcome is known.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), tr.Timeout)
	defer cancel()
	if r.namespace != tr.namespace {
		if err := tr.saveOriginals(ctx, r, req.URL.Query().Get("labelSelector")); err != nil {
			return nil, err
		}
	}

	w := tr.beginWrite(r, req, tr.sender)
	if resp := tr.strikeBefore(ctx, w, req); resp != nil {
		return resp, nil
	}
	resp, err := tr.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	body, err := takeBody(resp)
	if err != nil {
		return nil, err
	}
	setBody(resp, body)
	if resp.StatusCode/100 != 2 {
		tr.noteRefusal(w, resp.StatusCode, body)
		return resp, nil
	}

	at, changed := tr.finishWrite(w, resp.StatusCode, body)
	err = tr.strikeAfter(w, at)
	if changed && tr.sender != nil && tr.Invariant != nil {
		if broken := tr.Invariant(ctx, tr.observer); broken != nil {
			tr.abort(fmt.Errorf("its write (%s) broke the Invariant:\n\n    %w", tr.describe(w.request), broken))
		}
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (t *trial) noteRefusal(w *write, code int, body []byte) {
	who := byOperator
	if w.operator == nil {
		who = byStep
		t.noteStepUse(w.request)
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Reason == "" {
		status.Reason = metav1.StatusReason(http.StatusText(code))
	}
	t.timeline.add(who, "%s: refused, %s", t.describe(w.request), status.Reason)
}

func takeBody(resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

func setBody(resp *http.Response, body []byte) {
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}
