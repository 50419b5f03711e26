package job_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

// A crowd is servers that note how many requests each has at once.
type crowd struct {
	mu        sync.Mutex
	now, most map[string]int
}

func serveCrowd(f *fixture, takes func(host string, inFlight int) time.Duration) *crowd {
	c := &crowd{now: map[string]int{}, most: map[string]int{}}
	f.serve = func(req *http.Request, _ int) (*http.Response, error) {
		time.Sleep(takes(req.URL.Host, c.add(req.URL.Host, 1)))
		c.add(req.URL.Host, -1)
		return reply(200)
	}
	return c
}

func (c *crowd) add(host string, n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range []string{"", host} {
		c.now[name] += n
		c.most[name] = max(c.most[name], c.now[name])
	}
	return c.now[host]
}

func TestWorkersSetThemselves(t *testing.T) {
	twoSeconds := func(string, int) time.Duration { return 2 * time.Second }
	for name, tt := range map[string]struct {
		rows, workers int
		opts          []heed.Option
		takes         func(string, int) time.Duration
		most          int
		within        time.Duration
		limitedBy     string
	}{
		"up to the ceiling": {rows: 4000, takes: twoSeconds, most: job.MaxWorkers, within: 45 * time.Second, limitedBy: job.ByWorkers},
		"a fixed number":    {rows: 100, workers: 5, takes: twoSeconds, most: 5, within: 43 * time.Second, limitedBy: job.ByWorkers},
		"up to the limit": {rows: 1000, takes: twoSeconds, opts: []heed.Option{heed.WithRate(heed.Rate{Count: 20, Per: time.Second})},
			most: 64, within: 57 * time.Second, limitedBy: job.ByLimit},
		"a server that shares itself out": {rows: 2000, takes: func(_ string, n int) time.Duration { return time.Duration(max(n, 4)) * 50 * time.Millisecond },
			most: 32, within: 105 * time.Second, limitedBy: job.ByServer},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.Workers = rows(tt.rows, "%d GET api/%[1]d"), tt.workers
				c := serveCrowd(f, tt.takes)
				s := f.run()
				if took := s.EndedAt.Sub(s.StartedAt); s.Done != tt.rows || c.most[""] > tt.most || took > tt.within || s.LimitedBy != tt.limitedBy {
					t.Errorf("%d done in %v, with up to %d in flight, limited by %q", s.Done, took, c.most[""], s.LimitedBy)
				}
			}, tt.opts...)
		})
	}
}

func TestRowsThatStayForbiddenAreNotPutDownToALimit(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = append(rows(100, "%d GET api/%[1]d"), rows(5, "bad%d GET api/bad%[1]d")...)
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			if strings.Contains(req.URL.Path, "bad") {
				return reply(403)
			}
			return reply(200)
		}
		if s := f.run(); s.Failed != 5 || s.Waits == 0 || s.LimitedBy != "" {
			t.Errorf("%d failed after %d waits, limited by %q", s.Failed, s.Waits, s.LimitedBy)
		}
	})
}

// It is like express-slow-down: the nth request over a window's limit is held for n seconds.
func TestWorkersDoNotGrowWhereTheServerDelays(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = rows(300, "%d GET api/%[1]d")
		var mu sync.Mutex
		var opened time.Time
		hits := 0
		c := serveCrowd(f, func(string, int) time.Duration {
			mu.Lock()
			defer mu.Unlock()
			if hits++; time.Since(opened) >= 5*time.Second {
				opened, hits = time.Now(), 1
			}
			return time.Duration(max(hits-50, 0))*time.Second + 2*time.Millisecond
		})
		if s := f.run(); s.EndedAt.Sub(s.StartedAt) > 35*time.Second || c.most[""] > 8 {
			t.Errorf("it took %v, with up to %d in flight", s.EndedAt.Sub(s.StartedAt), c.most[""])
		}
	})
}

func TestWorkersGrowWhereSomeRowsAreSlow(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = rows(800, "%d GET api/%[1]d")
		var sent atomic.Int64
		c := serveCrowd(f, func(string, int) time.Duration {
			if n := sent.Add(1) % 40; n >= 20 {
				return time.Second + time.Duration(n-20)*150*time.Millisecond
			}
			return 2 * time.Millisecond
		})
		// Eight workers would take two minutes.
		if s := f.run(); s.EndedAt.Sub(s.StartedAt) > time.Minute {
			t.Errorf("it took %v, with up to %d in flight", s.EndedAt.Sub(s.StartedAt), c.most[""])
		}
	})
}

func TestASlowHostTakesNoOthersWorkers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = slices.Concat(rows(100, "s%d GET slow/%[1]d"), rows(500, "f%d GET fast/%[1]d"))
		f.Deadline = time.Now().Add(10 * time.Second)
		serveCrowd(f, func(host string, _ int) time.Duration {
			return map[string]time.Duration{"slow": 50 * time.Second, "fast": 100 * time.Millisecond}[host]
		})
		if s := f.run(); s.Done <= 500 {
			t.Errorf("%d are done", s.Done)
		}
	})
}

func TestAFixedNumberOfWorkersIsSpreadOverHosts(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		for _, host := range "abcde" {
			f.rows = append(f.rows, rows(50, string(host)+"%d GET "+string(host)+"/%[1]d")...)
		}
		f.Workers, f.Deadline = 10, time.Now().Add(15*time.Second)
		c := serveCrowd(f, func(string, int) time.Duration { return time.Second })
		f.run()
		for _, host := range "abcde" {
			if most := c.most[string(host)]; most < 1 || most > 5 {
				t.Errorf("%c had up to %d of the workers", host, most)
			}
		}
	})
}
