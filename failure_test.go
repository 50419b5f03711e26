package heed_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// oneIn picks requests at random, the same way in each run.
func oneIn(n int) func(*hit) bool {
	random := rand.New(rand.NewPCG(1, 2))
	return func(*hit) bool { return random.IntN(n) == 0 }
}

func onPath(path string) func(*hit) bool {
	return func(h *hit) bool { return strings.HasPrefix(h.URL.Path, path) }
}

func TestTheLastErrorIsReadable(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(503, "X-Request-Id: r1", "down for repairs")
		var report heed.Report
		r := w.caller().call(heed.Call{Report: &report}, "GET /")
		if wantStatus(w.T, r, 503); r.body != "down for repairs" || r.header.Get("X-Request-Id") != "r1" {
			w.Errorf("got %+v", r)
		}
		if report.Attempts != 4 || report.Errors != 4 || report.Refusals != 0 || report.Unsent {
			w.Errorf("report %+v", report)
		}
	})
}

func TestAHungReadIsTriedAgain(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(after(time.Hour, reply(200)), reply(200))
		w.caller(heed.WithAttemptTimeout(2 * second)).succeed("GET /")
		w.wantTime(2*second, 3*second)
	})
}

func TestTheAttemptTimeoutSparesASlowBody(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.answer = func(h *hit) *http.Response {
			body, stream := io.Pipe()
			go func() {
				time.Sleep(time.Hour)
				io.WriteString(stream, "late")
				stream.CloseWithError(h.Context().Err())
			}()
			return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}
		}
		if r := w.caller().send("GET /"); r.body != "late" || r.err != nil {
			w.Errorf("got %+v", r)
		}
	})
}

func TestAnOutageIsProbedOneRequestAtATime(t *testing.T) {
	for name, failure := range map[string]canned{"500": reply(500), "503": reply(503), "no reply": dropped} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				down := func(h *hit) bool { return h.at > second && h.at < time.Minute }
				w.answer = either(down, failure, reply(200))
				c := w.batch()
				spread(2000, 16, func(int) { c.succeed("GET /") }) // so probes use up no item's attempts
				if probes := w.count(func(h *hit) bool { return down(h) && h.at > 5*second }); probes > 25 {
					w.Errorf("%d probes", probes)
				}
				w.wantTime(time.Minute, 95*second)
				if alerts, recoveries := len(w.heard(heed.EventAlert)), len(w.heard(heed.EventRecovered)); alerts != 1 || recoveries != 1 {
					w.Errorf("%d alerts and %d recoveries, want one of each", alerts, recoveries)
				}
				for _, e := range w.heard(heed.EventWait) {
					if e.Basis == heed.BasisOutage && e.Level >= slog.LevelInfo && e.Wait < second {
						w.Fatalf("a wait of %v between probes was reported as notable", e.Wait)
					}
				}
			})
		})
	}
}

func TestARefusalInAnOutageIsNoRecovery(t *testing.T) {
	inWorlds(t, func(w *world) {
		gateway := either(func(h *hit) bool { return h.at > 20*second && h.at < 30*second }, reply(429, "Retry-After: 10"), reply(500))
		w.answer = either(func(h *hit) bool { return h.at > second && h.at < time.Minute }, gateway, reply(200))
		c := w.batch()
		spread(2000, 16, func(int) { c.succeed("GET /") })
		if alerts, recoveries := w.heard(heed.EventAlert), w.heard(heed.EventRecovered); len(alerts) != 1 || len(recoveries) != 1 || recoveries[0].Time.Sub(w.began) < time.Minute {
			w.Errorf("alerts %+v\nrecoveries %+v", alerts, recoveries)
		}
	})
}

func TestALongOutageDefersAndSaysWhy(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = dropped
		c := w.batch()
		results := make([]result, 8)
		spread(8, 8, func(i int) { results[i] = c.send("GET /") })
		for _, r := range results {
			if e := wantError[*heed.DeferredError](w.T, r); e.Basis != heed.BasisOutage || !errors.Is(e.Err, errDropped) {
				w.Errorf("got %v", e)
			}
		}
		w.wantTime(time.Minute, 2*time.Minute)
	})
}

func TestAPoisonedItemFailsAlone(t *testing.T) {
	for _, status := range []int{500, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			inWorlds(t, func(w *world) {
				w.answer = either(onPath("/poison"), reply(status), reply(200))
				c := w.caller()
				var report heed.Report
				spread(2000, 8, func(i int) {
					if i == 100 {
						wantStatus(w.T, c.call(heed.Call{Report: &report}, "GET /poison"), status)
					} else {
						c.succeed("GET /")
					}
				})
				if w.wantTime(0, 7*second); !report.RetryAt.IsZero() || len(w.heard(heed.EventAlert)) > 0 {
					w.Errorf("the scope was blamed: %+v", report)
				}
			})
		})
	}
}

func TestALockedObjectHoldsNobodyUp(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = either(func(h *hit) bool { return h.URL.Path == "/locked" && h.at < 3*second }, reply(429, "lock_timeout"), reply(200))
		c := w.caller(heed.WithHook(func(_ *http.Response, body []byte, v *verdict.Verdict) { v.Alone = string(body) == "lock_timeout" }))
		together(func() { c.succeed("POST /locked") }, func() {
			spread(50, 1, func(int) { c.succeed("GET /") })
			w.wantTime(0, 1100*ms)
		})
	})
}

