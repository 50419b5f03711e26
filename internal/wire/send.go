// Package wire sends a request once, and says what that did. It keeps net/http
// from sending a write again by itself, and holds what heed knows of methods and redirects.
package wire

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/verdict"
)

// A Sender says how each attempt at one request is sent.
type Sender struct {
	Base    http.RoundTripper
	Proxy   *url.URL // the one that Base goes through, if that can be seen
	Peer    *Peer
	Streams *Streams
	Hooks   []verdict.Hook
	// Owner is for a transport underneath, which finds it through [Outer].
	Owner any
	// Timeout bounds a silence: see [TimeoutFor].
	Timeout time.Duration
	// Deadline, unless zero, cuts off a body that is still arriving just after it. With Slow, that
	// is told in its place, and of any other body that takes long.
	Deadline time.Time
	Slow     func(since time.Duration)
	// Key is the idempotency key, if there is one, and Once marks a write that must not be sent twice.
	Key  string
	Once bool
	// Whole waits for the reply's body before judging the reply.
	Whole bool

	drained bool // all of the latest reply's body is in memory
	cutOff  bool // a connection was closed before it could be used, so the next is followed to learn why
}

// A Peer is what this process has seen of one server.
type Peer struct {
	http1 atomic.Bool // the last reply to a write came over HTTP/1
	http2 atomic.Bool // the last reply to anything came over HTTP/2
}

// An Attempt is one sending of a request, until its reply is done with.
type Attempt struct {
	Result
	*Sender
	ctx    attemptContext
	cancel context.CancelCauseFunc
	hooks  []verdict.Hook // a transport's underneath

	timer   *time.Timer
	timing  atomic.Bool // the timer may end the attempt
	sending atomic.Bool

	trace trace
	body  replyBody
}

// Send sends req, which it does not modify. The caller ends the attempt with HandOver or Keep.
// With disconnect, the connection is closed after the reply.
func (s *Sender) Send(req *http.Request, disconnect bool) *Attempt {
	a := &Attempt{Sender: s, Result: Result{SentAs: req}}
	a.ctx.attempt, s.drained = a, false
	a.ctx.Context, a.cancel = context.WithCancelCause(req.Context())
	var ctx context.Context = &a.ctx
	if s.Once || s.cutOff {
		ctx = a.traced()
	}
	out := req.WithContext(ctx)
	out.Close = out.Close || disconnect && s.Proxy == nil // through a proxy, a new connection may mean a new address
	s.blockResends(out)

	a.Sent = time.Now()
	a.startTimer(out)
	a.sending.Store(true)
	var carrier http.RoundTripper
	if carrier, a.Err = a.carrier(out); a.Err == nil {
		a.Response, a.Err = aswritten.RoundTrip(carrier, out) //nolint:bodyclose // HandOver or Keep sees to it
	}
	a.sending.Store(false)
	a.Ended = a.Sent.Add(time.Since(a.Sent))
	if a.Response == nil && a.Err == nil {
		a.Err = errors.New("heed: the base transport returned neither a response nor an error")
	}
	if a.Err != nil {
		a.readError(req)
	} else {
		a.readReply(req)
	}
	a.StopTimer()
	return a
}

func (a *Attempt) readReply(req *http.Request) {
	resp := a.Response
	if a.Peer.http2.Store(resp.ProtoMajor == 2); a.Once {
		a.Peer.http1.Store(resp.ProtoMajor == 1)
	}
	a.SentAs, resp.Request = cmp.Or(resp.Request, req), req
	if resp.StatusCode == http.StatusConflict && a.Key != "" {
		// The verdict knows a key by its header's name, and this API may have a name of its own.
		resp.Request = req.Clone(req.Context())
		resp.Request.Header.Set(KeyHeader, a.Key)
	}
	hooks := a.Hooks
	if a.hooks != nil {
		hooks = slices.Concat(a.hooks, hooks)
	}
	a.Judge(a.peek(), hooks)
	a.Effect = EffectOf(req.Method, resp.StatusCode, &a.Verdict)

	// Over plain HTTP, a proxy's own reply looks like the origin's.
	plain := a.Proxy != nil && req.URL.Scheme == "http" && a.Proxy.Scheme != "socks5" && a.Proxy.Scheme != "socks5h"
	switch by := a.Verdict.Proxy; {
	case by.Made && by.Heed:
		a.Source = FromHeed
	case by.Made || plain && resp.StatusCode == http.StatusProxyAuthRequired:
		a.Source, a.ByProxy = FromProxy, plain
	case plain:
		a.Source = FromEither
	default:
		a.Source = FromOrigin
	}
}

// An attemptContext lets a transport underneath find the attempt that it is part of.
type attemptContext struct {
	context.Context
	attempt *Attempt
}

type attemptKey struct{}

func (c *attemptContext) Value(key any) any {
	if key == (attemptKey{}) {
		return c.attempt
	}
	return c.Context.Value(key)
}

// Outer returns the attempt that a request with this context is being sent for, or nil.
func Outer(ctx context.Context) *Attempt {
	if a, ok := ctx.Value(attemptKey{}).(*Attempt); ok && a.sending.Load() {
		return a
	}
	return nil
}

// AddHooks has the reply judged by a transport's hooks underneath, too.
func (a *Attempt) AddHooks(hooks []verdict.Hook) { a.hooks = append(a.hooks, hooks...) }
