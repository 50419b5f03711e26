package job_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
)

func TestSettleByHand(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve, f.Again = []string{"a POST one/lost", "b POST two/ok", "c POST three/lost"}, failing(0, "/lost"), true
		f.run()
		f.run()
		f.wantSent()
		f.wantResults("a:uncertain b:done c:uncertain")
		if _, ok := errors.AsType[*job.InputError](job.Settle(f.Results, job.Done, "a", "b")); !ok {
			t.Error("an item that is done was settled")
		}
		if items, err := job.ListUncertain(f.Results); len(items) != 2 {
			t.Fatalf("the uncertain items are %v, %v", items, err)
		}
		testenv.Must(t, job.Settle(f.Results, job.Done, "a"))
		testenv.Must(t, job.Settle(f.Results, job.Pending, "c"))
		f.wantResults("a:done b:done")
		f.serve = nil
		f.run()
		f.wantSent("three/lost")
		f.wantResults("a:done b:done c:done")
	})
}

func TestUncertainItemHoldsItsOrder(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = []string{"a PATCH api/lost", "b PATCH api/b"}, failing(0, "/lost")
		for range 2 {
			equal(t, "the counts", f.run().Counts, job.Counts{Total: 2, Uncertain: 1, Pending: 1})
		}
		testenv.Must(t, job.Settle(f.Results, job.Done, "a"))
		f.run()
		f.wantSent("api/b")
	})
}

func TestHandlerSettlesAfterAWhile(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		const grace = 30 * time.Second
		f.rows, f.CheckUncertain = []string{"a PATCH api/a", "b PATCH api/b", "c POST other/c"}, true
		start, at := time.Now(), make(chan time.Duration, 1)
		f.serve = func(req *http.Request, nth int) (*http.Response, error) {
			if req.URL.Path == "/a" && nth == 1 {
				return lose()
			} else if req.URL.Path == "/a" {
				at <- time.Since(start)
			}
			return reply(200)
		}
		f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
			if since := task.UncertainSince; !since.IsZero() {
				if time.Since(since) < grace {
					return job.Outcome{State: job.Uncertain, RetryAt: since.Add(grace)}
				}
				testenv.Must(t, task.Unapplied())
			}
			o := f.handle(ctx, task)
			if o.State == job.Uncertain {
				o.RetryAt = time.Now()
			}
			return o
		}
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 3, Done: 3})
		equal(t, "the last request", f.sent[3], "api/b")
		if waited := <-at; waited < grace {
			t.Errorf("sent again after %v", waited)
		}
		equal(t, "the attempts", readResults(t, f.Results)[0].Attempts, 2)
	})
}

func TestFailedCheckProvesNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve, f.Limit = []string{"a POST api/lost", "b POST api/b"}, failing(0, "/lost"), 1
		f.run()
		f.OnlyUncertain, f.Limit = true, 0
		for _, state := range []job.State{job.Failed, job.Pending} {
			f.Handle = func(context.Context, *job.Task) job.Outcome { return job.Outcome{State: state} }
			equal(t, "the counts", f.run().Counts, job.Counts{Total: 2, Uncertain: 1, Pending: 1})
			f.wantResults("a:uncertain")
		}
	})
}

// An http.Client with a Timeout hides the transport's error, for one.
func TestUnansweredWriteIsUncertainWhateverTheHandlerSays(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		f.rows, f.serve = []string{"failed POST one/lost", "pending POST two/lost"}, failing(0, "/lost")
		f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
			f.handle(ctx, task)
			return job.Outcome{State: job.State(task.ID)}
		}
		f.run()
		f.wantResults("failed:uncertain pending:uncertain")
	})
}
