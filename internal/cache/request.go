package cache

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/heed/heed/internal/secret"
)

// A digest stands for a URL or a request. Neither is ever stored, since both may hold a credential.
type digest [16]byte

// A key names a stored reply. Every header is part of it, whatever Vary says: servers seldom list Authorization
// there, and one user must not get another's reply. The exceptions are [unkeyed].
type key struct{ resource, variant digest }

// unkeyed are the headers that speak to the cache itself, and those of W3C Trace Context, which are new in every call.
var unkeyed = []string{"Cache-Control", "Pragma", "Traceparent", "Tracestate"}

func keyOf(req *http.Request) key {
	text := fmt.Appendf(nil, "%q %q %q", resourceName(req.URL), req.Host, req.URL.User.String())
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if !slices.Contains(unkeyed, name) {
			text = fmt.Appendf(text, " %q %q", name, req.Header[name])
		}
	}
	return key{resourceOf(req.URL), hash(text)}
}

func resourceName(u *url.URL) string { return secret.Origin(u) + u.RequestURI() }
func resourceOf(u *url.URL) digest   { return hash([]byte(resourceName(u))) }

func hash(text []byte) digest {
	sum := sha256.Sum256(text)
	return digest(sum[:len(digest{})])
}

// ownBusiness are the headers of a caller that wants something other than the whole current resource.
var ownBusiness = []string{"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since", "Upgrade"}

// isPlainRead reports whether the cache has any part in a request. A HEAD asks
// whether something exists, and that is for the server to say.
func isPlainRead(req *http.Request) bool {
	return (req.Method == http.MethodGet || req.Method == "") &&
		(req.Body == nil || req.Body == http.NoBody) &&
		!slices.ContainsFunc(ownBusiness, func(name string) bool { return req.Header.Get(name) != "" })
}

// changedBy lists the resources that a write may have changed (RFC 9111 §4.4). resp may be nil.
func changedBy(req *http.Request, resp *http.Response) []digest {
	changed := []digest{resourceOf(req.URL)}
	if resp == nil {
		return changed
	}
	for _, name := range []string{"Location", "Content-Location"} {
		for _, link := range resp.Header.Values(name) {
			if u, err := req.URL.Parse(link); err == nil && secret.Origin(u) == secret.Origin(req.URL) {
				changed = append(changed, resourceOf(u))
			}
		}
	}
	return changed
}

// conditional returns a request that asks whether old, which may be nil, is still current.
func conditional(req *http.Request, old *entry) *http.Request {
	if old == nil {
		return req
	}
	req = req.Clone(req.Context())
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if tag := old.header.Get("ETag"); tag != "" {
		req.Header.Set("If-None-Match", tag)
	}
	if modified := old.header.Get("Last-Modified"); modified != "" {
		req.Header.Set("If-Modified-Since", modified)
	}
	return req
}

// sentAsIs reports that nothing beneath the cache, such as an OAuth transport,
// added a credential. The key would not tell that credential from another.
func sentAsIs(req *http.Request, reply Reply) bool {
	own := secret.Keys(req)
	return !slices.ContainsFunc(reply.SentAs, func(sent *http.Request) bool {
		return sent.URL == nil || !slices.Equal(secret.Keys(sent), own)
	})
}

// echoesCredential reports whether a reply's headers repeat a secret of the
// request's, as the Link to a next page does with a token in the query.
func echoesCredential(req *http.Request, header http.Header) bool {
	var echoes secret.Scrubber
	for _, value := range secret.Keys(req) {
		echoes.Add(value)
	}
	return echoes.Holds(fmt.Sprint(header))
}
