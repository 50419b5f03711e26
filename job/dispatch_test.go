package job_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

func TestResultsAreInInputOrderAndWorkersAreKeptBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Workers = rows(400, "%d POST api/%[1]d"), 10
		var inFlight, most atomic.Int32
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			if n := inFlight.Add(1); n > most.Load() {
				most.Store(n)
			}
			defer inFlight.Add(-1)
			if time.Sleep(100 * time.Millisecond); req.URL.Path == "/20" {
				time.Sleep(3 * time.Second)
			}
			return reply(200)
		}
		s := f.run()
		equal(t, "the most in flight", most.Load(), 10)
		if took := s.EndedAt.Sub(s.StartedAt); took > 6*time.Second {
			t.Errorf("4.3 s of work took %v", took)
		}
		f.wantResults(strings.Join(rows(400, "%d:done"), " "))
	})
}

func TestOrderAndLast(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = append([]string{"last PUT other/last"}, rows(30, "%d PUT api/%[1]d")...)
		f.serve = func(_ *http.Request, nth int) (*http.Response, error) {
			if time.Sleep(rand.N(time.Second)); nth == 1 && rand.N(4) == 0 {
				return reply(429, "Retry-After", "1")
			}
			return reply(200)
		}
		f.run()
		if got, want := slices.Compact(f.sent), append(rows(30, "api/%d"), "other/last"); !slices.Equal(got, want) {
			t.Errorf("sent %q", got)
		}
	})
}

func TestDeferredScopeLetsOthersFinish(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = slices.Concat(rows(200, "s%d POST shut/%[1]d"), rows(50, "o%d POST open/%[1]d"))
		start := time.Now()
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			if req.URL.Host == "shut" && time.Since(start) < 2*time.Hour {
				return reply(429, "Retry-After", "7200")
			}
			return reply(200)
		}
		f.token = "old"
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 250, Done: 50, Pending: 200})
		equal(t, "the reason, refusals and errors", fmt.Sprint(s.Reason, " ", s.Refusals, s.Errors), "deferred 1 0")
		if wait := s.ResumeAt.Sub(start); wait < 2*time.Hour || wait > 2*time.Hour+time.Minute {
			t.Errorf("told to come back in %v", wait)
		}

		f.token = "refreshed"
		equal(t, "the reason", f.run().Reason, job.Deferred)
		f.wantSent()
		time.Sleep(time.Until(s.ResumeAt))
		equal(t, "the number done", f.run().Done, 250)
	})
}

func TestPausedQueuesStarveNoOpenOne(t *testing.T) {
	for name, paused := range map[string][]string{
		"many":  rows(2500, "p%d GET paused%[1]d/"),
		"large": rows(6, "p%d GET paused%[1]d/ "+strings.Repeat("x", 15<<20)),
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows = slices.Concat(paused, rows(100, "o%d GET open/%[1]d"))
				start := time.Now()
				f.serve = func(req *http.Request, nth int) (*http.Response, error) {
					switch since := time.Since(start); {
					case req.URL.Host == "open" && since > 10*time.Second, nth > 1 && since < time.Minute:
						t.Errorf("%s was sent after %v", req.URL, since)
					case req.URL.Host != "open" && nth == 1:
						return reply(429, "Retry-After", "60")
					}
					return reply(200)
				}
				equal(t, "the number done", f.run().Done, len(f.rows))
			})
		})
	}
}

func TestPoisonedRowsAreNoOutage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = rows(400, "%d GET api/%[1]d")
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			time.Sleep(10 * time.Millisecond)
			if n, _ := strconv.Atoi(req.URL.Path[1:]); n <= 100 {
				return reply(500)
			}
			return reply(200)
		}
		s := f.run()
		equal(t, "the number done", s.Done, 300)
		if took := s.EndedAt.Sub(s.StartedAt); took > 10*time.Minute {
			t.Errorf("it took %v", took)
		}
	})
}

