package faulttest

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func newRequest(method, target string, body []byte) (*http.Request, error) {
	address, err := url.Parse(target)
	return &http.Request{Method: method, URL: address, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

// requests maps a method, URL and body to the request in words, or to "" if it is passed on unseen.
var requests = map[string]string{
	`PUT /api/v1/namespaces/home/pods/a/status {"metadata":{"resourceVersion":"1"}}`: `update the status of pods "a", conditionally`,
	`PUT /api/v1/namespaces/home/pods/a {"metadata":{"name":"a"}}`:                   `update pods "a"`,
	`PATCH /apis/g/v1/namespaces/other/as/a {"metadata":{"resourceVersion":"1"}}`:    `patch as.g "other/a", conditionally`,
	`POST /prefix/apis/g/v1/as {"metadata":{"generateName":"a-"}}`:                   `create as.g "a-…"`,
	`PUT /api/v1/namespaces/a/finalize {}`:                                           `update the finalize of namespaces "a"`,
	`DELETE /api/v1/namespaces/a `:                                                   `delete namespaces "a"`,
	`DELETE /api/v1/namespaces/home/pods `:                                           `delete all of kind pods`,
	`GET /apis/apps/v1 `:                                                             "",
	`GET /api/v1/namespaces/home/pods/a/log `:                                        "",
	`POST /api/v1/namespaces/home/events {"metadata":{"name":"a"}}`:                  `create events "a"`,
	`POST /api/v1/namespaces/home/pods?dryRun=All {}`:                                "",
	`POST /apis/authorization.k8s.io/v1/subjectaccessreviews {}`:                     "",
}

func TestRequestsAreUnderstood(t *testing.T) {
	for line, want := range requests {
		parts := strings.SplitN(line, " ", 3)
		req, err := newRequest(parts[0], parts[1], []byte(parts[2]))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if r, ok := parseRequest(req); ok {
			if err := r.readBody(req); err != nil {
				t.Fatal(err)
			}
			if got = r.describe(r.resource.String(), "home"); r.conditional {
				got += ", conditionally"
			}
		}
		if got != want {
			t.Errorf("%s is %q, want %q", line, got, want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	for line := range requests {
		parts := strings.SplitN(line, " ", 3)
		f.Add(parts[0], parts[1], []byte(parts[2]))
	}
	f.Fuzz(func(t *testing.T, method, target string, body []byte) {
		req, err := newRequest(method, target, body)
		if err != nil {
			return
		}
		r, ok := parseRequest(req)
		if !ok {
			return
		}
		if r.resource.Resource == "" || !strings.Contains(req.URL.Path, r.namespace+"/"+r.resource.Resource) {
			t.Errorf("%q has no %q in namespace %q", target, r.resource.Resource, r.namespace)
		}
		if err := r.readBody(req); err != nil {
			t.Fatal(err)
		}
		if left, err := io.ReadAll(req.Body); err != nil || !bytes.Equal(left, body) {
			t.Errorf("the server would get %q (%v), want %q", left, err, body)
		}
	})
}
