// Package review is the HTTP side that admission, conversion and authentication
// webhooks share: each receives a JSON review and answers with another.
package review

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Refusal says why a request can't be handled.
type Refusal struct {
	Code int32 // an HTTP status
	Err  error
}

// Read decodes the body of r into review. It stops reading at either limit.
func Read[T any](w http.ResponseWriter, r *http.Request, limits Limits, review *T) *Refusal {
	malformed := func(err error) *Refusal { return &Refusal{http.StatusBadRequest, err} }
	tooLarge := func() *Refusal {
		return &Refusal{http.StatusRequestEntityTooLarge, fmt.Errorf(
			"request body is larger than the limit of %d bytes, or of %d with each escape counted as one", limits.Body, limits.Content)}
	}

	if r.Body == nil || r.Body == http.NoBody {
		return malformed(errors.New("request body is empty"))
	}
	contentType := r.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/json" {
		return malformed(fmt.Errorf("content type is %q, expected application/json", contentType))
	}
	if r.ContentLength > limits.Body {
		return tooLarge()
	}
	body, err := io.ReadAll(&contentReader{body: http.MaxBytesReader(w, r.Body, limits.Body), limit: limits.Content})
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge()
	}
	if err != nil {
		return malformed(fmt.Errorf("reading the request body: %w", err))
	}
	if len(body) == 0 {
		return malformed(errors.New("request body is empty"))
	}
	if err := kjson.Unmarshal(body, review); err != nil {
		return malformed(fmt.Errorf("request body is malformed: %w", err))
	}
	return nil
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
