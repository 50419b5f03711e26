package heed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

func TestAnAnnouncedWaitIsKept(t *testing.T) {
	skewed := func(skew, wait time.Duration) canned {
		return func(h *hit) *http.Response {
			date := time.Now().Add(skew).UTC()
			return reply(429, "Date: "+date.Format(http.TimeFormat), "Retry-After: "+date.Add(wait).Format(http.TimeFormat))(h)
		}
	}
	for name, c := range map[string]struct {
		refusal     canned
		least, most time.Duration
	}{
		"seconds":             {reply(429, "Retry-After: 3"), 3 * second, 3200 * ms},
		"a fraction":          {reply(429, "Retry-After: 2.5"), 2500 * ms, 2700 * ms},
		"a 503":               {reply(503, "Retry-After: 7"), 7 * second, 7200 * ms},
		"a slow clock":        {skewed(-5*time.Minute, 10*second), 10 * second, 11200 * ms},
		"a fast clock":        {skewed(5*time.Minute, 10*second), 10 * second, 11200 * ms},
		"a date that is now":  {skewed(-5*time.Minute, 0), 50 * ms, 1200 * ms},
		"hints that disagree": {reply(429, "Retry-After: 1", "Retry-After-Ms: 9000"), 9 * second, 9200 * ms},
		"a spent quota's 403": {reply(403, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 4"), 4 * second, 5200 * ms},
		"a redirect":          {reply(307, "Location: /there", "Retry-After: 2"), 2 * second, 2200 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				w.answer = inTurn(c.refusal, reply(200))
				w.caller().succeed("GET /")
				w.wantHits(2)
				w.wantTime(c.least, c.most)
			})
		})
	}
}

func TestOneRefusalCostsItsWaitAndNoMore(t *testing.T) {
	for _, workers := range []int{1, 8} {
		for _, refused := range []int{1, 2, 5, 50, 300} {
			t.Run(fmt.Sprintf("request %d of %d workers", refused, workers), func(t *testing.T) {
				inWorld(t, nil, func(w *world) {
					const items, wait = 1000, 2 * second
					w.answer = either(func(h *hit) bool { return h.n == refused }, reply(429, "Retry-After: 2"), reply(200))
					c := w.caller()
					spread(items, workers, func(int) { c.succeed("GET /") })
					w.wantTime(wait, wait+items*w.latency/time.Duration(workers)+300*ms)
				})
			})
		}
	}
}

func TestRandomFailuresDoNotSlowTheRest(t *testing.T) {
	for name, failure := range map[string]canned{"429": reply(429), "503": reply(503), "500": reply(500), "no reply": dropped} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				const items, workers = 2000, 8
				// No item is so unlucky as to fail all four attempts.
				w.answer = either(oneIn(20), failEachPath(3, failure), reply(200))
				c := w.caller()
				spread(items, workers, func(i int) { c.succeed(fmt.Sprint("GET /", i)) })
				// Each failure may cost everyone a few round trips, and no more. A 429 also pauses the scope.
				each := 150 * ms
				if name == "429" {
					each += 250 * ms
				}
				w.wantTime(0, items*w.latency/workers+time.Duration(len(w.hits)-items)*each)
			})
		})
	}
}

