package main

import (
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed/internal/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(shareVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestEachCaseServesAndRefuses(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if c.gateway != nil {
				testenv.Program(t, c.gateway.program)
			}
			url, stop, err := c.serve(t.TempDir())
			testenv.Must(t, err)
			defer stop()
			client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
			var mu sync.Mutex
			var flood sync.WaitGroup
			statuses := map[int]int{}
			for range 2 * perPeriod {
				flood.Go(func() {
					resp, err := client.Get(url)
					if err != nil {
						t.Error(err)
						return
					}
					resp.Body.Close()
					mu.Lock()
					defer mu.Unlock()
					statuses[resp.StatusCode]++
				})
			}
			flood.Wait()
			if statuses[http.StatusOK] == 0 || statuses[http.StatusTooManyRequests]+statuses[http.StatusServiceUnavailable] == 0 {
				t.Errorf("got %v, want both replies and refusals", statuses)
			}
		})
	}
}

// A client that asks every millisecond finds each opening as it comes.
func TestIdealIsWhatEachMiddlewareAllows(t *testing.T) {
	for _, c := range cases {
		if c.gateway != nil || c.name == "go-limiter" {
			continue // these do not follow the fake clock
		}
		synctest.Test(t, func(t *testing.T) {
			served, start := 0, time.Now()
			api := c.middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }))
			req := httptest.NewRequest(http.MethodGet, "/", nil)
			for served < 3*perPeriod+10 {
				reply := httptest.NewRecorder()
				if api.ServeHTTP(reply, req); reply.Code != http.StatusOK {
					time.Sleep(time.Millisecond)
				} else if got, want := time.Since(start), c.limit.earliest(served); (got - want).Abs() > time.Second/perSecond {
					t.Fatalf("%s admitted request %d after %v, want %v", c.name, served, got, want)
				}
			}
		})
	}
}

func TestIdealOfLimitersOnTheRealClock(t *testing.T) {
	for name, want := range map[string]time.Duration{
		"go-limiter":   6*period + latency,
		"nginx-burst":  979*20*time.Millisecond + latency,
		"nginx-strict": 999*20*time.Millisecond + latency,
		"nginx-conn":   200 * latency,
		"nginx-ulule":  6*period + 79*10*time.Millisecond + latency,
		"haproxy":      20*time.Second + latency,
	} {
		c := cases[slices.IndexFunc(cases, func(c benchCase) bool { return c.name == name })]
		if got := c.limit.ideal(1000); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestARepeatMakesUpForNoUnservedItem(t *testing.T) {
	got := score("200 /items/1\n429 /items/2\n200 /items/1\n503 /items/3\n200 /items/2\n", 4, 0.5)
	if want := (result{time: math.Inf(1), refusals: 50, unserved: 2}); got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestEachContestantIsRunAndReported(t *testing.T) {
	patient := limit{earliest: func(int) time.Duration { return time.Minute }}
	c := comparison{cases: []benchCase{{name: "open", limit: patient}}, contestants: contestants, items: 7}
	testenv.Must(t, c.run(t.Context()))
	for i, r := range c.results[0] {
		if r.unserved != 0 || r.refusals != 0 {
			t.Errorf("%s: %v", contestants[i].name, r)
		}
		if name := contestants[i].name; !strings.Contains(c.table(), name) || !strings.Contains(c.chart(), name) {
			t.Errorf("%s is missing from the table or the chart", name)
		}
	}
}
