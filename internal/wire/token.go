package wire

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A request whose token is renewed carries a stand-in for it, which names the
// client. Its scope, and all else that goes by its credential, then stay the same
// from token to token. The real one takes its place as each attempt leaves.

// Tokens are one client's bearer tokens.
type Tokens interface {
	StandIn() string
	// Token returns one that is fit to send. It returns nil if stop is closed, or if it had to
	// wait for another call's renewal. The error is ctx's or a [*TokenError].
	Token(ctx context.Context, stop <-chan struct{}) (Token, error)
}

// A Token is told how the server took it.
type Token interface {
	Text() string
	Accepted()
	// Refused reports whether another token might do better.
	Refused() bool
}

// A TokenError reports a request that was not sent for want of a token.
type TokenError struct {
	Err error
	// RetryAt is when one may be had, or zero if that needs a person. Basis and Source say who chose that time.
	RetryAt       time.Time
	Basis, Source string
}

func (e *TokenError) Error() string { return "no token: " + e.Err.Error() }
func (e *TokenError) Unwrap() error { return e.Err }

type tokensKey struct{}

// WithTokens gives req the stand-in, and returns a copy that knows where its tokens come from.
func WithTokens(req *http.Request, tokens Tokens) *http.Request {
	req.Header.Set("Authorization", "Bearer "+tokens.StandIn())
	return req.WithContext(context.WithValue(req.Context(), tokensKey{}, tokens))
}

// TokensFor returns those that req has a stand-in for, or nil.
func TokensFor(req *http.Request) Tokens {
	if tokens, ok := req.Context().Value(tokensKey{}).(Tokens); ok && req.Header.Get("Authorization") == "Bearer "+tokens.StandIn() {
		return tokens
	}
	return nil
}

// Sign puts token in place of the stand-in, which a stored link to a next page may have in its query too.
func Sign(req *http.Request, tokens Tokens, token Token) {
	req.Header.Set("Authorization", "Bearer "+token.Text())
	req.URL.RawQuery = strings.ReplaceAll(req.URL.RawQuery, tokens.StandIn(), url.QueryEscape(token.Text()))
}
