package payload

import (
	"io"
	"net/http"
	"strings"
)

// How much of a body is searched: for a credential, and for anything else.
const (
	maxFields = 64 << 10
	maxJSON   = 8 << 20
)

// A Body is a request's, read through GetBody when it is first needed.
type Body struct {
	Of   *http.Request
	json []byte
}

// Says returns what the body says of its request.
func (b *Body) Says() Payload {
	if b.Of.Method != http.MethodPost {
		return Payload{}
	}
	return Read(b.Of.URL.Path, b.JSON(), b.Of.ContentLength <= maxJSON)
}

// JSON returns the start of the body, if that may be JSON.
func (b *Body) JSON() []byte {
	if b.json == nil && b.Of.ContentLength > 0 {
		if kind := b.Of.Header.Get("Content-Type"); kind == "" || strings.Contains(kind, "json") {
			b.json = b.start(maxJSON)
		}
	}
	return b.json
}

// Fields returns the start of the body, if that is a form or may be JSON.
func (b *Body) Fields() string {
	if b.Of.GetBody != nil && strings.HasPrefix(b.Of.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return string(b.start(maxFields))
	}
	text := b.JSON()
	return string(text[:min(len(text), maxFields)])
}

// start ignores errors: sending will meet them again, and report them.
func (b *Body) start(size int64) []byte {
	if b.Of.GetBody == nil {
		return nil
	}
	body, err := b.Of.GetBody()
	if err != nil {
		return nil
	}
	defer body.Close()
	if b.Of.ContentLength > 0 {
		size = min(size, b.Of.ContentLength)
	}
	data := make([]byte, size)
	n, _ := io.ReadFull(body, data)
	return data[:n]
}
