package review

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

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
