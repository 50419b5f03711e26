package job_test

import (
	"context"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

func always(status int, header ...string) func(*http.Request, int) (*http.Response, error) {
	return func(*http.Request, int) (*http.Response, error) { return reply(status, header...) }
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}

func TestFailedRoundsKeepTheLastGoodResults(t *testing.T) {
	for _, status := range []int{401, 403, 404, 502} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.Again, f.Workers = rows(30, "%d GET api/%[1]d"), true, 1
				sides := map[bool]int{}
				f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
					sides[task.Alternate]++
					return f.handle(ctx, task)
				}
				f.run()
				good := read(t, f.Results)
				for _, f.serve = range []func(*http.Request, int) (*http.Response, error){always(status), always(status), always(status), nil} {
					time.Sleep(24 * time.Hour)
					f.run()
					equal(t, "the last round's file", read(t, job.LastRoundPath(f.Results)), good)
				}
				equal(t, "the items that had the first round's side", sides[false], 30)
			})
		})
	}
}

func TestWhichRoundsGiveWay(t *testing.T) {
	onlyAt := func(host string, serve func(*http.Request, int) (*http.Response, error)) func(*http.Request, int) (*http.Response, error) {
		return func(req *http.Request, nth int) (*http.Response, error) {
			if req.URL.Host+req.URL.Path == host || req.URL.Host == host {
				return serve(req, nth)
			}
			return reply(200)
		}
	}
	refuse := func(*http.Request, int) (*http.Response, error) { return nil, syscall.ECONNREFUSED }
	for name, c := range map[string]struct {
		more  []string
		serve func(*http.Request, int) (*http.Response, error)
		limit int
		round int
	}{
		"a bad credential":       {rows(20, "b%d GET bad/%[1]d"), onlyAt("bad", always(401)), 0, 2},
		"one row's 401":          {[]string{"b GET api/b"}, onlyAt("api/b", always(401)), 0, 2},
		"no host at all":         {rows(20, "b%d GET bad/%[1]d"), refuse, 0, 2},
		"a dead gateway":         {rows(1, "b%d GET bad/%[1]d"), onlyAt("bad", always(502)), 0, 2},
		"a job with a write":     {[]string{"b POST bad/b"}, onlyAt("bad", always(401)), 0, 1},
		"a limit":                {rows(3, "b%d GET bad/%[1]d"), onlyAt("bad", always(429, "Retry-After", "7200")), 0, 1},
		"announced maintenance":  {rows(3, "b%d GET bad/%[1]d"), onlyAt("bad", always(503, "Retry-After", "7200")), 0, 1},
		"an outage halfway":      {rows(50, "b%d GET api/1%[1]d"), rejecting(502, func(n int) bool { return n > 10 }), 0, 1},
		"a 401, and rows to try": {[]string{"b GET bad/b", "c GET api/c"}, onlyAt("bad", always(401)), 6, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.serve, f.Limit, f.Again = slices.Concat(rows(5, "%d GET api/%[1]d"), c.more), c.serve, c.limit, true
				if s := f.run(); s.Pending == 0 {
					t.Fatalf("the first night ended with %+v", s)
				}
				time.Sleep(24 * time.Hour)
				equal(t, "the second night's round", f.run().Round, c.round)
			})
		})
	}
}

// moveTo gives the job a transport that knows only what st does.
func (f *fixture) moveTo(st store.Store) {
	transport := heed.NewTransport(f, heed.WithStore(st))
	f.t.Cleanup(func() { _ = transport.Close() })
	f.transport, f.Store = transport, st
}

func TestAWaitOnRecordOutlivesItsStore(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = rows(9, "%d GET api/%[1]d"), always(429, "Retry-After", "36000")
		f.moveTo(store.NewMemory())
		first := f.run()
		for _, published := range []bool{true, false, true} {
			if f.moveTo(store.NewMemory()); !published {
				f.Store = nil
			}
			s := f.run()
			if f.wantSent(); s.Reason != job.Deferred || s.ResumeAt.Sub(first.ResumeAt).Abs() > 2*time.Second {
				t.Errorf("got %q until %v, want a deferral until %v", s.Reason, s.ResumeAt, first.ResumeAt)
			}
		}
		f.serve = nil
		testenv.Must(t, f.transport.Forget(t.Context(), "http://api"))
		time.Sleep(3 * time.Hour) // the store drops what it was told to forget
		equal(t, "the number done", f.run().Done, 9)
	})
}

func TestTheEndOfAWaitOnRecordIsSatThrough(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = rows(3, "%d GET api/%[1]d"), always(429, "Retry-After", "7200")
		opens := time.Now().Add(2 * time.Hour)
		f.run()
		time.Sleep(90 * time.Minute)
		f.moveTo(store.NewMemory())
		f.Store, f.serve = nil, func(*http.Request, int) (*http.Response, error) {
			if time.Now().Before(opens) {
				t.Errorf("sent %v early", time.Until(opens))
			}
			return reply(200)
		}
		equal(t, "the number done", f.run().Done, 3)
	})
}
