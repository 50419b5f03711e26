package heed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/written"
	"github.com/heed/heed/verdict"
)

// An attempt is one sending of a request, from admission until its reply is done with.
type attempt struct {
	x *exchange
	// Context is the one that the base transport sees. Through it, a heed
	// transport underneath finds this attempt.
	context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
	hooks   []verdict.Hook // a stacked transport's

	sending            atomic.Bool
	dialing, connected atomic.Bool
	streaming          atomic.Bool // an HTTP/2 stream is waiting for its reply
	sent, ended        time.Time

	resp    *http.Response
	err     error
	verdict verdict.Verdict
	source  Source
	unsent  bool // it never reached the origin
	byProxy bool // the outgoing proxy answered for itself
	fatal   bool // err is one that another attempt would meet too

	outcome gate.Outcome
	found   gate.Finding // written on the way to the store, perhaps after the call has gone
	finding gate.Finding
	body    replyBody
}

// attempt waits for admission, sends the request with the given body, and tells the gate how it went.
func (x *exchange) attempt(body io.ReadCloser) (*attempt, error) {
	out, err := x.depart(body)
	if err != nil {
		closeBody(body)
		return nil, err
	}
	x.report.Attempts++
	x.report.Repeated = !x.safety.applied.IsZero()
	a := &attempt{x: x}
	a.send(out)
	a.read(out)
	x.report.Verdict, x.report.Source, x.report.Unsent = &a.verdict, a.source, x.report.Unsent && a.unsent
	x.observe(a)
	return a, nil
}

// depart returns the request to send, once it may leave. The caller's own is never modified.
func (x *exchange) depart(body io.ReadCloser) (*http.Request, error) {
	for {
		if err := x.admit(); err != nil {
			return nil, err
		}
		out, stale, err := x.makeReady(body)
		if err == nil && !stale {
			return out, nil
		}
		if x.giveBack(); err != nil {
			return nil, err
		}
		if x.call.Unapplied != nil && x.safety.applied.IsZero() {
			x.call.Unapplied()
		}
	}
}

// makeReady does what must come between admission and sending. That can take a
// while, on a slow disk or for a new token, so it also reports whether a pause has begun meanwhile.
func (x *exchange) makeReady(body io.ReadCloser) (out *http.Request, stale bool, err error) {
	const noticeable = 2 * time.Millisecond
	if x.safety.inDoubt() && !x.safety.canResend(time.Now()) {
		if x.safety.key == "" {
			return nil, false, errNoKey
		}
		return nil, false, errKeyExpired
	}
	if x.call.BeforeSend == nil && x.settings.prepare == nil {
		out, err = x.outgoing(body)
		return out, false, err
	}
	admitted := time.Now()
	if out, err = x.outgoing(body); err == nil && x.call.BeforeSend != nil {
		err = x.call.BeforeSend(Attempt{Number: x.report.Attempts + 1, Method: cmp.Or(x.req.Method, http.MethodGet), Key: x.safety.key, Repeatable: x.safety.repeatable})
	}
	return out, err == nil && time.Since(admitted) > noticeable && x.pausedMeanwhile(), err
}

func (x *exchange) pausedMeanwhile() bool {
	var paused bool
	return !x.tell(x.scope, changeFunc(func(state *gate.State, now gate.Instant) { paused = state.Paused(&x.asking.ticket, now) })) || paused
}

func (x *exchange) outgoing(body io.ReadCloser) (*http.Request, error) {
	if (x.report.Attempts == 0 || body == nil) && x.safety.header == "" && x.settings.prepare == nil {
		return x.req, nil
	}
	out := x.req.Clone(x.req.Context())
	if out.Body = body; out.Header == nil {
		out.Header = http.Header{}
	}
	if x.safety.header != "" && x.safety.key != "" {
		out.Header.Set(x.safety.header, x.safety.key)
	}
	if x.settings.prepare != nil && !leftOrigin(x.req) {
		return out, x.settings.prepare(out)
	}
	return out, nil
}

func (a *attempt) send(req *http.Request) {
	x := a.x
	a.Context, a.cancel = context.WithCancelCause(req.Context())
	var ctx context.Context = a
	if !x.safety.repeatable {
		ctx = a.traced()
	}
	out := req.WithContext(ctx)
	base := x.transport.baseFor(x.proxy)
	if out.Method != http.MethodGet && out.Method != http.MethodHead {
		blockHiddenResend(out)
	}
	// This stops a resend over HTTP/2: see traced.
	if !x.safety.repeatable && !x.scope.http1.Load() {
		out.GetBody = nil
	}
	a.sent = time.Now()
	a.sending.Store(true)
	a.startTimer(out)
	if x.outer != nil {
		x.outer.restartTimer()
	}
	a.resp, a.err = written.RoundTrip(base, out) //nolint:bodyclose // handOver or detach sees to it
	a.sending.Store(false)
	if a.timer != nil {
		a.timer.Stop()
	}
	a.ended = time.Now()
	switch {
	case a.err != nil:
		a.resp = nil
	case a.resp == nil:
		a.err = errors.New("heed: the base transport returned neither a response nor an error")
	}
}

// largeBody is the size from which sending a body takes long enough to count as progress.
const largeBody = 256 << 10

