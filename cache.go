package heed

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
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
	var x exchange
	x.locate(t, req)
	call, bounds := x.call, x.bounds()
	var sent atomic.Pointer[Report] // apart from the caller's, because a shared request can outlive its caller
	resp, reused, err := t.cache.Do(req, cache.Caller{
		Send: func(req *http.Request, shared *cache.Shared) cache.Reply {
			own, f := *call, &cacheFollower{shared: shared}
			own.Report, own.Receive = new(Report), nil
			if shared != nil { // then req's context has no deadline, since it is everyone's
				own.Stop, own.Deadline = shared.Stop, bounds.Deadline
			}
			defer sent.Store(own.Report)
			return f.send(t, req, own)
		},
		Affords:  func(until time.Time) bool { return bounds.Fits(until, time.Now()) },
		Deadline: call.Deadline,
		Stop:     call.Stop,
		Group:    [...]any{call.Workers, call.Scope}, // nobody waits for another's pool or scope
		Fresh:    call.Fresh || x.settings.prepare != nil,
	})

	report := sent.Load()
	if report == nil {
		report = &Report{Scope: t.Scope(req), Source: SourceOrigin, Unsent: true, OnlyAsks: wire.Reads(req.Method), Harmless: wire.Reads(req.Method)}
	}
	if reused { // this call's hooks have not seen this body
		v := verdict.Read(resp, verdict.Peek(resp), time.Now(), slices.Concat(x.settings.hooks, []verdict.Hook{call.Hook})...)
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
	if x.setTimeouts(); resp != nil && call.Receive != nil && x.sender.Receive(resp, call.Receive) && wire.Reads(req.Method) && req.Context().Err() == nil {
		resp.Body.Close()
		return t.exchange(req, nil)
	}
	return resp, withCause(req.Context(), err)
}

// A cacheFollower follows a call through the retry loop, and tells the cache what it saw.
type cacheFollower struct {
	watch.Nobody
	shared *cache.Shared // nil if nobody else waits for the reply
	reply  cache.Reply
}

func (f *cacheFollower) send(t *Transport, req *http.Request, call Call) cache.Reply {
	r := &f.reply
	if r.Response, r.Err = t.exchange(req.WithContext(withCall(req.Context(), &call)), f); r.Response != nil { //nolint:bodyclose // it goes to the cache
		r.Response.Request = req
	}
	r.GaveUp = errors.As(r.Err, new(*DeferredError)) || errors.Is(r.Err, ErrStopped)
	return *r
}

func (f *cacheFollower) Waiting(w watch.Wait) error {
	if f.shared != nil && !w.Soft {
		f.shared.Waiting(w.Until)
	}
	return nil
}

func (f *cacheFollower) Settled(o *watch.Outcome) {
	if r := &f.reply; o.Result != nil && o.Response != nil {
		failed := o.Status() < 300 && (o.Verdict.Kind != verdict.OK || o.Verdict.HasData)
		r.Sent, r.SentAs, r.Answer = o.Sent, append(r.SentAs, o.SentAs), o.Effect == Answered && !failed
	}
}