func TestOwnBackoffDefersNoOtherItem(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve, f.MaxWait = rows(50, "%d GET api/%[1]d"), failing(500, "/1"), 100*time.Millisecond
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 50, Done: 49, Pending: 1})
	})
}

func TestOutageLeavesItemsPending(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.MaxWait = rows(200, "%d GET api/%[1]d"), 5*time.Minute
		f.serve = func(*http.Request, int) (*http.Response, error) { return reply(502) }
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 200, Pending: 200})
		equal(t, "the reason", s.Reason, job.Deferred)
	})
}

func TestFaultsOfTheAccountLeaveItemsPending(t *testing.T) {
	for reason, serve := range map[job.Reason]func() (*http.Response, error){
		job.BadCredential: func() (*http.Response, error) { return reply(401) },
		job.Review:        func() (*http.Response, error) { return reply(429, "Retry-After", "soon") },
		job.Exhausted: func() (*http.Response, error) {
			resp, _ := reply(429, "Content-Type", "application/json")
			resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(`{"error":{"code":"insufficient_quota"}}`)), -1
			return resp, nil
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows = rows(200, "%d POST api/%[1]d")
				f.serve = func(*http.Request, int) (*http.Response, error) {
					time.Sleep(50 * time.Millisecond)
					return serve()
				}
				s := f.run()
				equal(t, "the counts", s.Counts, job.Counts{Total: 200, Pending: 200})
				if s.Reason != reason || !s.Reason.NeedsPerson() || len(f.sent) > 16 {
					t.Errorf("stopped for %q after %d requests", s.Reason, len(f.sent))
				}
				f.serve, f.token = nil, "new"
				equal(t, "the number done", f.run().Done, 200)
			})
		})
	}
}

func TestRowsThatAloneGet401DoNotBlockTheRest(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = slices.Concat(rows(4, "a%d GET api/admin"), rows(100, "%d GET api/%[1]d")), failing(401, "/admin")
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 104, Done: 100, Pending: 4})
	})
}

func TestStopAndDeadlineLetRequestsFinish(t *testing.T) {
	for _, reason := range []job.Reason{job.Stopped, job.DeadlinePast} {
		t.Run(string(reason), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.Workers = rows(500, "%d POST api/%[1]d"), 8
				f.serve = func(*http.Request, int) (*http.Response, error) {
					time.Sleep(time.Second)
					return reply(200)
				}
				end := time.Now().Add(10500 * time.Millisecond)
				if stop := make(chan struct{}); reason == job.Stopped {
					f.Stop = stop
					time.AfterFunc(time.Until(end), func() { close(stop) })
				} else {
					f.Deadline = end
				}
				s := f.run()
				equal(t, "the counts", s.Counts, job.Counts{Total: 500, Done: len(f.sent), Pending: 500 - len(f.sent)})
				if s.Reason != reason || s.Done == 0 || s.EndedAt.Sub(end) > 1100*time.Millisecond {
					t.Errorf("ended %v late with %+v", s.EndedAt.Sub(end), s)
				}
			})
		})
	}
}

func TestDeferredWriteKeepsItsKeyWhileThatLasts(t *testing.T) {
	for pause, want := range map[time.Duration]string{3 * time.Hour: "a:done", 30 * time.Hour: "a:uncertain"} {
		t.Run(want, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows = []string{"a POST api/a"}
				keys := map[string]bool{}
				f.serve = func(req *http.Request, nth int) (*http.Response, error) {
					keys[req.Header.Get("Idempotency-Key")] = true
					switch nth {
					case 1:
						return lose()
					case 2:
						return reply(429, "Retry-After", "7200")
					}
					return reply(200)
				}
				equal(t, "the number pending", f.run().Pending, 1)
				time.Sleep(pause)
				f.run()
				f.wantResults(want)
				equal(t, "the number of keys", len(keys), 1)
			}, heed.WithIdempotencyKeys("Idempotency-Key"), heed.WithKeyLifetime(24*time.Hour))
		})
	}
}
