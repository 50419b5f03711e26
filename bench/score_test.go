package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func ask(api *limitedAPI, item int) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	api.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, itemPath(item), nil))
	return reply
}

func TestScoreCountsWhatTheServerSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := benchCase{limit: window(3, time.Second), tell: tellNothing}
		api := newLimitedAPI(c)
		// A repeat and an item from outside the batch make up for nothing.
		for _, item := range []int{0, 0, 99, 1, 2} {
			ask(api, item)
		}
		time.Sleep(time.Second)
		ask(api, 1)
		got := api.tally.score(4, 2*(time.Second+latency), c.ideal(4))
		if want := (score{time: 2, refusals: 50, lost: 2}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

// A client that asks every millisecond, unpunished, finds each opening as it comes.
func TestIdealIsTheEarliestFinish(t *testing.T) {
	for _, c := range cases {
		for _, items := range []int{minItems, 960, 1000} {
			l := limiter{trueLimit: c.limit}
			var now time.Duration
			for served := 0; served < items; {
				if l.take(now).admitted {
					served++
				} else {
					now += time.Millisecond
				}
			}
			if ideal := c.limit.lastAdmission(items); now < ideal || now > ideal+time.Millisecond {
				t.Errorf("%s: %d items took %v, and the ideal is %v", c, items, now, ideal)
			}
		}
	}
}

func TestAnEarlyRequestRestartsTheBan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newLimitedAPI(benchCase{limit: trueLimit{PerSecond: 10, Burst: 1}, tell: tellRetryAfter, ban: 2 * time.Second})
		for i, step := range []struct {
			after      time.Duration
			status     int
			retryAfter string
		}{
			{0, http.StatusOK, ""},
			{0, http.StatusTooManyRequests, "2"},
			{1500 * time.Millisecond, http.StatusTooManyRequests, "2"},
			{1500 * time.Millisecond, http.StatusTooManyRequests, "2"},
			{2 * time.Second, http.StatusOK, ""},
		} {
			time.Sleep(step.after)
			if reply := ask(api, i); reply.Code != step.status || reply.Header().Get("Retry-After") != step.retryAfter {
				t.Errorf("request %d: got %d with %v, want %+v", i, reply.Code, reply.Header(), step)
			}
		}
	})
}
