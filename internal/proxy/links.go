package proxy

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/secret"
)

var linkTarget = regexp.MustCompile(`<[^<>]*>`)

// leadBack points a reply's links at the sidecar. Otherwise a redirect or a
// next page would go round the gate.
func (x *exchange) leadBack(resp *http.Response) {
	sent := x.target
	if resp.Request != nil {
		sent = resp.Request.URL // the transport may have added to the query
	}
	for _, name := range []string{"Location", "Content-Location", "Operation-Location"} {
		for i, link := range resp.Header[name] {
			resp.Header[name][i] = x.relink(link, sent)
		}
	}
	for i, cookie := range resp.Header["Set-Cookie"] {
		resp.Header["Set-Cookie"][i] = x.upstream.rehome(cookie, x.upstream.placeIn(x.in.URL.EscapedPath()))
	}
	for i, links := range resp.Header["Link"] {
		resp.Header["Link"][i] = linkTarget.ReplaceAllStringFunc(links, func(link string) string {
			return "<" + x.relink(link[1:len(link)-1], sent) + ">"
		})
	}
}

// rehome makes a cookie one for the upstream's place in the sidecar. As it
// was, a caller's jar would refuse it, or send it to the other upstreams too.
func (u *Upstream) rehome(cookie, place string) string {
	parts := strings.Split(cookie, ";")
	kept := []string{parts[0]}
	for _, part := range parts[1:] {
		switch name, path, _ := strings.Cut(strings.TrimSpace(part), "="); strings.ToLower(name) {
		case "domain":
			continue
		case "path":
			if rest, under := strings.CutPrefix(path, u.basePath()+"/"); under && rest != "" {
				part = " Path=" + place + "/" + rest
			} else if strings.HasPrefix(u.basePath()+"/", strings.TrimSuffix(path, "/")+"/") {
				part = " Path=" + cmp.Or(u.Mount(), "/")
			} else {
				part = " Path=" + ownPrefix // it is for a path that the sidecar does not forward to
			}
		}
		kept = append(kept, part)
	}
	return strings.Join(kept, ";")
}

func (x *exchange) relink(link string, sent *url.URL) string {
	ref, err := aswritten.ParseURL(link)
	if err != nil {
		return link
	}
	to := sent.ResolveReference(ref)
	to.RawQuery = withoutAdded(to.RawQuery, sent.RawQuery, x.in.URL.RawQuery)
	rest, under := strings.CutPrefix(to.EscapedPath(), x.upstream.basePath())
	switch {
	case under && (rest == "" || rest[0] == '/') && secret.Origin(to) == secret.Origin(x.upstream.URL):
		place := x.upstream.placeIn(x.in.URL.EscapedPath())
		if aswritten.Overlap(x.upstream.basePath(), rest) != "" { // the upstream does mean it twice
			place = x.upstream.Mount() + x.upstream.basePath()
		}
		to.Scheme, to.User, to.Host, to.RawPath = "http", nil, x.in.Host, place+rest
		to.Path, _ = url.PathUnescape(to.RawPath) // it came from EscapedPath
	case ref.IsAbs():
		return link
	}
	return to.String() // in full: relative to the sidecar it would name something else
}

// withoutAdded drops from query the parameters that were sent although the
// caller did not ask for them. They will be added again, and may be a
// credential that callers are not meant to see.
func withoutAdded(query, sent, asked string) string {
	sentPairs, askedPairs := strings.Split(sent, "&"), strings.Split(asked, "&")
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return slices.Contains(sentPairs, pair) && !slices.Contains(askedPairs, pair)
	}), "&")
}
