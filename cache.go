package heed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/cache"
	"github.com/heed/heed/internal/home"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

const defaultCacheSize = 256 << 20

// WithCache sends identical GETs in flight once, and keeps replies in dir, to be
// reused while the server says they are fresh and revalidated after that (RFC
// 9111). Nothing is shared between requests whose headers differ. Several
// processes may use one folder.
//
// Callers that share a request each keep their own context and bounds, and share no
// error, refusal, event stream or cookie. Of stacked transports, only the outer caches.
//
// An empty dir means the heed command's folder, and a maxBytes of zero 256 MiB.
//
// The cache must see each request's credential. It is passed by under
// [WithPrepare], and stores nothing if the base transport adds a credential.
func WithCache(dir string, maxBytes int64) Option {
	return func(s *settings) { s.cacheDir, s.cacheSize = dir, cmp.Or(max(maxBytes, 0), defaultCacheSize) }
}

func (t *Transport) openCache() error {
	dir := t.settings.cacheDir
	if dir == "" {
		state, err := home.State()
		if err != nil {
			return fmt.Errorf("heed: cache: %w", err)
		}
		dir = filepath.Join(state, "cache")
	}
	t.cache = cache.New(dir, t.settings.cacheSize, func(err error) {
		t.emit(&noCall, Event{Kind: EventAdvice, Level: slog.LevelWarn, Source: SourceHeed,
			Message: fmt.Sprintf("the cache cannot store replies (%v): check the folder's permissions and free space", err)})
	})
	return nil
}

// throughCache is a round trip outside the retry loop, which it enters only for what the cache lacks.
func (t *Transport) throughCache(req *http.Request) (*http.Response, error) {
	var x terms
	if x.locate(t, req); x.call.Download != nil {
		return t.exchange(req, nil)
	}
	call, bounds := x.call, x.bounds()
	var sent atomic.Pointer[Report] // apart from the caller's, because a shared request can outlive its caller
	reply := t.cache.Do(req, cache.Caller{
		Send: func(out *http.Request, waiting func(time.Time)) cache.Reply {
			own, f := *call, &cacheFollower{caller: req.Context(), waiting: waiting}
			own.Report, own.Receive = new(Report), nil
			if waiting != nil { // then out's context has no deadline, since it is everyone's
				own.Deadline = bounds.Deadline
			}
			defer sent.Store(own.Report)
			f.Response, f.Err = t.exchange(out.WithContext(withCall(out.Context(), &own)), f) //nolint:bodyclose // it goes to the cache
			f.GaveUp = errors.As(f.Err, new(*DeferredError)) || errors.Is(f.Err, ErrStopped)
			return f.Reply
		},
		Affords: func(until time.Time) bool {
			return bounds.Fits(until, time.Now()) && (call.Deadline.IsZero() || time.Now().Before(call.Deadline))
		},
		Stop:  call.Stop,
		Group: [...]any{call.Workers, call.Scope}, // nobody waits for another's pool or scope
		Fresh: call.Fresh || x.settings.prepare != nil,
	})
	resp := reply.Response
	if resp != nil {
		resp.Request = req
	}

	report := sent.Load()
	if report == nil {
		report = &Report{Scope: t.Scope(req), Source: SourceOrigin, Unsent: true, OnlyAsks: wire.Reads(req.Method), Harmless: wire.Reads(req.Method)}
	}
	if reply.Reused { // this call's hooks have not seen this body
		reused := wire.Result{Response: resp, SentAs: req, Ended: time.Now()}
		reused.Judge(verdict.Peek(resp), x.hooks())
		v := reused.Verdict
		if v.Kind == verdict.Limited {
			resp.Body.Close()
			return t.exchange(req, nil)
		}
		v.Wait, v.HasWait, v.Quotas = 0, false, nil // old news
		report.Verdict, report.Effect = v, Answered
	}
	if call.Report != nil {
		*call.Report = *report
	}
	if x.setTimeouts(x.announcer(report.Scope)); resp != nil && call.Receive != nil && x.sender.Receive(resp, call.Receive) && wire.Reads(req.Method) && req.Context().Err() == nil {
		resp.Body.Close()
		return t.exchange(req, nil)
	}
	return resp, withCause(req.Context(), reply.Err)
}

// A cacheFollower follows a call through the retry loop, and tells the cache what it saw.
type cacheFollower struct {
	cache.Reply
	caller  context.Context
	waiting func(until time.Time) // nil if nobody else waits for the reply
}

func (f *cacheFollower) Waiting(w watch.Wait) error {
	if f.waiting != nil && !w.Soft {
		f.waiting(w.Until)
	}
	return f.Sending(watch.Attempt{})
}

// Sending ends a shared request whose caller has left, before that caller's own observers hear of it. Another takes over.
func (f *cacheFollower) Sending(watch.Attempt) error {
	if f.waiting != nil && f.caller.Err() != nil {
		return ErrStopped
	}
	return nil
}

func (f *cacheFollower) Settled(o *watch.Outcome) {
	if o.Result != nil && o.Response != nil {
		failed := o.Status() < 300 && (o.Verdict.Kind != verdict.OK || o.Verdict.HasData)
		f.Sent, f.SentAs, f.Answer = o.Sent, append(f.SentAs, o.SentAs), o.Effect == Answered && !failed
	}
}
