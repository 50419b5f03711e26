package main

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// A tally is what a server saw. Scores come from it, not from what a contestant reports.
type tally struct {
	served  map[string]int // by path
	refused int
}

// serve starts the case's server, with any files in dir. finish stops it.
func (c benchCase) serve(dir string) (url string, finish func() (tally, error), err error) {
	if c.nginxStatus != 0 {
		return c.serveNginx(dir)
	}
	api := newLimitedAPI(c)
	server := httptest.NewServer(api)
	return server.URL, func() (tally, error) {
		server.Close()
		return api.tally, nil
	}, nil
}

func (c benchCase) serveNginx(dir string) (url string, finish func() (tally, error), err error) {
	program, err := testenv.FindProgram("nginx")
	if err != nil {
		return "", nil, err
	}
	limit := testenv.NginxLimit{PerSecond: int(c.limit.PerSecond), Burst: c.limit.Burst - 1, Status: c.nginxStatus}
	nginx, err := testenv.RunNginx(program, dir, limit)
	if err != nil {
		return "", nil, err
	}
	return nginx.URL, func() (tally, error) {
		nginx.Stop()
		served, refused, err := nginx.ReadLog()
		return tally{served, refused}, err
	}, nil
}

// A limitedAPI is a simulated server.
type limitedAPI struct {
	tell dialect

	mu      sync.Mutex
	first   time.Time
	limiter limiter
	tally   tally
}

func newLimitedAPI(c benchCase) *limitedAPI {
	return &limitedAPI{tell: c.tell, limiter: limiter{trueLimit: c.limit, ban: c.ban}, tally: tally{served: map[string]int{}}}
}

func (api *limitedAPI) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	d := api.decide(req.URL.Path)
	time.Sleep(latency)
	api.tell(w.Header(), d)
	if !d.admitted {
		http.Error(w, "too many requests", http.StatusTooManyRequests)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"ok":true}`) // the client may have been cut off
}

func (api *limitedAPI) decide(path string) decision {
	api.mu.Lock()
	defer api.mu.Unlock()
	if api.first.IsZero() {
		api.first = time.Now()
	}
	d := api.limiter.take(time.Since(api.first))
	if d.admitted {
		api.tally.served[path]++
	} else {
		api.tally.refused++
	}
	return d
}

// A dialect writes as much of a decision as an API gives away.
type dialect func(http.Header, decision)

func tellNothing(http.Header, decision) {}

func tellRetryAfter(h http.Header, d decision) {
	if !d.admitted {
		h.Set("Retry-After", wholeSeconds(d.retry))
	}
}

func tellQuota(h http.Header, d decision) {
	tellRetryAfter(h, d)
	h.Set("RateLimit-Limit", strconv.Itoa(d.limit))
	h.Set("RateLimit-Remaining", strconv.Itoa(d.remaining))
	h.Set("RateLimit-Reset", wholeSeconds(d.reset))
}

func tellOpenAI(h http.Header, d decision) {
	tellRetryAfter(h, d)
	h.Set("X-Ratelimit-Limit-Requests", strconv.Itoa(d.limit))
	h.Set("X-Ratelimit-Remaining-Requests", strconv.Itoa(d.remaining))
	h.Set("X-Ratelimit-Reset-Requests", d.reset.Round(time.Millisecond).String())
}

func wholeSeconds(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }
