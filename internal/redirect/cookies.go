// Package redirect carries cookies along one request's redirects.
package redirect

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/secret"
)

// Cookies are those that a request's redirects have set. Each goes back only to
// the origin that set it, and to no other request. The zero value has none.
type Cookies struct {
	jars map[string]*cookiejar.Jar // by origin
}

// Keep takes the cookies that the reply from u sets.
func (c *Cookies) Keep(u *url.URL, resp *http.Response) {
	cookies, origin := resp.Cookies(), secret.Origin(u)
	if len(cookies) == 0 {
		return
	}
	if c.jars == nil {
		c.jars = map[string]*cookiejar.Jar{}
	}
	if c.jars[origin] == nil {
		c.jars[origin], _ = cookiejar.New(nil) // it has no way to fail
	}
	for _, cookie := range cookies {
		if cookie.Path == "" {
			cookie.Path = "/" // it is meant for the next hop, wherever that is
		}
	}
	c.jars[origin].SetCookies(u, cookies)
}

// Add returns req with the cookies for its URL, in place of any of its own that
// have their names. It stays in the scope that scopeOf gives it without them,
// since a new session is no way round a wait.
func (c *Cookies) Add(req *http.Request, scopeOf func(*http.Request) string) *http.Request {
	if c.jars == nil {
		return req
	}
	jar := c.jars[secret.Origin(req.URL)]
	if own, named := req.Header["Cookie"]; jar == nil || named && own == nil { // the user has removed the header
		return req
	}
	cookies := jar.Cookies(req.URL)
	if len(cookies) == 0 {
		return req
	}
	var pairs []string
	for pair := range strings.SplitSeq(strings.Join(req.Header["Cookie"], ";"), ";") {
		pair = strings.TrimSpace(pair)
		replaced := slices.ContainsFunc(cookies, func(cookie *http.Cookie) bool { return strings.HasPrefix(pair, cookie.Name+"=") })
		if pair != "" && !replaced {
			pairs = append(pairs, pair)
		}
	}
	for _, cookie := range cookies {
		pairs = append(pairs, cookie.String())
	}
	call := heed.CallFrom(req.Context())
	call.Scope = scopeOf(req)
	req = req.Clone(heed.WithCall(req.Context(), call))
	req.Header.Set("Cookie", strings.Join(pairs, "; "))
	if req.Response != nil { // a call's scope does not follow a chain that has changed origin
		req.Response = new(*req.Response)
		req.Response.Request = nil
	}
	return req
}
