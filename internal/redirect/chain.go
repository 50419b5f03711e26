// Package redirect takes a request along its redirects, each hop through a heed transport.
package redirect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/secret"
)

// A Chain is a request and the redirects that it has followed. Which replies to follow is for its user to say.
type Chain struct {
	Request *http.Request // the latest hop, without cookies or configured credentials
	Limit   int           // on Hops; negative for none
	Travel  []string      // the only headers that go on to another origin, since any other may hold a key

	Hops int  // redirects followed
	Away bool // one of them has left the first origin

	// A cookie that a redirect sets goes back only to its origin, and with no other chain.
	jars map[string]*cookiejar.Jar
}

// Target returns where a redirect in reply to the latest hop leads.
func (c *Chain) Target(resp *http.Response) (*url.URL, error) {
	location := resp.Header.Get("Location")
	to, err := aswritten.Resolve(c.Request.URL, location)
	switch {
	case location == "" || err != nil:
		return nil, errors.New("the redirect's Location is not an http or https URL")
	case c.Hops == c.Limit:
		return nil, fmt.Errorf("gave up after %d redirects", c.Limit)
	}
	return to, nil
}

// Follow makes the request for a [Chain.Target] the latest hop. It has the method and the GetBody of the one before.
func (c *Chain) Follow(resp *http.Response, to *url.URL) {
	from := c.Request
	c.keepCookies(resp)
	next := from.Clone(from.Context())
	next.URL, next.Response = to, &http.Response{Header: resp.Header} // for any Retry-After
	if secret.Origin(to) != secret.Origin(from.URL) {
		maps.DeleteFunc(next.Header, func(name string, _ []string) bool { return !slices.Contains(c.Travel, name) })
		call := heed.CallFrom(from.Context())
		call.Scope, call.Cost, next.Host, c.Away = "", 0, "", true
		next = next.WithContext(heed.WithCall(from.Context(), call))
	}
	c.Request, c.Hops = next, c.Hops+1
}

func (c *Chain) keepCookies(resp *http.Response) {
	cookies, origin := resp.Cookies(), secret.Origin(c.Request.URL)
	if c.jars == nil {
		c.jars = map[string]*cookiejar.Jar{}
	}
	if c.jars[origin] == nil {
		c.jars[origin], _ = cookiejar.New(nil) // it has no way to fail
	}
	for _, cookie := range cookies {
		cookie.Path = cmp.Or(cookie.Path, "/") // it is meant for the next hop, wherever that is
	}
	c.jars[origin].SetCookies(c.Request.URL, cookies)
}

// WithCookies returns req with the cookies for its URL, in place of any of its own that have their
// names. It stays in the scope that it has without them, since a new session is no way round a wait.
func (c *Chain) WithCookies(req *http.Request, transport *heed.Transport) *http.Request {
	own, named := req.Header["Cookie"]
	if c.Hops == 0 || named && own == nil { // the user has removed the header
		return req
	}
	var cookies []*http.Cookie
	if jar := c.jars[secret.Origin(req.URL)]; jar != nil {
		cookies = jar.Cookies(req.URL)
	}
	if len(cookies) == 0 {
		return req
	}
	var pairs []string
	for pair := range strings.SplitSeq(strings.Join(own, ";"), ";") {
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
	call.Scope = transport.Scope(req)
	req = req.Clone(heed.WithCall(req.Context(), call))
	req.Header.Set("Cookie", strings.Join(pairs, "; "))
	return req
}
