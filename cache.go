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
	"github.com/heed/heed/internal/secret"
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
		t.emit(nil, Event{Kind: EventAdvice, Level: slog.LevelWarn, Source: SourceHeed,
			Message: fmt.Sprintf("the cache cannot store replies (%v): check the folder's permissions and free space", err)})
	})
	return nil
}

// A cachedCall is a call on its way through the cache, which is outside the retry loop.
type cachedCall struct {
	transport *Transport
	call      *Call
	deadline  time.Time // the call's or its context's, whichever comes first
	// report is kept apart from the caller's, because a shared request can outlive its caller.
	report atomic.Pointer[Report]
}

// throughCache is RoundTrip for a transport with a cache.
func (t *Transport) throughCache(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	x := exchange{req: req, call: callIn(ctx), settings: t.settings.forURL(req.URL, secret.Origin(req.URL))}
	if x.stack(); x.outer != nil {
		return t.exchange(req, nil) // the outer transport would take a hit for the server's word
	}
	x.bound()
	c := &cachedCall{transport: t, call: x.call, deadline: x.waiter.deadline}
	resp, reused, err := t.cache.Do(req, cache.Caller{
		Send:     c.send,
		Affords:  func(until time.Time) bool { return x.waiter.fits(until, time.Now()) },
		Deadline: c.call.Deadline,
		Stop:     c.call.Stop,
		Group:    [...]any{c.call.Workers, c.call.Scope}, // nobody waits for another's pool or scope
		Fresh:    c.call.Fresh || x.settings.prepare != nil,
	})
	if err != nil && err == ctx.Err() { //nolint:errorlint // a wrapped one has been through contextError
		err = contextError(ctx)
	}

	report := c.report.Load()
	if report == nil {
		report = &Report{Scope: t.Scope(req), Source: SourceOrigin, Unsent: true}
	}
	if reused {
		// This call's hooks have not seen this body.
		hooks := slices.Concat(x.settings.hooks, []verdict.Hook{c.call.Hook})
		v := verdict.Read(resp, verdict.Peek(resp), time.Now(), hooks...)
		if v.Kind == verdict.Limited {
			resp.Body.Close()
			return t.exchange(req, nil)
		}
		report.Verdict = verdict.Verdict{Kind: v.Kind, Reason: v.Reason, Exhausted: v.Exhausted}
	}
	if c.call.Report != nil {
		*c.call.Report = *report
	}
	return resp, err
}

// send runs the retry loop for the cache.
func (c *cachedCall) send(req *http.Request, shared *cache.Shared) cache.Reply {
	call, w := *c.call, new(watcher)
	call.Report = new(Report)
	if shared != nil { // then req's context has no deadline, since it is everyone's
		call.Stop, call.Deadline, w.waiting = shared.Stop, c.deadline, shared.Waiting
	}
	resp, err := c.transport.exchange(req.WithContext(WithCall(req.Context(), call)), w) //nolint:bodyclose // it goes to the cache in the reply
	if resp != nil {
		resp.Request = req
	}
	c.report.Store(call.Report)
	_, deferred := errors.AsType[*DeferredError](err)
	return cache.Reply{
		Response: resp, Err: err, Sent: w.sent, SentAs: w.sentAs,
		Answer: w.answered, GaveUp: deferred || errors.Is(err, ErrStopped),
	}
}

// A watcher follows a call through the retry loop, for the cache. A nil one does nothing.
type watcher struct {
	waiting  func(until time.Time) // may be nil
	sent     time.Time
	sentAs   []*http.Request
	answered bool
}

// expect notes that the call is going to wait.
func (w *watcher) expect(until time.Time) {
	if w != nil && w.waiting != nil {
		w.waiting(until)
	}
}

// saw notes a reply, and the request as it was when it left the base transport.
func (w *watcher) saw(a *attempt, sentAs *http.Request) {
	if w != nil {
		failed := a.resp.StatusCode < 300 && a.verdict.Kind != verdict.OK // by a hook's word
		w.sent, w.sentAs, w.answered = a.sent, append(w.sentAs, sentAs), a.answered() && !failed
	}
}
