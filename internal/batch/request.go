package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/secret"
)

// request returns the request that r makes, without configured credentials.
func (b *Batch) request(ctx context.Context, r *row) *http.Request {
	header := r.header.Clone()
	if header == nil {
		header = http.Header{}
	}
	u := r.url
	if u.User != nil { // only http.Client does this, and no transport
		bare := *u
		bare.User, u = nil, &bare
	}
	ctx = aswritten.WithNames(aswritten.WithNames(ctx, b.opts.HeaderNames...), r.names...)
	ctx = secret.Declare(ctx, b.opts.HeaderNames...)
	req := (&http.Request{Method: r.method, URL: u, Header: header}).WithContext(ctx)
	if user := r.url.User; user != nil && header["Authorization"] == nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	for name, values := range b.opts.Header {
		if header[name] == nil && (!isCredentialHeader(name, values[0]) || secret.Origin(u) == b.home) {
			header[name] = values
		}
	}
	if r.bodyType != "" && r.upload == nil && header["Content-Type"] == nil {
		header["Content-Type"] = []string{r.bodyType}
	}
	// Rows copied from a browser have this. net/http asks for gzip itself, but decodes it only if the caller did not.
	if accepted := header["Accept-Encoding"]; accepted != nil && strings.Contains(accepted[0], "gzip") {
		delete(header, "Accept-Encoding")
	}
	if host := header["Host"]; host != nil { // net/http ignores the header
		req.Host = host[0]
	}
	if body := r.body; r.upload != nil {
		r.upload.Attach(req)
	} else if body != "" {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
	return req
}

// ParseHeader adds a header written "Name: value" to header.
func ParseHeader(header http.Header, text string) error {
	name, value, ok := strings.Cut(text, ":")
	if !ok {
		return errors.New(`write a header as "Name: value"`)
	}
	if scheme := strings.TrimSpace(value); isCredentialHeader(http.CanonicalHeaderKey(name), value) && (scheme == "" || scheme == "Bearer") {
		return fmt.Errorf("the %.40q header has no credential in it: check that the variable which holds it is set", name)
	}
	if strings.HasSuffix(strings.ToLower(name), "idempotency-key") && !holePattern.MatchString(value) {
		return errors.New("with one idempotency key for all rows, the API would apply only the first: give each row its own, or set idempotency_header in heed.toml")
	}
	return aswritten.AddHeader(header, name, value)
}
