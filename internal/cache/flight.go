package cache

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

type flightID struct {
	key   key
	group any
}

// A flight is one read, shared by everyone who asks for the same thing while it
// lasts. The first member leads: the request goes out with its settings, and it
// gets the body as that arrives. The rest follow, and get the body once it is whole.
type flight struct {
	cache *Cache
	id    flightID
	// ctx ends when the last member leaves, not when the leader does.
	ctx      context.Context
	cancel   context.CancelFunc
	outdated atomic.Bool

	// Guarded by cache.mu.
	members  int
	until    time.Time     // the end of the leader's latest wait
	waitNews chan struct{} // closed, and replaced, when until changes

	replied chan struct{} // closed when reply and reused are set
	reply   Reply
	reused  bool

	arrived chan struct{} // closed when no more of the body will be kept
	done    chan struct{} // closed when outcome, and for share head and open, are set
	once    sync.Once
	outcome outcome
	head    http.Response
	open    func() io.ReadCloser
}

// An outcome is what the followers of a flight do next.
type outcome int

const (
	share     outcome = iota // take a copy of the reply
	startOver                // the leader gave up, so one of them leads
	sendAlone                // all at once, as if there were no cache
)

func newFlight(ctx context.Context, c *Cache, id flightID) *flight {
	f := &flight{
		cache: c, id: id, waitNews: make(chan struct{}),
		replied: make(chan struct{}), arrived: make(chan struct{}), done: make(chan struct{}),
	}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return f
}

// lead starts the flight and waits for its reply.
func (f *flight) lead(req *http.Request, caller Caller) (resp *http.Response, reused bool, err error) {
	stopped := make(chan struct{})
	stop := sync.OnceFunc(func() { close(stopped) })
	select {
	case <-caller.Stop:
		stop()
	default:
	}
	out := req.Clone(f.ctx)
	out.Cancel = nil //nolint:staticcheck // http.Client sets it for the leader's own timeout
	go f.fetch(out, func(req *http.Request) Reply { return caller.Send(req, &Shared{stopped, f.announceWait}) })

	for callerStop := caller.Stop; ; callerStop = nil {
		select {
		case <-callerStop:
			stop()
		case <-req.Context().Done():
			stop()
			go f.discardReply()
			if f.leave() == 0 {
				<-f.replied // it is cancelled; let it tidy up, as a call that shares nothing would
			}
			return nil, false, req.Context().Err()
		case <-f.replied:
			if resp = f.reply.Response; resp == nil {
				f.leave()
				return nil, false, f.reply.Err
			}
			resp.Request, resp.Body = req, f.bodyFor(req.Context(), resp.Body, resp.ContentLength)
			return resp, f.reused, nil
		}
	}
}

func (f *flight) discardReply() {
	if <-f.replied; f.reply.Response != nil {
		f.reply.Response.Body.Close()
	}
}

// follow waits for the flight to end, for as long as the caller's own bounds
// allow. Past them it goes alone, and the transport defers or stops it as usual.
func (f *flight) follow(ctx context.Context, caller Caller) outcome {
	var overdue <-chan time.Time
	if !caller.Deadline.IsZero() {
		overdue = time.After(time.Until(caller.Deadline))
	}
	for {
		f.cache.mu.Lock()
		until, news := f.until, f.waitNews
		f.cache.mu.Unlock()
		if time.Now().Before(until) && !caller.Affords(until) {
			return sendAlone
		}
		select {
		case <-news:
		case <-f.done:
			return f.outcome
		case <-caller.Stop:
			return sendAlone
		case <-overdue:
			return sendAlone
		case <-ctx.Done():
			return startOver
		}
	}
}

func (f *flight) announceWait(until time.Time) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if until.Sub(f.until).Abs() < 100*time.Millisecond {
		return // the same wait, asked about again: not worth waking everyone for
	}
	close(f.waitNews)
	f.until, f.waitNews = until, make(chan struct{})
}

// leave takes a member off the flight, and returns how many are left.
func (f *flight) leave() int {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if f.members--; f.members == 0 {
		f.unlist()
		f.cancel()
	}
	return f.members
}

// unlist stops others from joining. The caller holds cache.mu.
func (f *flight) unlist() {
	if f.cache.flights[f.id] == f {
		delete(f.cache.flights, f.id)
	}
}

func (f *flight) hasFollowers() bool {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	return f.members > 1
}

// release tells the followers what to do. Only the first call counts.
func (f *flight) release(o outcome) {
	f.once.Do(func() {
		f.cache.mu.Lock()
		f.unlist()
		f.cache.mu.Unlock()
		f.outcome = o
		close(f.done)
	})
}

// copyFor returns a follower's own copy of the reply.
func (f *flight) copyFor(req *http.Request, status string) *http.Response {
	resp := f.head
	resp.Header = f.head.Header.Clone()
	resp.Header.Add("Cache-Status", "heed; "+status)
	resp.Request, resp.Body = req, f.bodyFor(req.Context(), f.open(), resp.ContentLength)
	return &resp
}
