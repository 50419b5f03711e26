package heed

import (
	"cmp"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/verdict"
)

// An exchange is one call: a request, and all the attempts at it.
type exchange struct {
	transport *Transport
	settings  *settings
	call      *Call
	req       *http.Request
	origin    string
	operation string // for events; made when first needed
	scope     *shared
	proxy     *url.URL // the one that the request goes through, if that can be seen
	outer     *attempt // when heed is stacked on heed
	began     time.Time

	waiter waiter
	asking asking
	safety safety

	report       tally
	last         *http.Response // the last reply that was not final, detached
	lastErr      error          // why the last attempt got no reply
	failures     int            // server errors, whether or not they used up an attempt
	firstFailure uint64
	lastFailure  uint64
	errors       int // attempts used up by errors
	refusals     int // and by refusals
	pace         float64
}

// prepare works out everything about the call that does not change between attempts.
func (x *exchange) prepare(t *Transport, req *http.Request) error {
	hub, err := t.hub()
	if err != nil {
		return err
	}
	x.transport, x.req, x.call, x.began = t, req, callIn(req.Context()), time.Now()
	x.origin = secret.Origin(req.URL)
	x.settings = t.settings.forURL(req.URL, x.origin)
	x.stack()

	var body jsonBody
	if x.scope, err = hub.open(x.scopeName(&body), x.origin); err != nil {
		return err
	}
	x.report.Unsent = true
	said := body.payload(req)
	x.safety = newSafety(req, x.settings, x.call, said.ChangesNothing)

	r := &x.asking.request
	r.Member, r.Route, r.Limits = hub.identity(x.call.Job), routeOf(req, said.Model), x.settings.limits
	r.Repeatable = x.safety.repeatable || x.safety.key != ""
	if cost := x.call.Cost; cost > 0 {
		r.Cost = gate.Cost{Input: cost, Least: cost, Stated: true}
	} else if said.Model != "" {
		// Repetitive text takes fewer tokens than its length suggests, but not half as many.
		r.Cost = gate.Cost{Input: said.Input, Output: said.Output, Least: max(said.Input/2+said.Output, 1)}
	}
	x.bound()
	return nil
}

func (x *exchange) scopeName(body *jsonBody) string {
	if x.call.Scope != "" && !leftOrigin(x.req) {
		return x.call.Scope
	}
	return x.settings.scope.name(x.req, x.origin, body)
}

// bound sets how long the call may wait. Deadlines made from time.Now are monotonic.
func (x *exchange) bound() {
	w := &x.waiter
	deadline, hasDeadline := x.req.Context().Deadline()
	w.bound = cmp.Or(x.call.MaxWait, x.settings.maxWait)
	switch {
	case w.bound < 0:
		w.bound = 0
	case w.bound == 0 && (hasDeadline || !x.call.Deadline.IsZero()):
		w.bound = math.MaxInt64
	case w.bound == 0:
		w.bound = defaultMaxWait
	}
	if w.deadline = x.call.Deadline; hasDeadline && (w.deadline.IsZero() || deadline.Before(w.deadline)) {
		w.deadline = deadline
	}
}

// run is heed's one retry loop.
func (x *exchange) run() (*http.Response, error) {
	if err := x.awaitRedirect(); err != nil {
		closeBody(x.req.Body)
		return nil, err
	}
	for body := x.req.Body; ; {
		a, err := x.attempt(body)
		if err != nil {
			return nil, err
		}
		next := x.judge(a)
		if next.again {
			if body, err = x.rewind(); err != nil {
				next = x.outOfAttempts(a)
			}
		}
		if !next.again && next.err == nil {
			return a.handOver()
		}
		x.last, x.lastErr = a.detach(), secret.Error(a.err)
		if next.err != nil {
			return nil, next.err(x)
		}
		if next.backoff.Wait > 0 {
			if err := x.backOff(next.backoff); err != nil {
				closeBody(body)
				return nil, err
			}
		}
	}
}

// A step is what follows an attempt. The zero value hands its result to the caller.
type step struct {
	again   bool
	backoff gate.Decision         // a wait for this call alone, before going again
	err     func(*exchange) error // ends the call, once the reply has been kept
}

// judge decides whether to go again. When is the gate's business, and whether that is safe is safety's.
func (x *exchange) judge(a *attempt) step {
	v := &a.verdict
	limited := a.finding.Limited || a.byProxy && v.Kind == verdict.Limited
	failed := !limited && (v.Kind == verdict.ServerError || v.Alone)
	switch {
	case limited:
		x.report.Refusals++
	case v.Kind == verdict.ServerError:
		x.report.Errors++
	}
	x.safety.record(a, x.call)

	switch {
	case x.outer != nil:
		return step{} // the outer transport decides
	case v.HasData && limited && !x.safety.harmless && (x.call.Patient || x.safety.repeatable):
		return step{} // part of the write was applied, and the reply says which
	case x.safety.doubtful(a) && (!limited && !failed || !x.safety.canResend(a.ended) || v.HasData):
		return x.uncertain(a)
	case a.fatal, !limited && !failed, v.NoRetry:
		return x.finish(a)
	case v.Proxy.Heed && (!v.Proxy.Made || !limited || !v.HasWait):
		return x.outOfAttempts(a) // a sidecar has done the retrying already
	case v.Unreadable != "" && !v.HasWait && !x.settings.unreadableAsAbsent:
		value := v.Unreadable
		return step{err: func(x *exchange) error { return x.review(UnreadableWait, value) }}
	case a.finding.Stuck:
		return step{err: func(x *exchange) error { return x.review(NeverReopens, "") }}
	case limited:
		if x.refusals++; x.refusals >= cmp.Or(x.settings.refusals, defaultRefusals) {
			return x.outOfAttempts(a)
		}
		return step{again: true}
	}
	return x.afterError(a)
}

