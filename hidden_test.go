package heed_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
)

// silently refuses what does not fit the window, and says nothing about it.
func silently(l *window, refusal canned) canned {
	return either(func(h *hit) bool { ok, _ := l.take(1, h.at); return ok }, reply(200), refusal)
}

func TestALimitThatShowsAsABare403FailsNoRow(t *testing.T) {
	for _, line := range []string{"GET /", "POST /"} {
		inWorlds(t, func(w *world) {
			w.answer = silently(&window{size: 50, period: 5 * second}, reply(403))
			c := w.batch()
			spread(480, 8, func(int) { c.succeed(line) })
			if w.wantTime(45*second, 48*second); len(w.hits) > 480+45 {
				w.Errorf("%d requests for 480 rows", len(w.hits))
			}
		})
	}
}

func TestRowsThatAreForbiddenFailAndSlowNoOther(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = either(func(h *hit) bool { return h.URL.Path[len(h.URL.Path)-1] == '7' }, reply(403), reply(200))
		c := w.batch()
		spread(1000, 8, func(i int) {
			want := 200
			if i%10 == 7 {
				want = 403
			}
			wantStatus(w.T, c.send(fmt.Sprint("GET /", i)), want)
		})
		if w.wantTime(0, 1000*w.latency/8+3*second); len(w.hits) > 1000+40 {
			w.Errorf("%d requests for 1,000 rows", len(w.hits))
		}
	})
}

func TestACallerWhoIsWaitingGetsABare403AtOnce(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = inTurn(reply(200), reply(403))
		c := w.caller()
		c.succeed("GET /")
		wantStatus(w.T, c.send("GET /"), 403)
		w.wantHits(2)
	})
}

func TestALimitThatClosesConnectionsFailsNoReadAndRepeatsNoWrite(t *testing.T) {
	for _, line := range []string{"GET /", "POST /"} {
		inWorlds(t, func(w *world) {
			w.answer = silently(&window{size: 20, period: second}, dropped)
			c := w.callerOver(roundTripFunc(func(req *http.Request) (*http.Response, error) {
				resp, err := w.RoundTrip(req)
				if err != nil {
					err = fmt.Errorf("%w: %w", err, io.EOF)
				}
				return resp, err
			}))
			var uncertain atomic.Int32
			spread(600, 8, func(int) {
				if got := c.call(heed.Call{Patient: true}, line); errors.As(got.err, new(*heed.UncertainError)) {
					uncertain.Add(1)
				} else if line == "GET /" {
					wantStatus(w.T, got, 200)
				}
			})
			closed := w.count(func(h *hit) bool { return h.status == 0 })
			if line == "POST /" && int(uncertain.Load()) != closed || closed > 60 {
				w.Errorf("%s: %d connections were closed, and %d calls are uncertain", line, closed, uncertain.Load())
			}
			w.wantTime(0, 34*second)
		})
	}
}

// slowSteadyCalls makes 30 calls a second to a server that refuses one in 100 at random, and counts those that take longer than most.
func (w *world) slowSteadyCalls(calls int, refusal canned, source rand.Source, most time.Duration) int {
	random := rand.New(source)
	w.answer = either(func(*hit) bool { return random.IntN(100) == 0 }, refusal, reply(200))
	c := w.caller()
	var slow atomic.Int32
	spread(calls, calls, func(i int) {
		time.Sleep(time.Duration(i) * 33 * ms)
		began := time.Now()
		if c.succeed("GET /"); time.Since(began) > most {
			slow.Add(1)
		}
	})
	return int(slow.Load())
}

func TestRefusalsAtRandomSlowNoCallInAService(t *testing.T) {
	for _, refusal := range []canned{reply(429), reply(429, "Retry-After: 1")} {
		inWorld(t, nil, func(w *world) {
			if slow := w.slowSteadyCalls(3000, refusal, rand.NewPCG(1, 2), 3500*ms); slow > 0 {
				w.Errorf("%d calls took longer than three announced waits", slow)
			}
		})
	}
}

// Evenly spaced calls keep every sliding window at one level, so each would seem to be full at each refusal.
func TestSteadyCallsLearnNoWindowFromRefusalsAtRandom(t *testing.T) {
	for seed := range uint64(4) {
		inWorld(t, nil, func(w *world) {
			held := w.slowSteadyCalls(1500, reply(429), rand.NewPCG(seed, 3), w.latency+50*ms)
			if refused := w.count(func(h *hit) bool { return h.status == 429 }); held > 2*refused {
				w.Errorf("seed %d: %d refusals held up %d calls", seed, refused, held)
			}
		})
	}
}
