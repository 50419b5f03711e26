package heed_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

// Each of these lets ten requests through in a second.
var scarce = map[string]func(w *world) heed.Option{
	"a rate": func(*world) heed.Option { return heed.WithRate(heed.Rate{Count: 10, Per: second}) },
	"a concurrency": func(w *world) heed.Option {
		w.latency = 200 * ms
		return heed.WithConcurrency(2)
	},
	"a quota": func(w *world) heed.Option {
		quota := window{size: 10, period: second}
		w.answer = func(h *hit) *http.Response { return quota.advertise(h) }
		return heed.WithRate()
	},
}

func TestPriorityGoesAheadOfABacklogAndStarvesNobody(t *testing.T) {
	for name, limit := range scarce {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				option := limit(w)
				backlog, urgent := w.caller(option), w.caller(option)
				together(func() {
					spread(300, 300, func(int) { backlog.succeed("GET /1") })
				}, func() {
					time.Sleep(3 * second)
					spread(160, 160, func(int) { wantStatus(w.T, urgent.call(heed.Call{Priority: 1}, "GET /2"), 200) })
					w.wantTime(0, 23*second) // it would be 35 s with equal turns
					if n := w.count(func(h *hit) bool { return h.URL.Path == "/1" && h.at > 4*second && h.at < 19*second }); n < 10 {
						w.Errorf("the backlog had %d turns of 150", n)
					}
				})
				w.wantTime(0, 49*second)
			})
		})
	}
}

func TestDeferredCallsComeBackInTurn(t *testing.T) {
	for _, name := range []string{"a rate", "a quota"} {
		inWorlds(t, func(w *world) {
			c := w.caller(scarce[name](w))
			var putOff atomic.Int32
			spread(500, 500, func(int) {
				for {
					deferred, ok := errors.AsType[*heed.DeferredError](c.call(heed.Call{MaxWait: heed.NoWait}, "GET /").err)
					if !ok {
						return
					}
					putOff.Add(1)
					time.Sleep(time.Until(deferred.Until))
				}
			})
			if w.wantTime(49*second, 58*second); putOff.Load() > 1500 {
				w.Errorf("%s: 500 calls were put off %d times", name, putOff.Load())
			}
		})
	}
}

func TestAServiceGoesAgainRightAfterABlip(t *testing.T) {
	for _, status := range []int{502, 503} {
		inWorlds(t, func(w *world) {
			w.answer = either(func(h *hit) bool { return h.at >= 2*second && h.at < 4*second }, reply(status), reply(200))
			c := w.caller()
			spread(100, 100, func(i int) {
				start := time.Duration(i) * 100 * ms
				time.Sleep(start)
				if r := c.send("POST /"); start >= 4*second && (r.status != 200 || w.now() > max(start, 5*second)+500*ms) {
					w.Errorf("after %ds, the call at %v ended at %v with %+v", status, start, w.now(), r)
				}
			})
		})
	}
}

func TestADeadHostFailsACallInItsOwnAttempts(t *testing.T) {
	for _, status := range []int{500, 503} {
		inWorlds(t, func(w *world) {
			w.answer = inTurn(reply(200), reply(status))
			c := w.caller()
			c.succeed("GET /")
			for range 10 {
				began := time.Now()
				if wantStatus(w.T, c.send("GET /"), status); time.Since(began) > 5*second {
					w.Errorf("a call that met %ds took %v", status, time.Since(began))
				}
			}
		})
	}
}

func TestAColdBurstIsBarelyDelayed(t *testing.T) {
	for _, latency := range []time.Duration{50 * ms, 300 * ms, 3 * second} {
		inWorlds(t, func(w *world) {
			w.latency = latency
			c := w.caller()
			spread(200, 200, func(int) { c.succeed("GET /") })
			w.wantTime(latency, latency+250*ms)
		})
	}
}

func TestAColdBurstMeetsAShortDeadline(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.latency = 100 * ms
		c := w.caller()
		ctx, cancel := context.WithTimeout(w.Context(), 150*ms)
		defer cancel()
		spread(200, 200, func(int) {
			if r := c.do(w.request(ctx, "GET /")); r.status != 200 {
				w.Errorf("got %+v", r)
			}
		})
	})
}

func TestACredentialInAQuotasNameIsNotKept(t *testing.T) {
	for _, token := range []string{"open-sesame", strings.Repeat("a1B2", 40)} {
		inWorld(t, store.NewMemory(), func(w *world) {
			w.answer = reply(200, "X-RateLimit-Bucket: "+token, `RateLimit: "key-`+token+`";r=5;t=60`)
			c := w.caller()
			c.succeed("GET /", "Authorization: Bearer "+token)
			all, _ := c.Status(w.Context())
			if text := fmt.Sprint(all); len(all[0].Quotas) != 1 || strings.Contains(text, token[:11]) {
				w.Errorf("status: %s", text)
			}
		})
	}
}

func TestADeadHostHoldsNoBacklogOfAServicesCalls(t *testing.T) {
	inWorlds(t, func(w *world) {
		const back = 20 * second
		w.answer = either(before(back), reply(502), reply(200))
		c := w.caller()
		var slowest atomic.Int64
		spread(1000, 1000, func(i int) {
			time.Sleep(time.Duration(i) * 20 * ms)
			began := time.Now()
			if r := c.send(fmt.Sprint("GET /", i)); r.err != nil {
				w.Errorf("call %d: %v", i, r.err)
			}
			if took := time.Since(began); took > 10*second {
				slowest.Store(int64(took))
			}
		})
		if w.wantTime(back, back+4*second); slowest.Load() != 0 {
			w.Errorf("a call took %v", time.Duration(slowest.Load()))
		}
	})
}

func TestAGuessLeavesACallTimeToMeetItsDeadline(t *testing.T) {
	for name, bound := range map[string]func(context.Context) (context.Context, func()){
		"Call.Deadline": func(ctx context.Context) (context.Context, func()) {
			return heed.WithCall(ctx, heed.Call{Deadline: time.Now().Add(3 * second)}), func() {}
		},
		"a context": func(ctx context.Context) (context.Context, func()) { return context.WithTimeout(ctx, 3*second) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				w.latency, w.answer = 200*ms, silently(&window{size: 10, period: second}, reply(429))
				c := w.caller()
				spread(400, 8, func(int) { c.succeed("GET /") })
				if c.status(w.url).Learned == 0 {
					w.Fatal("no pace was learned")
				}

				// The limit is lifted, so that only the guess is in the way.
				w.answer = reply(200)
				time.Sleep(second)
				spread(200, 200, func(int) {
					ctx, cancel := bound(w.Context())
					defer cancel()
					wantStatus(w.T, c.do(w.request(ctx, "GET /")), 200)
				})
			})
		})
	}
}

func TestTheRampAfterAPauseDefersNoCall(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.latency, w.answer = second, inTurn(reply(429, "Retry-After: 1"), reply(200))
		c, call := w.caller(), heed.Call{Deadline: w.began.Add(2100 * ms)}
		c.call(heed.Call{MaxWait: heed.NoWait}, "GET /")
		spread(50, 50, func(int) { wantStatus(w.T, c.call(call, "GET /"), 200) })
		w.wantSilence(0, 2*second)
	})
}