func (a *attempt) startTimer(out *http.Request) {
	if a.timeout = a.x.settings.attemptTimeout; a.timeout == 0 {
		a.timeout = writeTimeout
		if m := out.Method; m == "" || m == http.MethodGet || m == http.MethodHead || m == http.MethodOptions {
			a.timeout = readTimeout
		}
	}
	if a.timeout < 0 {
		return
	}
	a.timer = time.AfterFunc(a.timeLeft(a.sent), a.expire)
	if out.Body != nil && out.Body != http.NoBody && (out.ContentLength <= 0 || out.ContentLength > largeBody) {
		out.Body = &progressBody{out.Body, a}
	}
}

// expire gives up on the attempt, unless its reply has begun: an upload may set the timer again after that.
func (a *attempt) expire() {
	if a.sending.Load() {
		a.cancel(timeoutError{time.Since(a.sent)})
	}
}

// timeLeft gives up on a write just before the context's deadline. At the
// deadline itself, http.Client would replace an UncertainError with a plain timeout.
func (a *attempt) timeLeft(now time.Time) time.Duration {
	if deadline, ok := a.Deadline(); ok && !a.x.safety.repeatable {
		left := deadline.Sub(now)
		return min(a.timeout, left-min(left/20, 50*time.Millisecond))
	}
	return a.timeout
}

func (a *attempt) restartTimer() {
	if a.timer != nil {
		a.timer.Reset(a.timeLeft(time.Now()))
	}
}

// A progressBody restarts the attempt's timer each time more of an upload is taken.
type progressBody struct {
	io.ReadCloser
	attempt *attempt
}

func (b *progressBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.attempt.sending.Load() {
		b.attempt.restartTimer()
	}
	return n, err
}

type timeoutError struct{ after time.Duration }

func (e timeoutError) Error() string {
	return fmt.Sprintf("no reply within %v", e.after.Round(10*time.Millisecond))
}
func (timeoutError) Timeout() bool { return true }
func (timeoutError) Unwrap() error { return context.DeadlineExceeded }

// read works out what the reply, or the lack of one, means.
func (a *attempt) read(out *http.Request) {
	x := a.x
	if a.err != nil {
		a.readError()
		return
	}
	if !x.safety.repeatable {
		x.scope.http1.Store(a.resp.ProtoMajor == 1)
	}
	sentAs := cmp.Or(a.resp.Request, out)
	a.resp.Request = out
	if a.resp.StatusCode == http.StatusConflict && x.safety.key != "" {
		// The verdict knows a key by its header's name, and this API may have a name of its own.
		a.resp.Request = out.Clone(out.Context())
		a.resp.Request.Header.Set(standardKeyHeader, x.safety.key)
	}
	hooks := x.settings.hooks
	if x.call.Hook != nil || a.hooks != nil {
		hooks = slices.Concat(a.hooks, hooks, []verdict.Hook{x.call.Hook})
	}
	a.verdict = verdict.Read(a.resp, a.peek(), a.ended, hooks...)
	a.resp.Request = x.req
	x.waiter.watcher.saw(a, sentAs)

	made, plain := a.verdict.Proxy, x.proxy != nil && x.req.URL.Scheme == "http" && x.proxy.Scheme != "socks5" && x.proxy.Scheme != "socks5h"
	switch {
	case made.Made && made.Heed:
		a.source = SourceHeed
	case made.Made || plain && a.resp.StatusCode == http.StatusProxyAuthRequired:
		a.source, a.byProxy = SourceProxy, plain
	case plain:
		a.source = SourceUnknown
	default:
		a.source = SourceOrigin
	}
	a.unsent = made.Made && made.Unsent
}

// errorBodyTime bounds the wait for the body of an error, since others may need to hear of it.
const errorBodyTime = 5 * time.Second

// peek returns as much of the reply's body as the verdict is to go by.
func (a *attempt) peek() []byte {
	failed := a.resp.StatusCode >= 400
	if !a.x.call.Patient || a.timer == nil || a.resp.Body == nil || failed && a.resp.Header.Get("Retry-After") != "" {
		return verdict.Peek(a.resp)
	}
	a.sending.Store(true)
	defer a.sending.Store(false)
	defer a.timer.Stop()
	if failed {
		a.timer.Reset(min(a.timeout, errorBodyTime))
	} else {
		a.restartTimer()
		a.resp.Body = &progressBody{a.resp.Body, a}
	}
	return verdict.PeekWhole(a.resp)
}

// answered reports a reply that is the server's last word on the request.
func (a *attempt) answered() bool {
	v := &a.verdict
	return a.resp != nil && a.resp.StatusCode < 500 && !v.Alone && (v.Kind == verdict.OK || v.Kind == verdict.Rejected)
}

// unapplied reports that the attempt is known to have done nothing. A 5xx never
// shows that, even one that is a limit; nor does a limit inside a success with data.
func (a *attempt) unapplied() bool {
	v := &a.verdict
	return a.unsent || a.resp != nil && a.resp.StatusCode < 500 && !v.HasData && (v.Kind == verdict.Limited || v.Alone)
}

// unavailable reports a failure that looks like the server's state and not the request's fault.
func (a *attempt) unavailable() bool {
	if a.resp == nil {
		return true
	}
	switch a.resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, 529:
		return true
	}
	return a.verdict.HasWait
}

// cause says why the attempt did not settle the request.
func (a *attempt) cause() error {
	if a.resp == nil {
		return secret.Error(a.err)
	}
	return fmt.Errorf("the reply was %d %s", a.resp.StatusCode, cmp.Or(http.StatusText(a.resp.StatusCode), "(unknown)"))
}
