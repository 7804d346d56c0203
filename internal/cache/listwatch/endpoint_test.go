package listwatch

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/iotest"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// brokenRefusal answers with a 404 whose body breaks off.
type brokenRefusal struct{ meanwhile func() }

func (b brokenRefusal) RoundTrip(*http.Request) (*http.Response, error) {
	b.meanwhile()
	return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}, nil
}

func TestARequestThatItsCallerEndsLogsNoError(t *testing.T) {
	for _, ended := range []bool{false, true} {
		var logged string
		ctx, end := context.WithCancel(logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{})))
		server, err := NewServer(&rest.Config{Host: "127.0.0.1"}, &http.Client{Transport: brokenRefusal{func() {
			if ended {
				end()
			}
		}}})
		if err != nil {
			t.Fatal(err)
		}
		_, err = Endpoint{Server: server, Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}}.Head(ctx)
		if err == nil || (logged == "") != ended {
			t.Errorf("ended %t: the request returned %v, and logged %q", ended, err, logged)
		}
		end()
	}
}
