package aswritten

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Header names are not case-sensitive, but some servers take only SOAPAction or
// api_key. Everything in heed looks a header up by its canonical name, so the
// spelling travels in the context and is put back at the last moment.

type namesKey struct{}

// WithNames returns a context whose requests have these headers spelled as
// given. Of two spellings of one name, the later counts.
func WithNames(ctx context.Context, names ...string) context.Context {
	known, _ := ctx.Value(namesKey{}).([]string)
	if len(names) == 0 || known == nil && !slices.ContainsFunc(names, isUnusual) {
		return ctx
	}
	return context.WithValue(ctx, namesKey{}, slices.Concat(known, names))
}

func isUnusual(name string) bool { return name != http.CanonicalHeaderKey(name) }

// netHTTPReads lists the headers that net/http finds only by their canonical names.
var netHTTPReads = []string{
	"Accept-Encoding", "Connection", "Content-Length", "Expect", "Host", "Range", "Trailer", "Transfer-Encoding", "Upgrade",
}

// RoundTrip sends req through base, with its headers spelled as [WithNames] was told.
func RoundTrip(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	names, _ := req.Context().Value(namesKey{}).([]string)
	if names == nil {
		return base.RoundTrip(req)
	}
	out := *req
	out.Header = maps.Clone(req.Header)
	done := slices.Clone(netHTTPReads)
	for _, name := range slices.Backward(names) {
		key := http.CanonicalHeaderKey(name)
		if values, has := req.Header[key]; has && !slices.Contains(done, key) {
			if delete(out.Header, key); key == "User-Agent" {
				out.Header[key] = []string{""} // or net/http would add its own
			}
			out.Header[name], done = values, append(done, key)
		}
	}
	resp, err := base.RoundTrip(&out)
	if resp != nil && resp.Request == &out {
		resp.Request = req
	}
	return resp, err
}

// AddHeader adds a header as a person wrote it, or says what is wrong with it.
func AddHeader(header http.Header, name, value string) error {
	name, value = strings.TrimSpace(name), strings.Trim(value, " \t")
	if !httpguts.ValidHeaderFieldName(name) {
		return errors.New("a header's name is empty, or has a space, a colon or another character that is not allowed")
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("the value of header %.40q has a line break or another control character: remove it", name)
	}
	header.Add(name, value)
	return nil
}