func TestAWaitThatDoesNotFitEndsTheCallAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		wait    string
		least   time.Duration
		opts    []heed.Option
		call    heed.Call
		timeout time.Duration
	}{
		"the default":        {wait: "121", least: 121 * second},
		"an option":          {wait: "1800", least: 1800 * second, opts: []heed.Option{heed.WithMaxWait(5 * time.Minute)}},
		"one call":           {wait: "1", least: second, call: heed.Call{MaxWait: heed.NoWait}},
		"a client's timeout": {wait: "60", least: time.Minute, timeout: 5 * second},
		"an overflow":        {wait: "9223372037", least: 24 * 365 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				w.answer = reply(429, "Retry-After: "+c.wait, "slow down")
				client := http.Client{Transport: w.caller(c.opts...).Transport, Timeout: c.timeout}
				send := func() result { return resultOf(client.Do(w.request(heed.WithCall(w.Context(), c.call), "GET /"))) }

				e := wantError[*heed.DeferredError](w.T, send())
				if time.Until(e.Until) < c.least || e.Source != heed.SourceOrigin || resultOf(e.Response, nil).body != "slow down" {
					w.Errorf("got %+v", e)
				}
				if errors.Is(e, context.DeadlineExceeded) != (c.timeout > 0) {
					w.Error("it should match DeadlineExceeded exactly when a context's deadline is in the way")
				}
				if again := wantError[*heed.DeferredError](w.T, send()); !again.Until.Equal(e.Until) {
					w.Errorf("told %v and then %v", e.Until, again.Until)
				}
				w.wantHits(1)
				w.wantTime(0, w.latency)
			})
		})
	}
}

func TestADeadlineReplacesTheDefaultBound(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 1800"), reply(200))
		ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
		defer cancel()
		wantStatus(w.T, w.caller().do(w.request(ctx, "GET /")), 200)
		w.wantTime(1800*second, 1801*second)
	})
}

func TestAnImpatientCallDoesNotQueueBehindPatientOnes(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 60"), reply(200))
		c := w.caller()
		together(func() { spread(5, 5, func(int) { c.succeed("GET /") }) }, func() {
			time.Sleep(second)
			r := c.call(heed.Call{MaxWait: second}, "GET /")
			if !errors.As(r.err, new(*heed.DeferredError)) || w.now() != second {
				w.Errorf("got %v after %v", r.err, w.now())
			}
		})
	})
}

func TestAWaitCanBeInterrupted(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(429, "Retry-After: 3600")
		c, why := w.caller(heed.WithMaxWait(2*time.Hour)), errors.New("shutting down")
		ctx, cancel := context.WithCancelCause(w.Context())
		time.AfterFunc(time.Minute, func() { cancel(why) })
		spread(10, 10, func(i int) {
			if i%2 == 0 {
				if r := c.do(w.request(ctx, "POST /", "order")); !errors.Is(r.err, context.Canceled) || !errors.Is(r.err, why) {
					w.Errorf("cancelled: got %v", r.err)
				}
			} else if r := c.call(heed.Call{Stop: ctx.Done()}, "GET /"); !errors.Is(r.err, heed.ErrStopped) {
				w.Errorf("stopped: got %v", r.err)
			}
		})
		w.wantTime(time.Minute, time.Minute)
		time.Sleep(2 * time.Hour)
		w.wantHits(1)
	})
}

func TestBareRefusalsAreOutlasted(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = either(before(time.Minute), reply(429), reply(200))
		c := w.caller(heed.WithAttempts(0, 1)) // refusals use up none of the attempts for errors
		spread(50, 50, func(int) { c.succeed("GET /") })
		if w.wantTime(time.Minute, 95*second); w.refusals() > 25 {
			w.Errorf("%d refusals: one episode should be one step", w.refusals())
		}
	})
}

func TestRefusalsRunOut(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(429, "too many")
		var report heed.Report
		r := w.caller(heed.WithAttempts(70, 0)).call(heed.Call{Report: &report}, "GET /")
		if wantStatus(w.T, r, 429); r.body != "too many" || report.Refusals != 70 || report.Errors != 0 || !report.RetryAt.After(time.Now()) {
			w.Errorf("body %q, report %+v", r.body, report)
		}
		w.wantTime(30*time.Minute, 70*time.Minute) // the doubling has a cap, and does not wrap round
	})
}

func TestAnUnreadableWaitNeedsReview(t *testing.T) {
	for _, value := range []string{"NaN", "-5", "soon"} {
		inWorld(t, nil, func(w *world) {
			w.answer = inTurn(reply(429, "Retry-After: "+value), reply(429, "Retry-After: "+value), reply(200))
			if e := wantError[*heed.ReviewError](w.T, w.caller().send("GET /")); e.Reason != heed.UnreadableWait || e.Value != value {
				w.Errorf("got %+v", e)
			}
			w.wantHits(1)
			w.caller(heed.WithUnreadableAsAbsent()).succeed("GET /")
		})
	}
}

