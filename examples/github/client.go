// Package pod shows how a service of many pods calls GitHub through go-github
// while sharing one installation's rate limit. Copy NewClient into your service.
package pod

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/google/go-github/v93/github"
	"golang.org/x/oauth2"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

// NewClient returns one pod's client for the API at api, such as
// https://api.github.com/. tokens mints this pod's own installation tokens, and
// shared is the Redis that all the pods use, from redisstore.Open.
//
// From the outside in, the layers are go-github, heed, OAuth and the network.
func NewClient(api *url.URL, installation int64, tokens oauth2.TokenSource, shared store.Store) (*github.Client, error) {
	// OAuth goes inside heed, so that each attempt gets its token after any
	// wait. Outside, a token could expire while its request waits for the
	// hour's quota.
	tokens = oauth2.ReuseTokenSource(nil, tokens)
	authorized := &oauth2.Transport{Source: tokens}
	base := roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.URL.Scheme != api.Scheme || req.URL.Host != api.Host {
			return http.DefaultTransport.RoundTrip(req) // a redirect elsewhere must not get the token
		}
		return authorized.RoundTrip(req)
	})

	// GitHub counts by installation, whichever of its tokens is used, and heed
	// cannot tell that from a request. So the scope is named.
	scope := heed.Scope{Name: fmt.Sprintf("github-installation-%d", installation)}
	// Minting just before each attempt tells heed that a failure to mint sent
	// nothing. From within base, it would leave a write uncertain.
	mint := func(*http.Request) error {
		_, err := tokens.Token()
		return err
	}
	transport := heed.NewTransport(base, heed.WithStore(shared), heed.For(api.Host, heed.WithScope(scope), heed.WithPrepare(mint)))

	return github.NewClient(
		github.WithTransport(transport),
		github.WithURLs(new(api.String()), nil),
		// Once the quota is spent go-github would fail calls itself, before heed can hold them.
		github.WithDisableRateLimitCheck(),
	)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
