package heed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
)

func TestAWriteThatMayHaveBeenAppliedIsSentOnce(t *testing.T) {
	for name, answer := range map[string]canned{
		"no reply":          dropped,
		"a stall":           after(time.Hour, reply(200)),
		"500":               reply(500),
		"502":               reply(502),
		"504":               reply(504),
		"a 503 with a wait": reply(503, "Retry-After: 1"),
		"a limit with data": reply(200, `{"data":{"order":1},"errors":[{"extensions":{"code":"THROTTLED"}}]}`),
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				w.answer = answer
				e := wantError[*heed.UncertainError](w.T, w.caller().send("POST /", "order"))
				w.wantHits(1)
				if h := w.hits[0]; len(h.Header) > 0 {
					w.Errorf("heed added %v, which the API was not declared to honour", h.Header)
				} else if replied := h.status != 0 && h.delay < time.Hour; replied != (e.Response != nil) {
					w.Errorf("response %v", e.Response)
				}
				if len(w.heard(heed.EventUncertain)) != 1 {
					w.Error("no event said so")
				}
			})
		})
	}
}

func TestAWriteCutOffByItsCallerIsUncertain(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.latency = time.Minute
		c := w.caller()
		ctx, cancel := context.WithCancel(w.Context())
		time.AfterFunc(second, cancel)
		if e := wantError[*heed.UncertainError](w.T, c.do(w.request(ctx, "POST /"))); !errors.Is(e, context.Canceled) {
			w.Errorf("got %v", e)
		}
		client := http.Client{Transport: c.Transport, Timeout: 5 * second}
		_ = wantError[*heed.UncertainError](w.T, resultOf(client.Do(w.request(w.Context(), "POST /"))))
	})
}

func TestWhatIsSafeIsSentAgainWhole(t *testing.T) {
	for name, c := range map[string]struct {
		first  canned
		method string
		parts  []string
		opts   []heed.Option
		call   heed.Call
	}{
		"refused":          {first: reply(429), method: "POST"},
		"never forwarded":  {first: reply(502, "Proxy-Status: edge; error=connection_refused"), method: "POST"},
		"PUT":              {first: dropped, method: "PUT"},
		"DELETE":           {first: reply(500), method: "DELETE"},
		"the caller's key": {first: dropped, method: "POST", parts: []string{"Idempotency-Key: k1"}},
		"heed's key":       {first: reply(502), method: "PATCH", opts: []heed.Option{heed.WithIdempotencyKeys("Idempotency-Key")}},
		"declared for all": {first: dropped, method: "POST", opts: []heed.Option{heed.WithRepeatable()}},
		"declared for one": {first: dropped, method: "POST", call: heed.Call{Repeatable: true}},
		"a key in use":     {first: reply(409, "that request is in progress"), method: "POST", opts: []heed.Option{heed.WithIdempotencyKeys("Shop-Request-Id")}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				w.answer = inTurn(c.first, reply(200))
				req := w.request(heed.WithCall(w.Context(), c.call), c.method+" /", append(c.parts, "order")...)
				wantStatus(w.T, w.caller(c.opts...).do(req), 200)
				w.wantHits(2)
				one, two := w.hits[0], w.hits[1]
				if one.body != "order" || two.body != "order" || two.ContentLength != 5 || one.Header.Get("Idempotency-Key") != two.Header.Get("Idempotency-Key") {
					w.Errorf("sent %q %v, then %q %v", one.body, one.Header, two.body, two.Header)
				}
				if len(req.Header) != len(c.parts) || req.GetBody == nil {
					w.Error("the caller's request was changed")
				}
			})
		})
	}
}

func TestNoLaterErrorClearsADoubt(t *testing.T) {
	for name, later := range map[string]canned{
		"a long wait":        reply(429, "Retry-After: 3600"),
		"an unreadable wait": reply(429, "Retry-After: soon"),
		"endless refusals":   reply(429),
		"an expired token":   reply(401),
		"more errors":        reply(500),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				w.answer = inTurn(dropped, later)
				e := wantError[*heed.UncertainError](w.T, w.caller().send("POST /", "Idempotency-Key: k1", "order"))
				if errors.As(e, new(*heed.DeferredError)) || errors.As(e, new(*heed.ReviewError)) {
					w.Errorf("%v also passes for an error that invites sending it again", e)
				}
			})
		})
	}
}

