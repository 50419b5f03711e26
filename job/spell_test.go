package job_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/job"
)

func replyJSON(status int, body string) (*http.Response, error) {
	resp, _ := reply(status, "Content-Type", "application/json")
	resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	return resp, nil
}

// rejecting answers the rows that bad picks, by the number that ends their path, with a status.
func rejecting(status int, bad func(row int) bool) func(*http.Request, int) (*http.Response, error) {
	return func(req *http.Request, _ int) (*http.Response, error) {
		row, _ := strconv.Atoi(path.Base(req.URL.Path))
		isBad := bad(row)
		if time.Sleep(time.Duration(10+row%7) * time.Millisecond); isBad {
			return replyJSON(status, fmt.Sprintf(`{"message":"refused, as request r%d"}`, row))
		}
		return reply(200)
	}
}

// after picks every row once so many have been let through.
func after(good int32) func(int) bool {
	var seen atomic.Int32
	return func(int) bool { return seen.Add(1) > good }
}

func TestRowsAreNotBlamedForTheAccount(t *testing.T) {
	var routes []string
	for i := range 300 {
		routes = append(routes, fmt.Sprintf("%d POST api/%c%c/%[1]d", i, 'a'+i/26, 'a'+i%26))
	}
	for name, c := range map[string]struct {
		rows                  []string
		status, good, workers int
	}{
		"from the start":    {rows(500, "%d POST api/%[1]d"), 400, 0, 8},
		"after a few":       {rows(500, "%d POST api/%[1]d"), 403, 5, 8},
		"after most":        {rows(500, "%d GET api/%[1]d"), 403, 450, 8},
		"as if for content": {rows(500, "%d POST api/%[1]d"), 422, 5, 8},
		"one at a time":     {rows(500, "%d POST api/%[1]d"), 403, 5, 1},
		"with many workers": {rows(500, "%d POST api/%[1]d"), 403, 100, 40},
		"in a small job":    {rows(32, "%d POST api/%[1]d"), 403, 5, 8},
		"over many routes":  {routes, 403, 5, 8},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.Workers, f.serve = c.rows, c.workers, rejecting(c.status, after(int32(c.good)))
				for range 3 { // as from cron
					s := f.run()
					equal(t, "the counts", s.Counts, job.Counts{Total: len(c.rows), Done: c.good, Pending: len(c.rows) - c.good})
					if s.Reason != job.Rejected || !s.Reason.NeedsPerson() || len(f.sent) > c.good+40+2*c.workers {
						t.Errorf("stopped for %q after %d requests", s.Reason, len(f.sent))
					}
				}
				f.serve = nil
				equal(t, "the number done", f.run().Done, len(c.rows))
			})
		})
	}
}

func TestTheAccountIsNotBlamedForRows(t *testing.T) {
	for name, c := range map[string]struct {
		rows, status, workers int
		bad                   func(int) bool
	}{
		"dead links":          {300, 404, 8, func(int) bool { return true }},
		"a few rows, all bad": {12, 400, 8, func(int) bool { return true }},
		"a stretch":           {400, 400, 8, func(n int) bool { return n > 50 && n <= 200 }},
		"two stretches":       {600, 403, 8, func(n int) bool { return n/100%2 == 0 && n < 300 }},
		"all but the last":    {400, 400, 8, func(n int) bool { return n < 400 }},
		"all but an island":   {400, 400, 32, func(n int) bool { return n < 200 || n > 220 }},
		"a tail of content":   {400, 422, 8, func(n int) bool { return n > 250 }},
		"every other at once": {200, 400, 200, func(n int) bool { return n%2 == 0 }},
		"a bare 402":          {100, 402, 8, func(n int) bool { return n == 4 }},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.Workers, f.serve = rows(c.rows, "%d POST api/%[1]d"), c.workers, rejecting(c.status, c.bad)
				var want []string
				failures := 0
				for n := 1; n <= c.rows; n++ {
					want = append(want, fmt.Sprint(n, ":", map[bool]job.State{true: job.Failed, false: job.Done}[c.bad(n)]))
				}
				f.OnFailure = func(int, error) { failures++ }
				equal(t, "the number failed", f.run().Failed, strings.Count(fmt.Sprint(want), "failed"))
				equal(t, "the failures reported", failures, strings.Count(fmt.Sprint(want), "failed"))
				equal(t, "the number sent", len(f.sent), c.rows)
				f.run()
				f.wantSent()
				f.wantResults(strings.Join(want, " "))
			})
		})
	}
}

func TestRerunsGetPastRowsThatLookedLikeTheAccount(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Workers = rows(100, "%d POST api/%[1]d"), 1
		f.serve = rejecting(400, func(n int) bool { return n < 13 || n > 14 })
		equal(t, "the reason", f.run().Reason, job.Rejected)
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 100, Done: 2, Failed: 98})
	})
}

func TestKeepGoingFailsEachRow(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve, f.KeepGoing = rows(100, "%d POST api/%[1]d"), rejecting(403, after(5)), true
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 100, Done: 5, Failed: 95})
	})
}

func TestARunThatEndsInASpellBlamesNoRow(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Workers, f.serve = rows(100, "%d POST api/%[1]d"), 1, rejecting(403, after(0))
		f.Deadline = time.Now().Add(50 * time.Millisecond)
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 100, Pending: 100})
		f.serve, f.Deadline = nil, time.Time{}
		equal(t, "the number done", f.run().Done, 100)
	})
}

func TestARejectedRowLetsTheNextOfItsOrderGo(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		f.rows, f.serve = rows(3, "%d PUT api/%[1]d"), failing(400, "/1", "/2")
		f.run()
		f.wantResults("1:failed 2:failed 3:done")
	})
}
