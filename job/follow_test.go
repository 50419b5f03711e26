package job_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

func TestAnIntentOutlivesAPowerCutWhateverTheHandlerSets(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = []string{"a POST api/a"}
		f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
			return f.handle(heed.WithCall(ctx, heed.Call{BeforeSend: func(heed.Attempt) error { return nil }}), task)
		}
		disk := newDisk(t, f.Results)
		var restore func()
		f.serve = func(*http.Request, int) (*http.Response, error) {
			restore = disk.freeze(t, true)
			return reply(200)
		}
		f.run()
		restore()
		f.run()
		f.wantSent()
		f.wantResults("a:uncertain")
	})
}

func TestAFollowUpWaitsItsTimeAndReplacesItsParent(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Workers = []string{"a POST api/start", "b GET api/other"}, 1
		waits := map[string][]time.Duration{"/start": {time.Minute}, "/status": {time.Minute, 2 * time.Hour}}
		began := time.Now()
		f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
			o := f.handle(ctx, task)
			_, path, _ := strings.Cut(string(task.Data), "api")
			if path == "/other" {
				equal(t, "whether a waiting follow-up held up another item", time.Since(began) > time.Second, false)
			} else if left := waits[path]; len(left) > 0 {
				o.Next, waits[path] = &job.FollowUp{Data: []byte("GET api/status"), NotBefore: time.Now().Add(left[0]), Replaces: true}, left[1:]
			}
			return o
		}
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 2, Done: 1, Pending: 1})
		equal(t, "the time to resume", s.ResumeAt.Sub(began).Round(time.Minute), 122*time.Minute)
		f.wantSent("api/start", "api/other", "api/status", "api/status")
		f.wantResults("b:done")

		f.MaxWait = 3 * time.Hour
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 2, Done: 2})
		equal(t, "the time taken", time.Since(began).Round(time.Minute), 122*time.Minute)
		f.wantSent("api/status")
		f.wantResults("a:done b:done")
		equal(t, "the attempts", readResults(t, f.Results)[0].Attempts, 4)
	})
}
