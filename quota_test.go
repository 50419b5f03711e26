package heed_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
)

func TestAnAdvertisedQuotaIsSpentExactly(t *testing.T) {
	inWorlds(t, func(w *world) {
		quota := window{size: 50, period: 10 * second}
		w.answer = func(h *hit) *http.Response { return quota.advertise(h) }
		spread(2, 2, func(int) {
			c := w.caller()
			spread(125, 16, func(int) { c.succeed("GET /") })
		})
		w.wantHits(250)
		w.wantTime(40*second, 42*second)
	})
}

func TestAStaleRemainderIsNotBelieved(t *testing.T) {
	inWorlds(t, func(w *world) {
		left := func(n string) canned {
			return reply(200, "X-RateLimit-Limit: 11", "X-RateLimit-Remaining: "+n, "X-RateLimit-Reset: 60")
		}
		w.answer = inTurn(left("10"), after(500*ms, left("9")), left("2"), reply(200))
		c := w.caller()
		c.succeed("GET /")
		spread(2, 2, func(i int) {
			time.Sleep(time.Duration(i) * 100 * ms)
			c.succeed("GET /")
		})
		spread(9, 9, func(int) { c.succeed("GET /") })
		if n := w.count(before(59*second)) - 3; n > 2 {
			w.Errorf("%d were sent where 2 remained", n)
		}
	})
}

func TestNamedQuotasDoNotHoldEachOtherUp(t *testing.T) {
	for name, c := range map[string]struct{ tight, tightHeader, roomy, roomyHeader string }{
		"resources":  {"/search/code", "X-RateLimit-Resource: search", "/repos/a/b", "X-RateLimit-Resource: core"},
		"buckets":    {"/api/v10/channels/111111111111111111/messages", "X-RateLimit-Bucket: m", "/api/v10/guilds/333333333333333333", "X-RateLimit-Bucket: g"},
		"one bucket": {"/api/v10/channels/111111111111111111/messages", "X-RateLimit-Bucket: m", "/api/v10/channels/222222222222222222/messages", "X-RateLimit-Bucket: m"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorlds(t, func(w *world) {
				tight, roomy := window{size: 5, period: time.Minute}, window{size: 1000, period: time.Minute}
				w.answer = func(h *hit) *http.Response {
					if h.URL.Path == c.tight {
						return tight.advertise(h, c.tightHeader)
					}
					return roomy.advertise(h, c.roomyHeader)
				}
				client := w.caller()
				together(func() { spread(15, 15, func(int) { client.succeed("GET " + c.tight) }) }, func() {
					spread(400, 8, func(int) { client.succeed("GET " + c.roomy) })
					w.wantTime(0, 2*second)
				})
				w.wantHits(415)
			})
		})
	}
}

// tokenBuckets answers as an LLM API does, with 6,000 tokens a minute for each model.
func tokenBuckets() canned {
	const size, perSecond = 6000, 100
	fullAt := map[string]time.Duration{}
	return func(h *hit) *http.Response {
		model := gjson.Get(h.body, "model").Str
		cost := time.Duration(gjson.Get(h.body, "max_tokens").Int()+int64(len(gjson.Get(h.body, "prompt").Str)/4)) * second / perSecond
		status, owed := 429, max(fullAt[model]-h.at, 0)
		if owed+cost <= time.Minute {
			status, owed = 200, owed+cost
		}
		fullAt[model] = h.at + owed
		return reply(status, fmt.Sprint("X-RateLimit-Limit-Tokens: ", size), "X-RateLimit-Reset-Tokens: "+owed.Round(ms).String(),
			fmt.Sprint("X-RateLimit-Remaining-Tokens: ", int(size-owed.Seconds()*perSecond)))(h)
	}
}

func completion(model string, tokens int) string {
	return fmt.Sprintf(`{"model":%q,"max_tokens":%d,"prompt":%q}`, model, tokens-100, strings.Repeat("word", 100))
}

func TestEachModelHasItsOwnTokens(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = tokenBuckets()
		c := w.caller()
		together(func() { spread(18, 18, func(int) { c.succeed("POST /v1/completions", completion("large", 1000)) }) }, func() {
			time.Sleep(second)
			spread(10, 10, func(int) { c.succeed("POST /v1/completions", completion("small", 200)) })
			e, _ := errors.AsType[*heed.CostError](c.call(heed.Call{Cost: 7000}, "POST /v1/completions", completion("large", 7000)).err)
			if w.wantTime(0, 2*second); e == nil || e.Limit != 6000 {
				w.Errorf("a request that can never fit got %v", e)
			}
		})
		w.wantHits(28)
		w.wantTime(2*time.Minute, 125*second)
	})
}

func TestCostIsReservedBeforeSending(t *testing.T) {
	inWorlds(t, func(w *world) {
		c := w.caller(heed.WithRate(heed.Rate{Count: 100, Per: time.Minute, Weighted: true}))
		together(func() { spread(5, 5, func(int) { wantStatus(w.T, c.call(heed.Call{Cost: 60}, "GET /"), 200) }) }, func() {
			time.Sleep(second)
			if r := c.call(heed.Call{Cost: 150}, "GET /"); !errors.As(r.err, new(*heed.CostError)) || w.now() != second {
				w.Errorf("got %v after %v", r.err, w.now())
			}
		})
		if w.wantTime(4*time.Minute, 245*second); w.busiest(time.Minute) != 1 {
			w.Error("two calls of 60 were sent in one minute")
		}
	})
}

func TestCostIsSettledAfterwards(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(200, "X-Ms-Request-Charge: 5")
		c := w.caller(heed.WithRate(heed.Rate{Count: 100, Per: time.Minute, Weighted: true}))
		spread(5, 1, func(int) { wantStatus(w.T, c.call(heed.Call{Cost: 60}, "GET /"), 200) })
		w.wantTime(0, second)
	})
}

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"20/s", "100/5m", "90000 tokens/m", "1/1.5h", "0/s", "1/0s", "fast", "9999999999999999999/d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := heed.ParseRate(text)
		if err != nil {
			return
		}
		again, err := heed.ParseRate(rate.String())
		if err != nil || rate.Count < 1 || again.Count != rate.Count || again.Weighted != rate.Weighted || (again.Per-rate.Per).Abs() > time.Microsecond {
			t.Errorf("%q is read as %+v, written as %q, and read back as %+v (error: %v)", text, rate, rate, again, err)
		}
	})
}

func FuzzParseScope(f *testing.F) {
	for _, seed := range []string{"host", "credential", "name:shop", "host, path:/search,body:a.b", "path:search", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		scope, err := heed.ParseScope(text)
		if err != nil {
			return
		}
		req, _ := http.NewRequest(http.MethodPost, "https://api.test/search", strings.NewReader(`{"a":{"b":1}}`))
		if heed.NewTransport(nil, heed.WithScope(scope)).Scope(req) == "" {
			t.Errorf("%q gives a scope with no name", text)
		}
	})
}
