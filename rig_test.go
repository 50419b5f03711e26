package heed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

// A world is an API in memory, on a fake clock, and the record of what reached it.
type world struct {
	*testing.T
	url     string
	store   store.Store // nil when waits are shared only within the process
	began   time.Time
	latency time.Duration
	// answer runs for one request at a time, on its arrival. A nil response is a connection that drops.
	answer func(h *hit) *http.Response

	mu             sync.Mutex
	hits           []*hit
	events         []heed.Event
	inFlight, peak int
}

// A hit is a request as the API saw it.
type hit struct {
	*http.Request
	n      int // from 1
	at     time.Duration
	body   string
	delay  time.Duration // before the reply
	status int
}

var (
	errDropped = errors.New("connection reset")
	hosts      atomic.Int32
)

// newURL returns an origin of its own, because transports with no store share their waits across tests.
func newURL() string { return fmt.Sprintf("https://api%d.test", hosts.Add(1)) }

// inWorlds runs a test with waits shared in the process, and again through a store.
func inWorlds(t *testing.T, test func(w *world)) {
	t.Run("process", func(t *testing.T) { inWorld(t, nil, test) })
	t.Run("store", func(t *testing.T) { inWorld(t, store.NewMemory(), test) })
}

func inWorld(t *testing.T, st store.Store, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		test(&world{T: t, url: newURL(), store: st, began: time.Now(), latency: 20 * time.Millisecond, answer: inTurn(reply(200))})
	})
}

// A caller is a client of the world's API. With a store, each is like a process of its own.
type caller struct {
	*heed.Transport
	w       *world
	patient bool
}

func (w *world) caller(opts ...heed.Option) *caller { return w.callerOver(w, opts...) }

func (w *world) callerOver(base http.RoundTripper, opts ...heed.Option) *caller {
	opts = append([]heed.Option{heed.WithStore(w.store), heed.WithEvents(w.hear)}, opts...)
	return &caller{Transport: heed.NewTransport(base, opts...), w: w}
}

// batch is a caller that nobody is waiting on, like a job.
func (w *world) batch() *caller {
	c := w.caller()
	c.patient = true
	return c
}

func (w *world) hear(e heed.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	h := &hit{Request: req, at: w.now(), delay: w.latency}
	if req.Body != nil {
		body, _ := io.ReadAll(req.Body)
		req.Body.Close()
		h.body = string(body)
	}
	w.mu.Lock()
	w.hits = append(w.hits, h)
	h.n = len(w.hits)
	w.inFlight++
	w.peak = max(w.peak, w.inFlight)
	resp := w.answer(h)
	if resp != nil {
		h.status = resp.StatusCode
	}
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.inFlight--
	}()

	select {
	case <-time.After(h.delay):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	if resp == nil {
		return nil, errDropped
	}
	return resp, nil
}

// A canned reply makes a fresh response each time.
type canned = func(*hit) *http.Response

// reply takes headers as "Name: value", and anything else as the body.
func reply(status int, parts ...string) canned {
	return func(*hit) *http.Response {
		resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
		for _, part := range parts {
			if name, value, ok := strings.Cut(part, ": "); ok {
				resp.Header.Add(name, value)
			} else {
				resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(part)), int64(len(part))
			}
		}
		return resp
	}
}

func dropped(*hit) *http.Response { return nil }

func after(delay time.Duration, then canned) canned {
	return func(h *hit) *http.Response {
		h.delay = delay
		return then(h)
	}
}

// inTurn gives each reply once, and the last for ever.
func inTurn(replies ...canned) canned {
	return func(h *hit) *http.Response { return replies[min(h.n, len(replies))-1](h) }
}

// either chooses between two replies.
func either(test func(*hit) bool, yes, no canned) canned {
	return func(h *hit) *http.Response {
		if test(h) {
			return yes(h)
		}
		return no(h)
	}
}

func before(d time.Duration) func(*hit) bool { return func(h *hit) bool { return h.at < d } }

// A window is a limiter that allows size in each period.
type window struct {
	size   int
	period time.Duration
	ends   time.Duration
	used   int
}

// take returns whether n more fit, and the whole seconds until the window ends.
func (l *window) take(n int, now time.Duration) (ok bool, reset string) {
	if now >= l.ends {
		l.ends, l.used = now+l.period, 0
	}
	if ok = l.used+n <= l.size; ok {
		l.used += n
	}
	return ok, strconv.Itoa(int((l.ends - now + time.Second - 1) / time.Second))
}

