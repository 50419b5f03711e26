package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
)

// These tests put the real transport over a Redis that fails.

var outages = map[string]struct{ begin, end func(*testenv.Redis) }{
	"killed":          {(*testenv.Redis).Kill, (*testenv.Redis).Restart},
	"hung":            {(*testenv.Redis).Hang, (*testenv.Redis).Continue},
	"hung then empty": {(*testenv.Redis).Hang, (*testenv.Redis).Restart},
}

// An api counts requests, and refuses them for an hour once it is closed.
type api struct {
	*httptest.Server
	requests atomic.Int64
	closed   atomic.Bool
}

func startAPI(t *testing.T) *api {
	a := new(api)
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		a.requests.Add(1)
		if a.closed.Load() {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	t.Cleanup(a.Close)
	return a
}

// A host shares nothing with the others but Redis.
type host struct {
	*heed.Transport
	warnings, returns atomic.Int64 // of the store
}

func startHost(t *testing.T, redis *testenv.Redis, opts ...heed.Option) *host {
	h := new(host)
	h.Transport = heed.NewTransport(nil, append(opts, heed.WithStore(open(t, redis.URL()+"?timeout=2s")), heed.WithEvents(func(e heed.Event) {
		if e.Kind == heed.EventStore && e.Level >= slog.LevelWarn {
			h.warnings.Add(1)
		} else if e.Kind == heed.EventStore {
			h.returns.Add(1)
		}
	}))...)
	t.Cleanup(func() { h.Close() })
	return h
}

func (h *host) get(ctx context.Context, a *api) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)
	if err != nil {
		return err
	}
	resp, err := h.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (h *host) wantHeld(t *testing.T, a *api) {
	t.Helper()
	err := h.get(t.Context(), a)
	if deferred, ok := errors.AsType[*heed.DeferredError](err); !ok || time.Until(deferred.Until) < 55*time.Minute {
		t.Fatalf("got %v, want to be deferred for the hour", err)
	}
}

// seesPause asks without sending.
func (h *host) seesPause(a *api) bool {
	opening, err := h.Peek(httptest.NewRequest(http.MethodGet, a.URL, nil))
	return err == nil && time.Until(opening.At) > 55*time.Minute
}

func TestKnownPauseOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, a := testenv.StartRedis(t), startAPI(t)
			refused, told := startHost(t, redis), startHost(t, redis)
			a.closed.Store(true)
			refused.wantHeld(t, a)
			testenv.Eventually(t, time.Minute, "the pause is shared", func() bool { return told.seesPause(a) })

			outage.begin(redis)
			refused.wantHeld(t, a)
			told.wantHeld(t, a)

			outage.end(redis)
			testenv.Eventually(t, time.Minute, "a new host learns of the pause", func() bool {
				told.wantHeld(t, a)
				return startHost(t, redis).seesPause(a)
			})
			if n := a.requests.Load(); n != 1 {
				t.Errorf("the API got %d requests, want only the one that it refused", n)
			}
		})
	}
}

func TestKnownPauseOutlastsAFlushThatNobodyNoticed(t *testing.T) {
	t.Parallel()
	redis, a := testenv.StartRedis(t), startAPI(t)
	h := startHost(t, redis)
	a.closed.Store(true)
	h.wantHeld(t, a)
	redis.Do("flushall")
	h.wantHeld(t, a)
	testenv.Eventually(t, time.Minute, "a new host learns of the pause", func() bool { return startHost(t, redis).seesPause(a) })
	if n := a.requests.Load(); n != 1 {
		t.Errorf("the API got %d requests, want only the one that it refused", n)
	}
}

func TestSleepingHostRestoresItsPause(t *testing.T) {
	t.Parallel()
	redis, a := testenv.StartRedis(t), startAPI(t)
	sleeper := startHost(t, redis, heed.WithMaxWait(2*time.Hour))
	a.closed.Store(true)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		if _, err := sleeper.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)); ctx.Err() == nil {
			t.Errorf("the call ended early: %v", err)
		}
	})
	newHostSeesPause := func() bool { return startHost(t, redis).seesPause(a) }
	testenv.Eventually(t, time.Minute, "the pause is shared", newHostSeesPause)
	time.Sleep(100 * time.Millisecond) // for the sleeper to settle
	redis.Restart()
	testenv.Eventually(t, time.Minute, "the pause is shared again", newHostSeesPause)
}

func TestPauseLearnedInAnOutageIsSharedAfterIt(t *testing.T) {
	t.Parallel()
	redis, a := testenv.StartRedis(t), startAPI(t)
	h := startHost(t, redis)
	redis.Kill()
	a.closed.Store(true)
	h.wantHeld(t, a)
	redis.Restart()
	testenv.Eventually(t, time.Minute, "a new host learns of the pause", func() bool {
		h.wantHeld(t, a)
		return startHost(t, redis).seesPause(a)
	})
}

func TestFleetKeepsToItsRateThroughAnOutage(t *testing.T) {
	t.Parallel()
	const perSecond = 40
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, a := testenv.StartRedis(t), startAPI(t)
			ctx, stop := context.WithCancel(t.Context())
			var wg sync.WaitGroup
			defer wg.Wait()
			defer stop()
			var hosts []*host
			for range 3 {
				h := startHost(t, redis, heed.WithRate(heed.Rate{Count: perSecond, Per: time.Second}))
				testenv.Must(t, h.get(ctx, a))
				hosts = append(hosts, h)
				for range 4 {
					wg.Go(func() {
						for ctx.Err() == nil {
							if err := h.get(ctx, a); err != nil && ctx.Err() == nil {
								t.Errorf("a call failed: %v", err)
								return
							}
						}
					})
				}
			}
			// goOn waits for two seconds' worth of requests. A slow machine can only pass.
			goOn := func(when string) {
				began, before := time.Now(), a.requests.Load()
				testenv.Eventually(t, time.Minute, "calls go on "+when, func() bool { return a.requests.Load() >= before+2*perSecond })
				if sent, took := a.requests.Load()-before, time.Since(began); float64(sent) > perSecond*(took.Seconds()+0.5) {
					t.Errorf("%s: %d requests in %v", when, sent, took)
				}
			}
			goOn("before the outage")
			outage.begin(redis)
			goOn("in the outage")
			outage.end(redis)
			for _, h := range hosts {
				testenv.Eventually(t, time.Minute, "sharing resumes", func() bool { return h.returns.Load() > 0 })
				if n := h.warnings.Load(); n != 1 {
					t.Errorf("a host gave %d warnings, want 1", n)
				}
			}
			goOn("after the outage")
		})
	}
}
