package heed

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/heed/heed/verdict"
)

const standardKeyHeader = "Idempotency-Key"

var (
	errKeyExpired = errors.New("its idempotency key may have expired")
	errNoKey      = errors.New("an earlier run sent it, and no idempotency key or header is known for it now")
)

// safety answers "may it be sent again?", which is a separate question from when.
type safety struct {
	harmless   bool // it changes nothing, or a repeat is declared to do no harm
	repeatable bool // that, or its method is idempotent

	key      string
	header   string // where to put the key, if the caller has not
	lifetime time.Duration

	// applied is when an attempt was first sent that may have been applied. No later error clears it.
	applied time.Time
	// afterWrite marks the read that a write was redirected to. It can be sent
	// again, but the caller would begin with the write.
	afterWrite bool
}

func newSafety(req *http.Request, s *settings, call *Call, changesNothing bool) safety {
	f := safety{repeatable: s.repeatable || call.Repeatable || changesNothing, applied: call.FirstSent}
	f.harmless = f.repeatable || idempotent(req.Method) && req.Method != http.MethodPut && req.Method != http.MethodDelete
	if idempotent(req.Method) {
		f.afterWrite, f.repeatable = !f.repeatable && followsWrite(req), true
		return f
	}
	f.lifetime = cmp.Or(s.keyLifetime, defaultKeyLifetime)
	if s.keyHeader != "" {
		f.key = keyIn(req.Header, s.keyHeader)
	}
	if f.key = cmp.Or(f.key, keyIn(req.Header, standardKeyHeader)); f.key == "" && s.keyHeader != "" {
		// A write that went out with no key, or with one now lost, gains nothing from a new one.
		if f.key, f.header = call.Key, s.keyHeader; f.key == "" && call.FirstSent.IsZero() {
			f.key = rand.Text()
		}
	}
	return f
}

func idempotent(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete, "QUERY":
		return true
	default:
		return false
	}
}

// followsWrite reports whether redirects have turned a write into the read req.
func followsWrite(req *http.Request) bool {
	for hop := req; hop.Response != nil && hop.Response.Request != nil; {
		if hop = hop.Response.Request; !idempotent(hop.Method) {
			return true
		}
	}
	return false
}

// keyIn finds a key however its header is spelt, as by [blockHiddenResend].
func keyIn(header http.Header, name string) string {
	for spelling, values := range header {
		if strings.EqualFold(spelling, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// record notes what an attempt did.
func (f *safety) record(a *attempt, call *Call) {
	switch {
	case !f.applied.IsZero():
	case a.unapplied():
		if call.Unapplied != nil {
			call.Unapplied()
		}
	case !a.answered():
		f.applied = a.sent
	}
}

// inDoubt reports a write that may have been applied and is not simply repeatable.
func (f *safety) inDoubt() bool { return !f.repeatable && !f.applied.IsZero() }

// doubtful reports that the write is in doubt and that a does not settle it. A
// rejection settles it only as the replay of the first attempt's result: an
// expired token, say, tells nothing about what went before.
func (f *safety) doubtful(a *attempt) bool {
	if !f.inDoubt() {
		return false
	}
	return !a.answered() || a.verdict.Kind == verdict.Rejected && a.resp.Header.Get("Idempotent-Replayed") != "true"
}

// canResend reports whether an attempt sent at the given time could not apply the request twice.
func (f *safety) canResend(at time.Time) bool {
	return !f.inDoubt() || f.key != "" && at.Sub(f.applied) < f.lifetime
}

// resumable reports whether the caller can pick up a write in doubt at the given time.
func (f *safety) resumable(call *Call, at time.Time) bool {
	return call.BeforeSend != nil && f.canResend(at)
}

// conclude keeps an error that ends the call from passing off a write in doubt as unsent.
func (x *exchange) conclude(err error) error {
	switch {
	case err == nil, x.outer != nil, errors.As(err, new(*UncertainError)):
		return err
	case x.safety.afterWrite:
		return x.uncertainError(err)
	case !x.safety.inDoubt():
		return err
	}
	at := time.Now()
	if deferred, ok := errors.AsType[*DeferredError](err); ok {
		at = deferred.Until
	}
	if x.safety.resumable(x.call, at) && !errors.As(err, new(*CostError)) {
		return err
	}
	return x.uncertainError(err)
}

func (x *exchange) uncertainError(cause error) error {
	if x.safety.afterWrite {
		cause = fmt.Errorf("it was redirected, and the request that followed failed: %w", cause)
	}
	e := x.event(EventUncertain, slog.LevelWarn)
	e.Message, e.Source = cause.Error(), x.report.Source
	x.transport.emit(x.call, e)
	return &UncertainError{Scope: x.scope.name, Response: x.last, Err: cause}
}

// rewind returns the request's body for another attempt.
func (x *exchange) rewind() (io.ReadCloser, error) {
	switch {
	case x.req.Body == nil || x.req.Body == http.NoBody:
		return x.req.Body, nil
	case x.req.GetBody == nil:
		return nil, errors.New("the body cannot be read again")
	default:
		return x.req.GetBody()
	}
}

// blockHiddenResend stops net/http from sending a keyed write again by itself,
// past the gate, when a reused connection drops. It does that only if it finds
// the header under its canonical name and can replay the body. An empty body
// cannot be made unreplayable without changing how the request is framed, so
// there the header is spelt differently, which means the same on the wire.
func blockHiddenResend(out *http.Request) {
	for _, canonical := range [...]string{standardKeyHeader, "X-Idempotency-Key"} {
		values, keyed := out.Header[canonical]
		switch {
		case !keyed:
		case out.Body != nil && out.Body != http.NoBody:
			out.GetBody = nil
		default:
			out.Header = out.Header.Clone()
			delete(out.Header, canonical)
			out.Header[strings.ToLower(canonical)] = values
		}
	}
}

func closeBody(body io.ReadCloser) {
	if body != nil {
		body.Close()
	}
}