func TestALimitThatNeverReopens(t *testing.T) {
	inWorld(t, store.NewMemory(), func(w *world) {
		w.answer = either(before(time.Hour), reply(429, "Retry-After: 30"), reply(200))
		wantStatus(w.T, w.caller(heed.WithAttempts(6, 0)).send("GET /"), 429)
		// The waits are counted across runs.
		if e := wantError[*heed.ReviewError](w.T, w.caller().send("GET /")); e.Reason != heed.NeverReopens {
			w.Errorf("got %v", e)
		}
		w.wantHits(11)
		time.Sleep(time.Hour)
		w.caller().succeed("GET /")
		if alerts, recoveries := len(w.heard(heed.EventAlert)), len(w.heard(heed.EventRecovered)); alerts != 1 || recoveries != 1 {
			w.Errorf("%d alerts and %d recoveries, want one of each", alerts, recoveries)
		}
	})
}

func TestWhatWaitingWillNotMendIsHandedOver(t *testing.T) {
	for status, body := range map[int]string{
		403: `{"message":"not yours"}`,
		404: "no such thing",
		429: `{"error":{"code":"insufficient_quota"}}`,
	} {
		inWorld(t, nil, func(w *world) {
			w.answer = reply(status, body)
			if r := w.caller().send("GET /"); r.status != status || r.body != body {
				w.Errorf("got %+v", r)
			}
			w.wantHits(1)
		})
	}
}

func TestAHookFindsALimitInASuccess(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(200, `{"code":7}`), reply(200, `{"code":0}`))
		c := w.caller(heed.WithHook(func(_ *http.Response, body []byte, v *verdict.Verdict) {
			if string(body) == `{"code":7}` {
				v.Kind = verdict.Limited
				v.SetWait(5*second, "code 7")
			}
		}))
		if r := c.send("POST /", "order"); r.body != `{"code":0}` {
			w.Errorf("got %+v", r)
		}
		w.wantTime(5*second, 5100*ms)
	})
}

func TestATokenIsAttachedAfterTheWait(t *testing.T) {
	inWorlds(t, func(w *world) {
		fresh := func(h *hit) bool { return h.Header.Get("Authorization") == h.at.String() }
		w.answer = inTurn(reply(429, "Retry-After: 3"), either(fresh, reply(200), reply(401)))
		c := w.caller(heed.WithPrepare(func(req *http.Request) error {
			req.Header.Set("Authorization", w.now().String())
			return nil
		}))
		req := w.request(w.Context(), "GET /")
		if wantStatus(w.T, c.do(req), 200); len(req.Header) > 0 {
			w.Error("the caller's request was changed")
		}
	})
}

func TestAPauseThatBeginsDuringBeforeSendIsKept(t *testing.T) {
	inWorlds(t, func(w *world) {
		c := w.caller()
		c.succeed("GET /")
		w.answer = inTurn(nil, reply(429, "Retry-After: 10"), reply(200))
		slowDisk := func(heed.Attempt) error { time.Sleep(second); return nil }
		together(func() { c.succeed("GET /") }, func() { wantStatus(w.T, c.call(heed.Call{BeforeSend: slowDisk}, "POST /"), 200) })
		w.wantSilence(50*ms, 10*second)
	})
}

func TestALateReplyNeverShortensAPause(t *testing.T) {
	for name, c := range map[string]struct {
		late  canned
		until time.Duration
	}{
		"a success":      {reply(200), 10 * second},
		"a shorter wait": {reply(429, "Retry-After: 1"), 10 * second},
		"a longer wait":  {reply(429, "Retry-After: 30"), 31 * second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				w.answer = inTurn(reply(200), after(second, c.late), reply(429, "Retry-After: 10"), reply(200))
				client := w.caller()
				client.succeed("GET /")
				spread(2, 2, func(int) { client.succeed("GET /") })
				w.wantSilence(w.latency, c.until)
			})
		})
	}
}

