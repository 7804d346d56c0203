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
	errCrashed      = errors.New("faulttest: the operator has crashed")
	errNeedsCluster = errors.New("faulttest: this write needs the cluster to itself, so the run starts again")
)

// configFor returns the configuration of an instance or, given nil, of the steps.
func (r *run) configFor(op *instance) *rest.Config {
	config := rest.CopyConfig(r.server.config)
	config.Wrap(func(server http.RoundTripper) http.RoundTripper {
		if op != nil && r.account != nil {
			server = &restricted{r, op, server}
		}
		return &transport{r, op, server}
	})
	return config
}

// transport puts a run's requests into its journal, hides other runs, and injects the fault.
// It has no WrappedRoundTripper, so that no manager closes connections that other runs share.
type transport struct {
	*run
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
	call, ok := parseRequest(req)
	if !ok {
		return tr.next.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	tr.server.learn(call.resource.WithVersion(call.version))
	if err := call.readBody(req); err != nil {
		return nil, err
	}
	if call.dryDelete {
		return tr.next.RoundTrip(req)
	}
	if tr.sender != nil && !call.verb.reads() {
		tr.noteSent(call)
	}
	if untracked(call.resource) {
		return tr.next.RoundTrip(req)
	}
	acceptOnlyJSON(req.Header)
	tr.mu.Lock()
	tr.scope.resources[call.resource] = true
	tr.mu.Unlock()

	if call.verb.reads() {
		return tr.read(req, call)
	}
	return tr.write(req, call)
}

func (tr *transport) read(req *http.Request, call apiCall) (*http.Response, error) {
	if tr.sender == nil {
		tr.noteStepUse(call)
	}
	resp, err := tr.next.RoundTrip(req)
	switch {
	case err != nil || resp.StatusCode != http.StatusOK:
	case call.verb == watch:
		resp.Body = tr.newStream(req, call, resp.Body, tr.sender != nil)
	case call.verb == list && call.namespace == "":
		body, err := takeBody(resp)
		if err == nil {
			body, err = tr.withoutHidden(call, body)
		}
		if err != nil {
			return nil, err
		}
		setBody(resp, body)
	}
	return resp, err
}

// withoutHidden takes the objects of other runs out of a list.
func (r *run) withoutHidden(call apiCall, body []byte) ([]byte, error) {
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
		return raw.Object{Data: item}.Scan(&meta) == nil && r.hides(ref{call.resource, string(meta.Namespace), string(meta.Name)})
	})); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (tr *transport) write(req *http.Request, call apiCall) (*http.Response, error) {
	if tr.sharing && !tr.owns(call.ref) {
		tr.abort(errNeedsCluster)
		return nil, errNeedsCluster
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
	// A write that has been sent is not cancelled, so that the journal learns its outcome.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), tr.Timeout)
	defer cancel()
	if call.namespace != tr.namespace {
		if err := tr.saveOriginals(ctx, call, req.URL.Query().Get("labelSelector")); err != nil {
			return nil, err
		}
	}

	w := tr.beginWrite(call, req, tr.sender)
	if resp := tr.injectBefore(ctx, w, req); resp != nil {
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
	if changed && tr.sender != nil {
		words := tr.describe(w.apiCall)
		err = tr.injectAfter(tr.sender, at, words)
		tr.checkInvariant(ctx, "its write ("+words+")")
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// checkInvariant follows a write or call of the operator's. The caller holds writing.
func (r *run) checkInvariant(ctx context.Context, cause string) {
	if r.Invariant == nil {
		return
	}
	if broken := r.Invariant(ctx, r.checkClient); broken != nil {
		r.abort(fmt.Errorf("%s broke the Invariant:\n\n    %w", cause, broken))
	}
}

func (r *run) noteRefusal(w *write, code int, body []byte) {
	who := byOperator
	if w.operator == nil {
		who = byStep
		r.noteStepUse(w.apiCall)
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Reason == "" {
		status.Reason = metav1.StatusReason(http.StatusText(code))
	}
	r.timeline.add(who, "%s: refused, %s", r.describe(w.apiCall), status.Reason)
}

func takeBody(resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

func setBody(resp *http.Response, body []byte) {
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}