func TestAWriteIsNotOfferedAgainWhenItsRedirectFails(t *testing.T) {
	for name, later := range map[string]canned{"a long wait": reply(429, "Retry-After: 3600"), "errors": reply(503), "no reply": dropped} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				w.answer = inTurn(reply(303, "Location: /orders/1"), later)
				_ = wantError[*heed.UncertainError](w.T, w.caller().send("POST /orders", "order"))
			})
		})
	}
	inWorld(t, nil, func(w *world) {
		w.answer = inTurn(reply(303, "Location: /orders/1"), reply(500), reply(200))
		w.caller().succeed("POST /orders", "order")
	})
}

func TestAKeyExpires(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(dropped, reply(429, "Retry-After: 90"), reply(200))
		c := w.caller(heed.WithIdempotencyKeys("Idempotency-Key"), heed.WithKeyLifetime(time.Minute))
		_ = wantError[*heed.UncertainError](w.T, c.send("POST /"))
		w.wantHits(2)
	})
}

func TestARecordedKeyResumesAWrite(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(dropped, reply(429, "Retry-After: 3600"), reply(200))
		c := w.caller(heed.WithIdempotencyKeys("Idempotency-Key"), heed.WithKeyLifetime(23*time.Hour))
		var key string
		record := func(a heed.Attempt) error { key = a.Key; return nil }
		e := wantError[*heed.DeferredError](w.T, c.call(heed.Call{BeforeSend: record}, "POST /", "order"))

		time.Sleep(time.Until(e.Until))
		resumed := heed.Call{BeforeSend: record, Key: key, FirstSent: w.began}
		wantStatus(w.T, c.call(resumed, "POST /", "order"), 200)
		if n := w.count(func(h *hit) bool { return h.Header.Get("Idempotency-Key") == resumed.Key }); n != 3 || key == "" {
			w.Errorf("%d of 3 attempts had the key %q", n, key)
		}

		time.Sleep(23 * time.Hour)
		_ = wantError[*heed.UncertainError](w.T, c.call(resumed, "POST /", "order"))
		_ = wantError[*heed.UncertainError](w.T, c.call(heed.Call{FirstSent: time.Now()}, "POST /", "its key was lost"))
		w.wantHits(3)
	})
}

func TestAFailedBeforeSendSendsNothingAndHoldsNothing(t *testing.T) {
	inWorlds(t, func(w *world) {
		c, workers, full := w.caller(heed.WithConcurrency(1)), heed.NewWorkers(1), errors.New("the disk is full")
		if r := c.call(heed.Call{Workers: workers, BeforeSend: func(heed.Attempt) error { return full }}, "POST /"); !errors.Is(r.err, full) {
			w.Errorf("got %v", r.err)
		}
		w.wantHits(0)
		wantStatus(w.T, c.call(heed.Call{Workers: workers}, "POST /"), 200)
		w.wantTime(0, w.latency)
	})
}

func TestAnOutageIsNotProbedWithWriteAfterWrite(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(502)
		c := w.batch()
		var last result
		spread(20, 1, func(int) { last = c.send("POST /") })
		if e := wantError[*heed.ReviewError](w.T, last); e.Reason != heed.UncertainProbes {
			w.Errorf("got %v", e)
		}
		w.wantHits(3 + 3) // three to find the outage, and three probes
	})
}

func TestAnOutageIsProbedWithReadsWhereThereAreAny(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = either(before(30*second), reply(502), reply(200))
		c := w.batch()
		spread(20, 20, func(i int) {
			if i < 5 {
				c.succeed("GET /")
				return
			}
			time.Sleep(2 * second)
			c.succeed("POST /")
		})
	})
}

func TestABodyThatCannotBeReplayedGetsItsRefusal(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(429, "Retry-After: 1", "slow down")
		req := w.request(w.Context(), "POST /")
		req.Body = io.NopCloser(strings.NewReader("order"))
		if r := w.caller().do(req); r.status != 429 || r.body != "slow down" {
			w.Errorf("got %+v", r)
		}
		w.wantHits(1)
	})
}

func TestACallThatChangesNothingGoesAgainAfterAnError(t *testing.T) {
	for line, c := range map[string]struct {
		body string
		sent int
	}{
		"POST /v1/embeddings": {`{"model":"m","input":"hi"}`, 2},
		"POST /graphql":       {`{"query":"{ viewer { id } }"}`, 2},
		"POST /v2/graphql":    {`{"query":"mutation { pay { id } }"}`, 1},
	} {
		inWorld(t, nil, func(w *world) {
			w.answer = inTurn(reply(500), reply(200))
			r := w.caller().send(line, c.body)
			if w.wantHits(c.sent); errors.As(r.err, new(*heed.UncertainError)) != (c.sent == 1) {
				w.Errorf("%s: got %+v", line, r)
			}
		})
	}
}