// advertise answers with the window's quota, and any other headers given.
func (l *window) advertise(h *hit, headers ...string) *http.Response {
	ok, reset := l.take(1, h.at)
	headers = append(headers, fmt.Sprint("X-RateLimit-Limit: ", l.size), fmt.Sprint("X-RateLimit-Remaining: ", l.size-l.used), "X-RateLimit-Reset: "+reset)
	if ok {
		return reply(200, headers...)(h)
	}
	return reply(429, append(headers, "Retry-After: "+reset)...)(h)
}

// hint answers with nothing but a Retry-After on a refusal.
func (l *window) hint(h *hit) *http.Response {
	if ok, reset := l.take(1, h.at); !ok {
		return reply(429, "Retry-After: "+reset)(h)
	}
	return reply(200)(h)
}

// request takes "METHOD /path" or "METHOD URL", and then parts as for reply.
func (w *world) request(ctx context.Context, line string, parts ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	if target[0] == '/' {
		target = w.url + target
	}
	var body io.Reader
	header := http.Header{}
	for _, part := range parts {
		if name, value, ok := strings.Cut(part, ": "); ok {
			header.Add(name, value)
		} else {
			body = strings.NewReader(part)
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		w.Fatal(err)
	}
	req.Header = header
	return req
}

// A result is a call's end, with the body read.
type result struct {
	status int
	header http.Header
	body   string
	err    error
}

func resultOf(resp *http.Response, err error) result {
	if resp == nil {
		return result{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Header, string(body), err}
}

func (c *caller) do(req *http.Request) result {
	return resultOf((&http.Client{Transport: c.Transport}).Do(req))
}

func (c *caller) send(line string, parts ...string) result {
	if c.patient {
		return c.call(heed.Call{Patient: true}, line, parts...)
	}
	return c.do(c.w.request(context.Background(), line, parts...))
}

func (c *caller) call(call heed.Call, line string, parts ...string) result {
	return c.do(c.w.request(heed.WithCall(context.Background(), call), line, parts...))
}

// succeed sends a request that must end in a 200.
func (c *caller) succeed(line string, parts ...string) {
	c.w.Helper()
	wantStatus(c.w.T, c.send(line, parts...), 200)
}

// spread does n things on so many goroutines.
func spread(n, workers int, do func(i int)) {
	var next atomic.Int32
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				do(i - 1)
			}
		})
	}
	all.Wait()
}

// together runs each function on a goroutine of its own.
func together(fs ...func()) { spread(len(fs), len(fs), func(i int) { fs[i]() }) }

func (w *world) count(match func(*hit) bool) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.hits {
		if match(h) {
			n++
		}
	}
	return n
}

func (w *world) refusals() int { return w.count(func(h *hit) bool { return h.status == 429 }) }

// busiest returns the most requests that arrived in any period of the given length.
func (w *world) busiest(period time.Duration) (most int) {
	first := 0
	for i, h := range w.hits {
		for h.at-w.hits[first].at >= period {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

func (w *world) heard(kind heed.EventKind) []heed.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.events), func(e heed.Event) bool { return e.Kind != kind })
}

func (w *world) wantHits(want int) {
	w.Helper()
	if got := w.count(func(*hit) bool { return true }); got != want {
		w.Fatalf("the API saw %d requests, want %d", got, want)
	}
}

// wantSilence checks that nothing arrived after from and before to.
func (w *world) wantSilence(from, to time.Duration) {
	w.Helper()
	if n := w.count(func(h *hit) bool { return h.at > from && h.at < to }); n > 0 {
		w.Errorf("%d requests were sent between %v and %v", n, from, to)
	}
}

func (w *world) wantTime(least, most time.Duration) {
	w.Helper()
	if now := w.now(); now < least || now > most {
		w.Errorf("it took %v, want %v to %v", now, least, most)
	}
}

func (c *caller) status(scope string) heed.Status {
	c.w.Helper()
	all, err := c.Status(context.Background())
	i := slices.IndexFunc(all, func(s heed.Status) bool { return s.Scope == scope })
	if i < 0 {
		c.w.Fatalf("no status for %s (error: %v)", scope, err)
	}
	return all[i]
}

func wantStatus(t *testing.T, r result, want int) {
	t.Helper()
	if r.err != nil || r.status != want {
		t.Errorf("got status %d and error %v, want status %d", r.status, r.err, want)
	}
}

func wantError[E error](t *testing.T, r result) E {
	t.Helper()
	e, ok := errors.AsType[E](r.err)
	if !ok {
		t.Fatalf("got status %d and error %v, want a %T", r.status, r.err, e)
	}
	return e
}
