// Package review is the HTTP side that admission, conversion and authentication
// webhooks share: each receives a JSON review and answers with another.
package review

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	kjson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

var (
	errEmpty    = errors.New("request body is empty")
	errTooLarge = errors.New("request body is larger than the limit")
)

// Read decodes the body of r into review. It stops reading at either limit.
func Read[T any](w http.ResponseWriter, r *http.Request, limits Limits, review *T) error {
	if r.Body == nil || r.Body == http.NoBody {
		return errEmpty
	}
	contentType := r.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/json" {
		return fmt.Errorf("content type is %q, expected application/json", contentType)
	}
	if r.ContentLength > limits.Body {
		return limits.exceeded()
	}
	body, err := io.ReadAll(&contentReader{body: http.MaxBytesReader(w, r.Body, limits.Body), limit: limits.Content})
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return limits.exceeded()
	}
	if err != nil {
		return fmt.Errorf("reading the request body: %w", err)
	}
	if len(body) == 0 {
		return errEmpty
	}
	if err := kjson.Unmarshal(body, review); err != nil {
		return fmt.Errorf("request body is malformed: %w", err)
	}
	return nil
}

// Status returns the HTTP status for a request that is refused with err.
func Status(err error) int32 {
	if errors.Is(err, errTooLarge) {
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusBadRequest
}

// Recovered turns a handler's panic into an error. Call it from the deferred function, where the stack is
// still the panic's: Kubernetes' panic handlers log that, and a program may have added a crash reporter to them.
func Recovered(ctx context.Context, cause any) error {
	for _, handle := range utilruntime.PanicHandlers {
		handle(ctx, cause)
	}
	return fmt.Errorf("panic: %v [recovered]", cause)
}

// Write sends review. If that can't be encoded, the caller gets a plain HTTP error.
func Write[T any](w http.ResponseWriter, review *T) error {
	body, err := json.Marshal(review)
	if err != nil {
		err = fmt.Errorf("encoding the response: %w", err)
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, err = w.Write(append(body, '\n'))
	return err
}

// MaxContent bounds what a review says about one object. The API server takes requests
// of 3 MiB, lets a JSON patch copy 3 MiB more, and applies it to a stored object of up to
// 1.5 MiB, which it sends along as the old object. That is 9 MiB; the rest is for the
// review's own fields.
const MaxContent = 10 << 20

// Limits are the greatest sizes of a request, in bytes.
type Limits struct {
	Body int64

	// Content counts each of JSON's escapes as one byte. Only escapes make an honest body
	// far larger than its objects, and they are cheap to decode, where values are not.
	Content int64
}

func (l Limits) exceeded() error {
	return fmt.Errorf("%w of %d bytes, or of %d with each escape counted as one", errTooLarge, l.Body, l.Content)
}

// contentSize measures JSON text that may come in pieces.
type contentSize struct {
	bytes    int64
	inEscape bool
}

func (s *contentSize) add(text []byte) {
	for _, b := range text {
		switch {
		case !s.inEscape:
			s.bytes++
		case b == 'u':
			s.bytes -= 4 // for the digits that follow
		}
		s.inEscape = !s.inEscape && b == '\\'
	}
}

// contentReader is http.MaxBytesReader for Limits.Content.
type contentReader struct {
	body  io.Reader
	limit int64
	size  contentSize
}

func (r *contentReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if r.size.add(p[:n]); r.size.bytes > r.limit {
		return n, &http.MaxBytesError{Limit: r.limit}
	}
	return n, err
}

// CheckObject refuses an object of a review that no API server sends. It may be absent.
func CheckObject(raw []byte) error {
	// Kubernetes' decoder would read anything else as YAML, at many times the cost.
	if len(raw) > 0 && raw[0] != '{' {
		return errors.New("an object of the review is not a JSON object")
	}
	var size contentSize
	if size.add(raw); size.bytes > MaxContent {
		return fmt.Errorf("an object of the review is larger than the limit of %d bytes", MaxContent)
	}
	return nil
}
