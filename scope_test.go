package heed_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

func TestWhoWaitsTogether(t *testing.T) {
	const a, b = "Authorization: Bearer a", "Authorization: Bearer b"
	signed := func(signature string) string {
		return "Authorization: AWS4-HMAC-SHA256 Credential=AKID/20000101/us/s3/aws4_request, SignedHeaders=host, Signature=" + signature
	}
	for name, c := range map[string]struct {
		scope           string
		refused, second []string
		held            bool
	}{
		"one token":          {"credential", []string{"GET /x", a}, []string{"POST /y", a}, true},
		"two tokens":         {"credential", []string{"GET /", a}, []string{"GET /", b}, false},
		"two keys in a URL":  {"credential", []string{"GET /?api_key=a"}, []string{"GET /?api_key=b"}, false},
		"two records' keys":  {"credential", []string{"GET /?key=PROJ-1"}, []string{"GET /?key=PROJ-2"}, true},
		"two devices":        {"credential", []string{"POST /", `{"token":"a"}`}, []string{"POST /", `{"token":"b"}`}, true},
		"two bots":           {"credential", []string{"GET /bot11111:AAAAAAAAAAAAAAAAAAAAAA/x"}, []string{"GET /bot22222:AAAAAAAAAAAAAAAAAAAAAA/x"}, false},
		"two tokens in JSON": {"credential", []string{"POST /", `{"token":"xoxb-1-0123456789"}`}, []string{"POST /", `{"token":"xoxb-2-0123456789"}`}, false},
		"two signatures":     {"credential", []string{"GET /", signed("01")}, []string{"GET /", signed("02")}, true},
		"two proxy sessions": {"credential", []string{"GET /", "Proxy-Authorization: Basic YTph"}, []string{"GET /", "Proxy-Authorization: Basic Yjpi"}, true},
		"two hosts":          {"host", []string{"GET /", a}, []string{"GET " + newURL(), a}, false},
		"one account":        {"host", []string{"GET /", a}, []string{"GET /", b}, true},
		"one name":           {"name:shop", []string{"GET /", a}, []string{"GET " + newURL(), b}, true},
		"under a path":       {"path:/search", []string{"GET /search/code"}, []string{"GET /search"}, true},
		"beside a path":      {"path:/search", []string{"GET /search/code"}, []string{"GET /searches"}, false},
		"one channel":        {"path:/channels/*", []string{"GET /channels/7/pins"}, []string{"POST /channels/7"}, true},
		"two channels":       {"path:/channels/*", []string{"GET /channels/7/pins"}, []string{"GET /channels/8/pins"}, false},
		"no channel":         {"path:/channels/*", []string{"GET /channels"}, []string{"GET /users/1"}, true},
		"one endpoint":       {"endpoint", []string{"GET /v1/users/7"}, []string{"GET /v1/users/8?a=b"}, true},
		"two endpoints":      {"endpoint", []string{"GET /v1/users/7"}, []string{"GET /v1/users/7/posts"}, false},
		"two methods":        {"endpoint", []string{"GET /users"}, []string{"POST /users"}, false},
		"one tenant":         {"body:tenant", []string{"POST /", `{"tenant":1}`}, []string{"POST /", `{"n":2,"tenant":1}`}, true},
		"two tenants":        {"body:tenant", []string{"POST /", `{"tenant":1}`}, []string{"POST /", `{"tenant":2}`}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, store.NewMemory(), func(w *world) {
				scope, err := heed.ParseScope(c.scope)
				if err != nil {
					w.Fatal(err)
				}
				w.answer = inTurn(reply(429, "Retry-After: 3600"), reply(200))
				_ = wantError[*heed.DeferredError](w.T, w.caller(heed.WithScope(scope)).send(c.refused[0], c.refused[1:]...))
				r := w.caller(heed.WithScope(scope)).send(c.second[0], c.second[1:]...)
				if held := errors.As(r.err, new(*heed.DeferredError)); held != c.held {
					w.Errorf("held: %v, want %v (error: %v)", held, c.held, r.err)
				}
			})
		})
	}
}

func TestACallKeepsItsScopeUnderANewToken(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(429, "Retry-After: 3600")
		c := w.caller()
		e := wantError[*heed.DeferredError](w.T, c.send("GET /", "Authorization: Bearer old"))
		_ = wantError[*heed.DeferredError](w.T, c.call(heed.Call{Scope: e.Scope}, "GET /", "Authorization: Bearer new"))
		w.wantHits(1)
	})
}

func TestForSetsOptionsForOneAPI(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(500)
		c := w.caller(heed.WithAttempts(0, 1), heed.For(w.url+"/v2", heed.WithAttempts(0, 3)), heed.For(strings.TrimPrefix(w.url, "https://"), heed.WithAttempts(0, 2)))
		for target, want := range map[string]int{newURL(): 1, "/v20": 2, "/v2/items": 3} {
			var report heed.Report
			if c.call(heed.Call{Report: &report}, "GET "+target); report.Attempts != want {
				w.Errorf("%s: %d attempts, want %d", target, report.Attempts, want)
			}
		}
	})
}

func TestConfiguredLimitsCountEveryone(t *testing.T) {
	inWorlds(t, func(w *world) {
		rates := heed.WithRate(heed.Rate{Count: 10, Per: second}, heed.Rate{Count: 100, Per: time.Minute})
		w.latency = 500 * ms
		spread(4, 4, func(int) {
			c := w.caller(rates, heed.WithConcurrency(3))
			spread(60, 5, func(int) { c.succeed("GET /") })
		})
		if perSecond, perMinute := w.busiest(second), w.busiest(time.Minute); perSecond > 10 || perMinute != 100 || w.peak != 3 {
			w.Errorf("%d a second, %d a minute, %d at once", perSecond, perMinute, w.peak)
		}
		w.wantTime(2*time.Minute, 132*second)
	})
}