const (
	firstErrorBackoff = 250 * time.Millisecond
	maxErrorBackoff   = 30 * time.Second
	// aloneFactor gives a locked object, or a key still in use, more tries than a server error gets.
	aloneFactor = 2
)

func (x *exchange) afterError(a *attempt) step {
	v := &a.verdict
	x.asking.request.Retry = x.asking.request.Retry || !v.Alone
	if a.finding.Outage {
		return step{again: true} // probes are the scope's, and use up none of this call's attempts
	}
	allowed := cmp.Or(x.settings.errors, defaultErrors)
	if v.Alone {
		allowed *= aloneFactor
	}
	if x.errors++; x.errors >= allowed {
		return x.outOfAttempts(a)
	}
	if v.HasWait && v.Wait > 0 {
		if !v.Alone && !a.byProxy {
			return step{again: true} // the whole scope is waiting
		}
		return step{again: true, backoff: gate.Decision{Wait: v.Wait, Basis: v.Basis, Source: string(a.source)}}
	}
	wait := min(firstErrorBackoff<<min(x.errors-1, 16), maxErrorBackoff)
	wait += rand.N(wait / 2) //nolint:gosec // jitter
	return step{again: true, backoff: gate.Decision{Wait: wait, Basis: BasisError}}
}

// outOfAttempts ends a call that has not succeeded. Unless the request seems to
// be at fault, the report says when it is worth sending again.
func (x *exchange) outOfAttempts(a *attempt) step {
	v := &a.verdict
	blameless := a.finding.Limited || v.Kind == verdict.Limited || a.finding.Outage || a.unavailable()
	if blameless && !a.finding.Alone && !x.alwaysRefused(a) {
		x.report.RetryAt = a.ended.Add(max(a.finding.Wait, v.Wait, recheck))
	}
	return x.finish(a)
}

// alwaysRefused reports a request whose refusals ran out while others were getting through.
func (x *exchange) alwaysRefused(a *attempt) bool {
	return x.refusals >= defaultRefusals && a.finding.Passed
}

// finish hands over the last result, unless that would hide that a write may have been applied.
func (x *exchange) finish(a *attempt) step {
	if x.safety.afterWrite && !a.answered() {
		return x.uncertain(a)
	}
	if !x.safety.doubtful(a) {
		return step{}
	}
	if at := x.report.RetryAt; !at.IsZero() && x.safety.resumable(x.call, at) {
		d := gate.Decision{Basis: BasisOutage}
		return step{err: func(x *exchange) error { return x.deferred(x.scope.name, d, at) }}
	}
	return x.uncertain(a)
}

func (x *exchange) uncertain(a *attempt) step {
	cause := a.cause()
	return step{err: func(x *exchange) error { return x.uncertainError(cause) }}
}

// awaitRedirect obeys a Retry-After on the redirect that led to this request (RFC 9110, section 10.2.3).
func (x *exchange) awaitRedirect() error {
	from := x.req.Response
	if from == nil || from.Header.Get("Retry-After") == "" || x.outer != nil {
		return nil
	}
	v := verdict.Read(&http.Response{StatusCode: http.StatusServiceUnavailable, Header: http.Header{
		"Retry-After": from.Header["Retry-After"], "Date": from.Header["Date"],
	}}, nil, x.began)
	if v.Wait <= 0 {
		return nil
	}
	return x.backOff(gate.Decision{Wait: v.Wait, Basis: v.Basis, Source: string(SourceOrigin)})
}

// leftOrigin reports whether redirects have taken req away from the origin that the caller asked for.
func leftOrigin(req *http.Request) bool {
	for hop := req; hop.Response != nil && hop.Response.Request != nil; {
		if hop = hop.Response.Request; secret.Origin(hop.URL) != secret.Origin(req.URL) {
			return true
		}
	}
	return false
}

// withoutCredentials drops what net/http would pass on to another origin: it
// knows only the standard headers, and ignores the port and subdomains.
func withoutCredentials(req *http.Request) *http.Request {
	bare := req.Clone(req.Context())
	first := req
	for first.Response != nil && first.Response.Request != nil {
		first = first.Response.Request
	}
	for name, values := range req.Header {
		// What a cookie jar or CheckRedirect added for this hop is meant for it.
		if name == "Referer" || secret.IsHeader(name) && len(values) > 0 && first.Header.Get(name) == values[0] && name != "Cookie" {
			delete(bare.Header, name)
		}
	}
	return bare
}
