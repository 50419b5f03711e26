package heed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/heed/heed/internal/admit"
	"github.com/heed/heed/internal/wire"
)

// ErrStopped ends a call whose [Call.Stop] was closed. The request has not
// been applied, or is safe to repeat.
var ErrStopped = admit.ErrStopped

// A DeferredError reports a wait that does not fit the caller's bounds. The
// request has not been applied, or is safe to repeat: send it again at Until.
type DeferredError struct {
	Scope  string
	Until  time.Time
	Basis  string // as in [Event]
	Source Source
	// Response is the last refusal, with the start of its body. It is nil if
	// the call was held from the outset. It needs no closing.
	Response *http.Response
	// Err is why the last attempt got no reply, or nil.
	Err error

	pastDeadline bool
}

func (e *DeferredError) Error() string {
	text := fmt.Sprintf("heed: deferred: %s is closed until %s (%s; asked for by %s)",
		e.Scope, roundUp(e.Until).UTC().Format(time.RFC3339), e.Basis, e.Source.who())
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Is matches [context.DeadlineExceeded] when the wait would outlast the request's context.
func (e *DeferredError) Is(target error) bool {
	return e.pastDeadline && target == context.DeadlineExceeded
}

// Unwrap returns Err.
func (e *DeferredError) Unwrap() error { return e.Err }

// Timeout reports that the wait would outlast the request's context, or that the last attempt timed out.
func (e *DeferredError) Timeout() bool { return e.pastDeadline || timedOut(e.Err) }

// timedOut looks through err's causes, as [os.IsTimeout] and [net/url.Error] do not.
func timedOut(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

// roundUp keeps a time shown to the second from being early.
func roundUp(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }

// An UncertainError reports a write that may or may not have been applied, and
// that heed cannot safely send again. Find out from the API before repeating it.
type UncertainError struct {
	Scope string
	// Response is the last reply, with the start of its body, or nil if there
	// was none. It needs no closing.
	Response *http.Response
	// Err is what kept heed from learning the outcome.
	Err error
}

func (e *UncertainError) Error() string {
	return fmt.Sprintf("heed: uncertain: the write to %s may or may not have been applied: %v", e.Scope, e.Err)
}

// Unwrap returns the cause, unless that is one of the errors by which heed says
// that a request is safe to send again.
func (e *UncertainError) Unwrap() error {
	if heldBack(e.Err) {
		return nil
	}
	return e.Err
}

// Timeout reports that time ran out before the outcome was known. The write may still have been applied.
func (e *UncertainError) Timeout() bool { return timedOut(e.Err) }

// A ReviewReason says why a person has to look before heed goes on.
type ReviewReason string

// The reasons for a [ReviewError].
const (
	// UnreadableWait is a Retry-After that cannot be read, with no other hint.
	// [WithUnreadableAsAbsent] backs off instead.
	UnreadableWait ReviewReason = "unreadable Retry-After"
	// NeverReopens is a scope that refused again after each of ten announced waits.
	NeverReopens ReviewReason = "the limit never reopens"
	// UncertainProbes is an outage in which three writes, sent as probes for
	// want of a repeatable request, became uncertain.
	UncertainProbes ReviewReason = "three writes sent into an outage are uncertain"
)

// A ReviewError stops a call that heed will not retry by itself. The request
// has not been applied, or is safe to repeat.
type ReviewError struct {
	Scope  string
	Reason ReviewReason
	Value  string // the unreadable header value, if that is the reason
	// Response is the last reply, with the start of its body, or nil. It needs no closing.
	Response *http.Response
}

func (e *ReviewError) Error() string {
	if e.Reason == UnreadableWait {
		return fmt.Sprintf("heed: needs review: %s: %s %q", e.Scope, e.Reason, e.Value)
	}
	return fmt.Sprintf("heed: needs review: %s: %s", e.Scope, e.Reason)
}

// A CostError reports a request that was not sent because it costs more than
// its quota ever holds.
type CostError struct {
	Scope       string
	Quota       string
	Cost, Limit float64
}

func (e *CostError) Error() string {
	return fmt.Sprintf("heed: not sent: the request costs %.0f and %s allows at most %.0f (%s): make it smaller",
		e.Cost, e.Scope, e.Limit, e.Quota)
}

// A ProxyError reports a proxy that refused to open a tunnel. The request was not
// sent. It has the Proxy's scheme and host, and its reply's StatusCode and Header.
type ProxyError = wire.ProxyError

// A CertificateError reports a request that was not sent because the server refused the client's
// certificate, or wanted one, or has one that is not trusted. Its Err says which.
type CertificateError = wire.CertificateError
