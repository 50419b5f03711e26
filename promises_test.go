package heed_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/heed/heed"
)

// Callers with all sorts of bounds meet a server that does all sorts of things.
// A call that is left asleep shows as a deadlock on the fake clock.
func TestPromisesHoldInARandomWorld(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorlds(t, func(w *world) {
				const items = 150
				random := rand.New(rand.NewPCG(seed, 0))
				api := &moodyAPI{random: rand.New(rand.NewPCG(seed, 1)), applied: map[string]int{}}
				w.answer = api.answer
				limit, workers := heed.WithConcurrency(2+random.IntN(20)), heed.NewWorkers(1+random.IntN(20))
				callers := []*caller{w.caller(limit), w.caller(limit)}

				calls := make([]func(), items)
				results := make([]result, items)
				for i := range calls {
					c, line, start := callers[i%2], fmt.Sprint([]string{"GET /", "POST /"}[random.IntN(2)], i), time.Duration(random.IntN(10_000))*ms
					call := heed.Call{Job: fmt.Sprint(i % 3), Workers: workers, MaxWait: []time.Duration{0, 0, heed.NoWait, second}[random.IntN(4)]}
					ctx, cancel := context.WithCancel(heed.WithCall(w.Context(), call))
					defer cancel()
					if random.IntN(4) == 0 {
						time.AfterFunc(start+time.Duration(random.IntN(2000))*ms, cancel)
					}
					calls[i] = func() {
						time.Sleep(start)
						results[i] = c.do(w.request(ctx, line))
					}
				}
				together(calls...)

				for _, e := range w.heard(heed.EventResponse) {
					arrived := e.Time.Sub(w.began)
					w.wantSilence(arrived, arrived+e.Wait)
				}
				for i, r := range results {
					applied, told := api.applied[fmt.Sprint("/", i)], r.status == 200 || errors.As(r.err, new(*heed.UncertainError))
					if applied > 1 || applied == 1 && !told {
						w.Errorf("write %d was applied %d times, and ended in %+v", i, applied, r)
					}
				}
				for _, user := range callers[0].status(w.url).Users {
					if user.InFlight != 0 {
						w.Errorf("a slot has leaked: %+v", user)
					}
				}
			})
		})
	}
}

// A moodyAPI refuses, fails and succeeds at random.
type moodyAPI struct {
	random  *rand.Rand
	applied map[string]int // writes, by path
}

func (a *moodyAPI) answer(h *hit) *http.Response {
	h.delay = time.Duration(1+a.random.IntN(200)) * ms
	mood := a.random.IntN(20)
	if mood > 2 && h.Method == http.MethodPost {
		a.applied[h.URL.Path]++
	}
	switch mood {
	case 0, 1:
		return reply(429, "Retry-After: 2")(h)
	case 2:
		return reply(429)(h)
	case 3:
		return reply(503)(h)
	case 4:
		return nil
	default:
		return reply(200)(h)
	}
}