// failEachPath fails the first requests for each path.
func failEachPath(times int, failure canned) canned {
	seen := map[string]int{}
	return either(func(h *hit) bool { seen[h.URL.Path]++; return seen[h.URL.Path] <= times }, failure, reply(200))
}

func TestItemsThatEachFailAtFirstAllGetThrough(t *testing.T) {
	for _, times := range []int{1, 2} {
		for _, workers := range []int{4, 16, 100} {
			t.Run(fmt.Sprintf("%d times with %d workers", times, workers), func(t *testing.T) {
				for _, patient := range []bool{false, true} {
					inWorld(t, nil, func(w *world) {
						w.answer = failEachPath(times, reply(500))
						c := w.caller()
						c.patient = patient
						spread(100, workers, func(i int) { c.succeed(fmt.Sprint("GET /", i)) })
						w.wantTime(0, time.Duration(times)*20*second)
					})
				}
			})
		}
	}
}

func TestTheRetryBudgetDrainsAndRecovers(t *testing.T) {
	inWorlds(t, func(w *world) {
		c := w.caller()
		budgetWaits := func() (n int) {
			for _, e := range w.heard(heed.EventWait) {
				if e.Basis == heed.BasisBudget {
					n++
				}
			}
			return n
		}
		failOnce := func(items int) {
			w.answer = failEachPath(1, reply(500))
			spread(items, 100, func(i int) { c.succeed(fmt.Sprint("GET /", i)) })
		}
		failOnce(300)
		drained := budgetWaits()
		time.Sleep(10 * second)
		if failOnce(2); drained == 0 || budgetWaits() != drained {
			w.Errorf("%d waits for the budget, and %d more after a healthy spell", drained, budgetWaits()-drained)
		}
	})
}

func TestALearnedPaceRecovers(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		limit := window{size: 10, period: second}
		w.answer = either(before(10*second), limit.hint, reply(200))
		c := w.caller()
		spread(100, 8, func(int) { c.succeed("GET /") })
		if w.refusals() > 25 {
			w.Errorf("%d refusals for 100 items", w.refusals())
		}
		spread(5000, 8, func(int) { c.succeed("GET /") })
		w.wantTime(0, 90*second) // at the old pace it would take 500 s
	})
}

func TestStackedTransportsDoNotMultiplyAttempts(t *testing.T) {
	for name, inner := range map[string][]heed.Option{"one scope": nil, "two scopes": {heed.WithScope(heed.Scope{Host: true})}} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				const token = "Authorization: Bearer a"
				c := w.callerOver(w.caller(inner...).Transport, heed.WithAttemptTimeout(second))
				w.answer = inTurn(reply(429, "Retry-After: 5"), reply(200), reply(500))
				c.succeed("GET /", token)
				w.wantTime(5*second, 5100*ms)
				wantStatus(w.T, c.send("GET /", token), 500)
				w.wantHits(2 + 4)
				_ = wantError[*heed.UncertainError](w.T, c.send("POST /", token))
				w.wantHits(2 + 4 + 1)
			})
		})
	}
}

func TestStackedTransportsSendOneKey(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		keys := heed.WithIdempotencyKeys("Idempotency-Key")
		w.callerOver(w.caller(keys).Transport, keys).succeed("POST /")
		if header := w.hits[0].Header; len(header) != 1 {
			w.Errorf("sent %v", header)
		}
	})
}

func TestASidecarsFailureIsNotRetried(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.answer = reply(503, "Proxy-Status: heed; received-status=503")
		wantStatus(w.T, w.caller().send("GET /"), 503)
		w.wantHits(1)
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestABaseThatReturnsNothingIsAnError(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		broken := roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, nil })
		if r := w.callerOver(broken).send("GET /"); r.err == nil {
			w.Errorf("got %+v", r)
		}
	})
}

func TestARequestThatFailedAloneKeepsItsBackoffInAnOutage(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = either(onPath("/ok"), reply(200), reply(500))
		c, call := w.caller(), heed.Call{Patient: true, MaxWait: 10 * second}
		c.succeed("GET /ok")
		together(func() { c.call(call, "GET /a") }, func() {
			time.Sleep(50 * ms)
			c.succeed("GET /ok")
			spread(3, 1, func(int) { c.call(call, "POST /w") })
		})
		if sent := w.count(onPath("/a")); sent > 20 {
			w.Errorf("one read was sent %d times", sent)
		}
		w.wantTime(0, 15*second)
	})
}

func TestAReadWhoseBodyBreaksOffIsSentAgain(t *testing.T) {
	broken := func(h *hit) *http.Response {
		resp := reply(200, "Content-Type: image/png")(h)
		resp.Body = io.NopCloser(io.MultiReader(strings.NewReader("ha"), iotest.ErrReader(errDropped)))
		return resp
	}
	for name, c := range map[string]struct {
		line   string
		answer canned
		sent   int
		body   string
	}{
		"once":    {"GET /", inTurn(broken, reply(200, "whole")), 2, "whole"},
		"stalled": {"GET /", inTurn(late(time.Hour, reply(200, "x")), reply(200, "whole")), 2, "whole"},
		"always":  {"GET /", broken, 3, "ha"},
		"a write": {"PUT /", broken, 1, "ha"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				w.answer = c.answer
				var body []byte
				receive := func(resp *http.Response) { body, _ = io.ReadAll(resp.Body) }
				w.caller().call(heed.Call{Patient: true, Receive: receive}, c.line)
				if w.wantHits(c.sent); string(body) != c.body {
					w.Errorf("got %q", body)
				}
			})
		})
	}
}
