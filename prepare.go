package heed

import (
	"cmp"
	"crypto/rand"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"slices"

	"github.com/heed/heed/internal/admit"
	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/payload"
	"github.com/heed/heed/internal/retry"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// This file works out, once, all that stays the same from one attempt to the next.

// A call's terms are what its permits, attempts and events refer to.
type terms struct {
	transport *Transport
	settings  *settings
	call      *Call
	req       *http.Request
	origin    string
	scope     *admit.Scope
	claim     admit.Claim // when it may leave
	sender    wire.Sender // how it is sent
}

// locate finds the settings that apply to req.
func (x *terms) locate(t *Transport, req *http.Request) {
	x.transport, x.req, x.call = t, req, callIn(req.Context())
	x.origin = secret.Origin(req.URL)
	x.settings = t.settings.forURL(req.URL, x.origin)
}

func (x *terms) scopeName(body *payload.Body) string {
	if x.call.Scope != "" && !wire.LeftOrigin(x.req) {
		return x.call.Scope
	}
	return x.settings.scope.name(x.req, x.origin, body)
}

func (x *terms) method() string { return cmp.Or(x.req.Method, http.MethodGet) }

func (x *terms) hooks() []verdict.Hook {
	if x.call.Hook == nil {
		return x.settings.hooks
	}
	return append(slices.Clip(x.settings.hooks), x.call.Hook)
}

// open readies a call to wait for its scope, which the caller closes.
func (x *exchange) open(t *Transport, req *http.Request) error {
	scopes, err := t.scopes()
	if err != nil {
		return err
	}
	x.terms = new(terms)
	x.locate(t, req)
	x.stack()
	x.tokens = wire.TokensFor(req)
	body := payload.Body{Of: req}
	if x.scope, err = scopes.Open(x.scopeName(&body), x.origin); err != nil {
		return err
	}
	said, s, c := body.Says(), x.settings, &x.claim
	x.history.Policy = retry.Policy{
		MaxRefusals: s.refusals, MaxErrors: s.errors, UnreadableAsAbsent: s.unreadableAsAbsent,
		Patient: x.call.Patient, Nested: x.outer != nil, Jitter: mathrand.Float64(), //nolint:gosec // no secret depends on it
	}
	x.setSafety(said.ChangesNothing)

	c.Member, c.Route, c.Limits = scopes.Link.Member(x.call.Job), gate.RouteOf(req.Method, req.URL.Path, said.Model), s.limits
	c.Repeatable, c.Job, c.Bounds, c.Kind = x.history.Repeatable || x.history.Key != "", x.call.Patient, x.bounds(), s
	c.Priority = cmp.Compare(x.call.Priority, 0)
	if x.call.Workers != nil {
		c.Workers = &x.call.Workers.pool
	}
	if c.Cost = (gate.Cost{Input: said.Input, Output: said.Output}); x.call.Cost > 0 {
		c.Cost = gate.Cost{Input: x.call.Cost, Stated: true}
	}
	x.setObservers()
	return nil
}

func (x *exchange) setSafety(changesNothing bool) {
	req, s, f := x.req, x.settings, &x.history.Safety
	declared := s.repeatable || x.call.Repeatable
	x.onlyAsks = changesNothing || wire.Reads(req.Method)
	f.Harmless = declared || x.onlyAsks
	f.Repeatable = f.Harmless || wire.Idempotent(req.Method)
	f.Applied, f.Recorded = x.call.FirstSent, x.call.BeforeSend != nil || watch.Job(req.Context()) != nil
	if wire.Idempotent(req.Method) {
		f.AfterWrite = !declared && wire.FollowsWrite(req)
		return
	}
	f.KeyLifetime = cmp.Or(s.keyLifetime, defaultKeyLifetime)
	if f.Key = cmp.Or(wire.KeyIn(req.Header, s.keyHeader), wire.KeyIn(req.Header, wire.KeyHeader)); f.Key != "" || s.keyHeader == "" {
		return
	}
	// A write that went out with no key, or with one now lost, gains nothing from a new one.
	if f.Key = x.call.Key; f.Key == "" && f.Applied.IsZero() {
		f.Key = rand.Text()
	}
	if f.Key != "" {
		x.keyHeader = s.keyHeader
	}
}

// bounds says how long the call may wait. Deadlines made from time.Now are monotonic.
func (x *terms) bounds() admit.Bounds {
	b := admit.Bounds{Longest: cmp.Or(x.call.MaxWait, x.settings.maxWait), Deadline: x.call.Deadline, Stop: x.call.Stop}
	if deadline, ok := x.req.Context().Deadline(); ok && (b.Deadline.IsZero() || deadline.Before(b.Deadline)) {
		b.Deadline = deadline
	}
	switch {
	case b.Longest != 0:
		b.Longest = max(b.Longest, 0)
	case b.Deadline.IsZero():
		b.Longest = defaultMaxWait
	default:
		b.Longest = math.MaxInt64
	}
	return b
}

func (x *exchange) setObservers() {
	if x.events = x.announcer(x.scope.Name); x.events != nil {
		x.observers = append(make(watch.All, 0, 3), x.events)
	}
	if x.call.BeforeSend != nil || x.call.Unapplied != nil {
		x.observers = append(x.observers, &callbacks{call: x.call})
	}
	if job := watch.Job(x.req.Context()); job != nil && x.outer == nil {
		x.observers, x.claim.Watched = append(x.observers, job), true
	}
}

// setTimeouts bounds a reply that comes a byte at a time, which is never silent for long. A write's
// is all that will ever be known of the write, so it is waited for, and a person is told.
func (x *terms) setTimeouts(events *announcer) {
	if x.sender.Timeout = wire.TimeoutFor(x.req.Method, x.settings.attemptTimeout); x.call.Patient {
		if x.sender.Deadline = x.call.Deadline; !wire.Reads(x.req.Method) {
			x.sender.Slow = events.slowBody
		}
	}
}

// setSender readies an open call to be sent. The caller closes x.claim.Proxy, if there is one.
func (x *exchange) setSender() (err error) {
	s := &x.sender
	s.Base, s.Proxy = x.transport.base.For(x.req, x.transport)
	s.Peer, s.Streams, s.Owner = &x.scope.Peer, &x.transport.base.Streams, x.terms
	s.Once, s.Key = !x.history.Repeatable, x.history.Key
	s.Whole, s.Hooks = x.call.Patient, x.hooks()
	x.setTimeouts(x.events)
	// A Retry-After on the redirect that led here is obeyed (RFC 9110, section 10.2.3).
	if from := x.req.Response; from != nil && from.Header.Get("Retry-After") != "" && x.outer == nil {
		v := wire.RetryAfter(from.Header)
		x.claim.Own = &gate.Decision{Wait: v.Wait, Basis: v.Basis, Source: wire.FromOrigin}
	}
	// A proxy's limits have a scope of their own, named by its address alone so that a new session name is no way round them.
	if s.Proxy != nil {
		scopes, _ := x.transport.scopes() // open has had its error
		address := secret.Origin(s.Proxy)
		x.claim.Proxy, err = scopes.Open("proxy:"+address, address)
	}
	return err
}
