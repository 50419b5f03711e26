package wire

import (
	"iter"
	"net/http"
	"time"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/verdict"
)

// A Redirect is what a reply's status asks of a request.
type Redirect int

// The redirects.
const (
	Stay    Redirect = iota // the reply is no redirect
	Resend                  // nothing was done, and the same request belongs elsewhere
	Look                    // it was done, and a GET elsewhere shows the result
	Unclear                 // servers answer so both after applying a write and instead of applying it
)

// RedirectOf returns what a status asks of a request with the given method.
func RedirectOf(method string, status int) Redirect {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return Resend
	case http.StatusSeeOther:
		return Look
	case http.StatusMovedPermanently, http.StatusFound:
		if Reads(method) {
			return Resend
		}
		return Unclear
	}
	return Stay
}

// before yields the requests whose redirects led to req, the latest first.
func before(req *http.Request) iter.Seq[*http.Request] {
	return func(yield func(*http.Request) bool) {
		for req.Response != nil && req.Response.Request != nil && yield(req.Response.Request) {
			req = req.Response.Request
		}
	}
}

// LeftOrigin reports whether redirects have taken req away from the origin that the caller asked for.
func LeftOrigin(req *http.Request) bool {
	for hop := range before(req) {
		if secret.Origin(hop.URL) != secret.Origin(req.URL) {
			return true
		}
	}
	return false
}

// FollowsWrite reports whether redirects have led to req from a request that cannot be repeated.
func FollowsWrite(req *http.Request) bool {
	for hop := range before(req) {
		if !Idempotent(hop.Method) {
			return true
		}
	}
	return false
}

// WithoutCredentials drops what net/http would pass on to another origin: it
// knows only the standard headers, and ignores the port and subdomains.
func WithoutCredentials(req *http.Request) *http.Request {
	bare, first := req.Clone(req.Context()), req
	for hop := range before(req) {
		first = hop
	}
	for name, values := range req.Header {
		// What a cookie jar or CheckRedirect added for this hop is meant for it.
		if name == "Referer" || secret.IsHeader(name) && len(values) > 0 && first.Header.Get(name) == values[0] && name != "Cookie" {
			delete(bare.Header, name)
		}
	}
	return bare
}

// RetryAfter reads the wait on a redirect or a 202. A verdict leaves that out, since it concerns only the next request and not the scope.
func RetryAfter(header http.Header) verdict.Verdict {
	told := http.Header{"Retry-After": header["Retry-After"], "Date": header["Date"]}
	return verdict.Read(&http.Response{StatusCode: http.StatusServiceUnavailable, Header: told}, nil, time.Now())
}
