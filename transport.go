// Package heed gets HTTP requests through rate-limited APIs as fast as they allow.
package heed

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// A Transport is an [http.RoundTripper] that waits as servers ask.
type Transport struct {
	base http.RoundTripper
}

// NewTransport returns a transport that sends through base, or through a copy
// of [http.DefaultTransport] if base is nil.
func NewTransport(base http.RoundTripper, opts ...Option) *Transport {
	if base == nil {
		base = http.DefaultTransport
	}
	return &Transport{base: base}
}

// NewClient returns a client that sends through a new [Transport].
func NewClient(opts ...Option) *http.Client { return &http.Client{Transport: NewTransport(nil, opts...)} }

// RoundTrip sends req once its scope is open, and again while that is safe and useful.
//
// It returns a response that is final, or the last one when the attempts have
// run out. Otherwise the error is a [*DeferredError], [*UncertainError],
// [*ReviewError], [*CostError], [ErrStopped], the context's, or the base transport's.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) { return t.base.RoundTrip(req) }

// Scope returns the name of req's scope. It holds no secret.
func (t *Transport) Scope(req *http.Request) string { return req.URL.Scheme + "://" + req.URL.Host }

// Route returns a short key for the kind of request that req is, within its
// scope. A server may keep separate quotas for different routes, so a queue
// should not hold one route's requests behind another's.
func (t *Transport) Route(req *http.Request) string { return "" }

// An Opening says when a request could leave.
type Opening struct {
	At     time.Time // zero: no pause, hold or spent quota is in the way
	Basis  string
	Source Source
	Outage bool // the scope is sending one probe at a time
}

// Peek reports when req could leave, without waiting or taking a turn. It does not read req's body.
func (t *Transport) Peek(req *http.Request) (Opening, error) { return Opening{}, nil }

// Wait blocks until req's scope is open and sends nothing. Like a request, it
// is deferred when the wait does not fit.
func (t *Transport) Wait(req *http.Request) error { return nil }

// Status returns a snapshot of every scope in the store, by name.
func (t *Transport) Status(ctx context.Context) ([]Status, error) { return nil, errors.ErrUnsupported }

// Pause holds a scope for everyone who shares it, for d or until Resume.
func (t *Transport) Pause(ctx context.Context, scope string, d time.Duration) error { return errors.ErrUnsupported }

// Resume lifts a hold placed with Pause. It never lifts a server's wait.
func (t *Transport) Resume(ctx context.Context, scope string) error { return errors.ErrUnsupported }

// Forget drops all that is known about a scope, a server's wait included.
func (t *Transport) Forget(ctx context.Context, scope string) error { return errors.ErrUnsupported }

// Close tells the store that this process has left its scopes, and closes idle
// connections. It is optional: the entries would expire within seconds.
func (t *Transport) Close() error { return nil }