func TestAColdScopeOpensUpFromOneRequest(t *testing.T) {
	for latency, most := range map[time.Duration]time.Duration{20 * ms: 220 * ms, 30 * second: 34 * second} {
		inWorld(t, nil, func(w *world) {
			w.latency = latency
			c := w.caller()
			spread(100, 100, func(int) { c.succeed("GET /") })
			if w.wantTime(0, most); w.hits[1].at == 0 {
				w.Error("more than one request left at the start")
			}
		})
	}
}

func TestAPauseEndsWithoutAStampede(t *testing.T) {
	inWorlds(t, func(w *world) {
		quota := window{size: 10, period: second}
		w.answer = inTurn(reply(429, "Retry-After: 5"), func(h *hit) *http.Response { return quota.advertise(h) })
		c := w.caller()
		spread(200, 200, func(int) { c.succeed("GET /") })
		if w.wantTime(24*second, 27*second); w.refusals() > 1 {
			w.Errorf("%d refusals after the pause", w.refusals()-1)
		}
	})
}

// A countingStore counts the updates made through it.
type countingStore struct {
	store.Store
	updates atomic.Int32
}

func (s *countingStore) Update(ctx context.Context, key string, change store.Change) error {
	s.updates.Add(1)
	return s.Store.Update(ctx, key, change)
}

func TestThousandsWaitLikeOne(t *testing.T) {
	const callers = 10_000
	st := &countingStore{Store: store.NewMemory()}
	inWorld(t, st, func(w *world) {
		w.answer = inTurn(reply(429, "Retry-After: 100"), reply(200))
		c := w.caller()
		together(func() { spread(callers, callers, func(int) { c.succeed("GET /") }) }, func() {
			time.Sleep(10 * second)
			st.updates.Store(0)
			time.Sleep(80 * second)
			if n := st.updates.Load(); n > 100 {
				w.Errorf("%d updates of the store in 80 s of waiting", n)
			}
		})
		w.wantSilence(0, 100*second)
		w.wantTime(100*second, 102*second)
	})
}

// late makes a reply's body follow its header after a delay.
func late(delay time.Duration, then canned) canned {
	return func(h *hit) *http.Response {
		resp := then(h)
		body, stream := io.Pipe()
		go func(source io.Reader) {
			select {
			case <-time.After(h.delay + delay):
				io.Copy(stream, source)
			case <-h.Context().Done():
			}
			stream.CloseWithError(h.Context().Err())
		}(resp.Body)
		resp.Body, resp.ContentLength = body, -1
		return resp
	}
}

func TestAPatientCallJudgesALateBody(t *testing.T) {
	for status, body := range map[int]string{200: `{"errors":[{"type":"RATE_LIMITED"}]}`, 400: `{"__type":"ThrottlingException"}`} {
		inWorld(t, nil, func(w *world) {
			w.answer = inTurn(late(3*second, reply(status, body)), late(40*second, reply(200, "saved")))
			if r := w.caller().call(heed.Call{Patient: true}, "POST /", "order"); r.body != "saved" || r.err != nil {
				w.Errorf("after a late %d: got %+v", status, r)
			}
		})
	}
}

func TestADeadlineEndsTheWaitForAWorker(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.latency = 30 * second
		c, workers := w.caller(), heed.NewWorkers(1)
		together(func() { c.call(heed.Call{Workers: workers}, "GET /") }, func() {
			time.Sleep(second)
			_ = wantError[*heed.DeferredError](w.T, c.call(heed.Call{Workers: workers, Deadline: w.began.Add(5 * second)}, "GET /"))
			w.wantTime(5*second, 5*second)
		})
		w.wantHits(1)
	})
}