func TestALimitBesideResultsHoldsTheScopeAndRepeatsOnlyReads(t *testing.T) {
	const partial = `{"data":{"order":1},"errors":[{"extensions":{"code":"THROTTLED"}}]}`
	for name, c := range map[string]struct {
		line  string
		parts []string
		sent  int
	}{
		"a read":        {"GET /", nil, 2},
		"a query":       {"POST /", []string{`{"query":"{ order }"}`}, 2},
		"a write":       {"POST /", []string{"order"}, 1},
		"a keyed write": {"POST /", []string{"Idempotency-Key: k1", "order"}, 1},
		"a PUT":         {"PUT /", []string{"order"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				w.answer = inTurn(reply(200, "Retry-After: 5", partial), reply(200))
				client := w.caller()
				r := client.call(heed.Call{Patient: true}, c.line, c.parts...)
				if w.wantHits(c.sent); r.err != nil || (r.body == partial) != (c.sent == 1) {
					w.Errorf("got %+v", r)
				}
				client.succeed("GET /other")
				w.wantSilence(0, 5*second)
			})
		})
	}
}

func TestAKeyOfUnknownLifetimeIsNotTrustedForAnHour(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.answer = inTurn(dropped, reply(429, "Retry-After: 3599"), reply(200))
		_ = wantError[*heed.UncertainError](w.T, w.caller(heed.WithMaxWait(2*time.Hour)).send("POST /", "Idempotency-Key: k1", "order"))
		w.wantHits(2)
	})
}

func TestAPauseDuringSigningLosesNoBody(t *testing.T) {
	for _, oneShot := range []bool{false, true} {
		inWorld(t, nil, func(w *world) {
			c := w.caller(heed.WithPrepare(func(req *http.Request) error {
				if req.Body != nil {
					text, _ := io.ReadAll(req.Body)
					req.Body = io.NopCloser(strings.NewReader("signed " + string(text)))
					time.Sleep(second)
				}
				return nil
			}))
			c.succeed("GET /")
			w.answer = inTurn(nil, reply(429, "Retry-After: 10"), reply(200))
			req := w.request(w.Context(), "POST /", "order")
			if oneShot {
				req.GetBody = nil
			}
			together(func() { c.succeed("GET /") }, func() { wantStatus(w.T, c.do(req), 200) })
			if w.wantSilence(50*ms, 10*second); w.count(func(h *hit) bool { return h.body == "signed order" }) != 1 {
				w.Errorf("one-shot %v: the body did not arrive whole", oneShot)
			}
		})
	}
}

func TestAnInnerCallKeepsTheOuterSafeguards(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		var log []string
		outer := heed.WithCall(w.Context(), heed.Call{
			Key: "k1", Repeatable: true,
			BeforeSend: func(a heed.Attempt) error { log = append(log, fmt.Sprint(a.Key, a.Repeatable)); return nil },
			Unapplied:  func() { log = append(log, "unapplied") },
		})
		own := heed.Call{BeforeSend: func(heed.Attempt) error { log = append(log, "own"); return nil }}
		c := w.caller(heed.WithIdempotencyKeys("Idempotency-Key"))
		w.answer = inTurn(reply(429), reply(200))
		wantStatus(w.T, c.do(w.request(heed.WithCall(outer, heed.Call{Cost: 5}), "POST /")), 200)
		wantStatus(w.T, c.do(w.request(heed.WithCall(outer, own), "POST /")), 200)
		if got := strings.Join(log, " "); got != "k1false unapplied k1false own" {
			w.Errorf("got %q", got)
		}
	})
}

func TestTheReportSaysWhatTheAttemptsDid(t *testing.T) {
	unsent := reply(502, "Proxy-Status: edge; error=connection_refused")
	for want, answer := range map[heed.Effect]canned{
		heed.Unsent:   unsent,
		heed.Refused:  inTurn(reply(429), unsent),
		heed.Answered: inTurn(dropped, reply(404)),
		heed.Unknown:  inTurn(dropped, reply(429)),
	} {
		inWorld(t, nil, func(w *world) {
			w.answer = answer
			var report heed.Report
			if w.caller().call(heed.Call{Report: &report}, "PUT /"); report.Effect != want {
				w.Errorf("got %v, want %v", report.Effect, want)
			}
		})
	}
}
