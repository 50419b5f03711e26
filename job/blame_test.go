package job_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

// failingAfter answers rows past the nth with a status, for so long.
func failingAfter(n, status int, lasting time.Duration) func(*http.Request, int) (*http.Response, error) {
	end := time.Now().Add(lasting)
	return func(req *http.Request, _ int) (*http.Response, error) {
		time.Sleep(10 * time.Millisecond)
		if row, _ := strconv.Atoi(req.URL.Path[1:]); row > n && time.Now().Before(end) {
			return reply(status)
		}
		return reply(200)
	}
}

func TestAnOutageOverTheLastRowsIsWaitedOut(t *testing.T) {
	for _, silent := range []bool{false, true} {
		t.Run(fmt.Sprint("silent=", silent), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				var requests atomic.Int64
				end := time.Now().Add(15 * time.Minute)
				f.rows = rows(60, "%d GET api/%[1]d")
				f.serve = func(req *http.Request, _ int) (*http.Response, error) {
					if time.Sleep(10 * time.Millisecond); requests.Add(1) <= 48 || time.Now().After(end) {
						return reply(200)
					} else if silent {
						<-req.Context().Done()
						return nil, req.Context().Err()
					}
					return reply(500)
				}
				equal(t, "the counts", f.run().Counts, job.Counts{Total: 60, Done: 60})
			})
		})
	}
}

// No write that is done is sent again as a control, so only time tells.
func TestLastWritesOutlastAnOutageOfMinutes(t *testing.T) {
	for lasting, failed := range map[time.Duration]int{3 * time.Minute: 0, 24 * time.Hour: 12} {
		t.Run(lasting.String(), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.serve = rows(60, "%d POST api/%[1]d"), failingAfter(48, 500, lasting)
				equal(t, "the counts", f.run().Counts, job.Counts{Total: 60, Done: 60 - failed, Failed: failed})
				for n := range 48 {
					equal(t, "the times that a good row was sent", f.seen["api/"+strconv.Itoa(n+1)], 1)
				}
			}, heed.WithRepeatable())
		})
	}
}

func TestPoisonedRowsAtTheEndFailAndFailAgain(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = rows(60, "%d GET api/%[1]d"), failingAfter(48, 500, 24*time.Hour)
		for _, within := range []time.Duration{time.Minute, 10 * time.Second} {
			s := f.run()
			equal(t, "the counts", s.Counts, job.Counts{Total: 60, Done: 48, Failed: 12})
			if took := s.EndedAt.Sub(s.StartedAt); took > within {
				t.Errorf("it took %v, want at most %v", took, within)
			}
			f.RetryFailed = true
		}
	})
}

func TestRowsThatAreNeverAnsweredFail(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = rows(60, "%d GET api/%[1]d")
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			if row, _ := strconv.Atoi(req.URL.Path[1:]); row%12 == 0 {
				<-req.Context().Done()
				return nil, req.Context().Err()
			}
			return reply(200)
		}
		for range 2 {
			s := f.run()
			equal(t, "the counts", s.Counts, job.Counts{Total: 60, Done: 55, Failed: 5})
			if took := s.EndedAt.Sub(s.StartedAt); took > 10*time.Minute {
				t.Errorf("it took %v", took)
			}
			f.RetryFailed = true
		}
	})
}

func TestOutagesAreNotBlamedOnRows(t *testing.T) {
	for name, c := range map[string]struct {
		rows, good, status int
		lasting            time.Duration
	}{
		"short":             {60, 48, 500, 20 * time.Second},
		"of a gateway":      {60, 48, 502, 10 * time.Minute},
		"from the start":    {5, 0, 500, 10 * time.Minute},
		"with rows to come": {500, 48, 500, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.serve = rows(c.rows, "%d GET api/%[1]d"), failingAfter(c.good, c.status, c.lasting)
				equal(t, "the number done", f.run().Done, c.rows)
			})
		})
	}
}

func TestInOrderKeepsTheOrderThroughAnOutage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Workers, f.InOrder = rows(200, "%d GET api/%03[1]d"), 1, true
		back := time.Now().Add(time.Minute)
		f.serve = func(*http.Request, int) (*http.Response, error) {
			if time.Now().Before(back) {
				return reply(503)
			}
			return reply(200)
		}
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 200, Done: 200})
		seen := map[string]bool{}
		firsts := slices.DeleteFunc(f.sent, func(path string) (again bool) {
			again, seen[path] = seen[path], true
			return again
		})
		if !slices.IsSorted(firsts) {
			t.Errorf("the rows started in the order %v", firsts)
		}
	})
}