func TestARateIsKeptAndReached(t *testing.T) {
	inWorlds(t, func(w *world) {
		spread(4, 4, func(int) {
			c := w.caller(heed.WithRate(heed.Rate{Count: 10, Per: second}))
			spread(50, 5, func(int) { c.succeed("GET /") })
		})
		if w.wantTime(19*second, 21*second); w.busiest(second) != 10 {
			w.Errorf("%d in one second", w.busiest(second))
		}
	})
}

func TestASlowReplyKeepsItsSlotUntilItsBodyIsClosed(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(after(30*second, reply(200, "body")), reply(200))
		together(func() {
			resp, err := w.caller(heed.WithConcurrency(1)).RoundTrip(w.request(w.Context(), "GET /"))
			time.Sleep(30 * second)
			wantStatus(w.T, resultOf(resp, err), 200)
		}, func() {
			time.Sleep(second)
			w.caller(heed.WithConcurrency(1)).succeed("GET /")
		})
		w.wantSilence(0, time.Minute)
	})
}

func TestAPausedScopeTiesUpNoWorker(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 60"), reply(200))
		c, call := w.caller(), heed.Call{Workers: heed.NewWorkers(1)}
		together(func() { wantStatus(w.T, c.call(call, "GET /"), 200) }, func() {
			time.Sleep(second)
			spread(10, 10, func(int) { wantStatus(w.T, c.call(call, "GET "+newURL()), 200) })
			w.wantTime(1200*ms, 1200*ms)
		})
	})
}

func TestASmallJobIsNotStuckBehindABigOne(t *testing.T) {
	inWorlds(t, func(w *world) {
		run := func(job string, items int) {
			c := w.caller(heed.WithRate(heed.Rate{Count: 10, Per: second}))
			spread(items, items, func(int) { wantStatus(w.T, c.call(heed.Call{Job: job}, "GET /"), 200) })
		}
		together(func() { run("big", 300) }, func() {
			time.Sleep(5 * second)
			run("small", 10)
			w.wantTime(0, 8*second)
		})
	})
}

func TestAddressOrCredential(t *testing.T) {
	tokens := []string{"Authorization: Bearer a", "Authorization: Bearer b"}
	for want, limiter := range map[string]func(*hit) string{
		"address":    func(*hit) string { return "" },
		"credential": func(h *hit) string { return h.Header.Get("Authorization") },
	} {
		t.Run(want, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				limits := map[string]*window{}
				w.answer = func(h *hit) *http.Response {
					if limits[limiter(h)] == nil {
						limits[limiter(h)] = &window{size: 20, period: 12 * time.Minute} // so long that it is not learned, and is met every time
					}
					return limits[limiter(h)].hint(h)
				}
				c := w.caller(heed.WithMaxWait(2 * time.Hour))
				scope := c.Scope(w.request(w.Context(), "GET /", tokens[0]))
				if c.succeed("GET /", tokens[0]); c.status(scope).Sharing.Limit != "not known" {
					w.Errorf("with one credential: %+v", c.status(scope).Sharing)
				}
				together(func() { spread(200, 2, func(int) { c.succeed("GET /", tokens[0]) }) }, func() {
					spread(25, 1, func(int) {
						time.Sleep(216 * second)
						c.succeed("GET /", tokens[1])
					})
				})
				if got := c.status(scope).Sharing; got.Limit != want || got.Evidence == "" || got.Advice == "" {
					w.Errorf("got %+v", got)
				}
				if advised := len(w.heard(heed.EventAdvice)); (advised == 1) != (want == "address") {
					w.Errorf("advice was given %d times", advised)
				}
				w.wantHits(226 + w.refusals()) // and no probe
			})
		})
	}
}

func TestSteeringByHand(t *testing.T) {
	inWorlds(t, func(w *world) {
		c, ctx := w.caller(), w.Context()
		req := w.request(ctx, "GET /")
		must := func(err error) {
			if err != nil {
				w.Error(err)
			}
		}
		wantOpening := func(in time.Duration, basis string) {
			w.Helper()
			if o, err := c.Peek(req); err != nil || o.Basis != basis || max(time.Until(o.At), 0) != in {
				w.Errorf("opening %+v, error %v; want %v for %q", o, err, in, basis)
			}
		}
		wantOpening(0, "")

		must(c.Pause(ctx, w.url, time.Minute))
		wantOpening(time.Minute, heed.BasisHold)
		together(func() { must(c.Wait(req)) }, func() {
			time.Sleep(10500 * ms)
			must(c.Resume(ctx, w.url))
		})
		w.wantTime(10500*ms, 10500*ms)
		w.wantHits(0)

		w.answer = inTurn(reply(429, "Retry-After: 3600"), reply(200))
		e := wantError[*heed.DeferredError](w.T, c.send("GET /"))
		must(c.Resume(ctx, w.url)) // which never lifts a server's wait
		wantOpening(time.Hour, e.Basis)
		_ = wantError[*heed.DeferredError](w.T, result{err: c.Wait(req)})
		if s := c.status(w.url); !s.PausedUntil.Equal(e.Until) || s.Source != heed.SourceOrigin || s.Origin != w.url {
			w.Errorf("status %+v", s)
		}

		must(w.caller().Forget(ctx, w.url))
		c.succeed("GET /")
	})
}
