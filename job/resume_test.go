package job_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
)

func failing(status int, paths ...string) func(*http.Request, int) (*http.Response, error) {
	return func(req *http.Request, _ int) (*http.Response, error) {
		switch {
		case !slices.Contains(paths, req.URL.Path):
			return reply(200)
		case status == 0:
			return lose()
		}
		return reply(status)
	}
}

func TestFinishedJobSendsNothingUntilAgain(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = []string{"a POST api/a", "b GET api/b"}
		first := f.run()
		time.Sleep(time.Hour)
		testenv.Must(t, os.Remove(f.Results))
		second := f.run()
		f.wantSent()
		f.wantResults("a:done b:done")
		if !second.AlreadyFinished || second.FinishedAt.Sub(first.FinishedAt).Abs() > time.Millisecond {
			t.Errorf("the second run says %+v", second)
		}
		f.Again = true
		equal(t, "the round", f.run().Round, 2)
		f.wantSent("api/a", "api/b")
	})
}

func TestAgainResumesAnUnfinishedRound(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Limit, f.Again = rows(3, "r%d POST api/%[1]d"), 2, true
		equal(t, "the reason", f.run().Reason, job.LimitReached)
		f.wantResults("r1:done r2:done")
		s := f.run()
		f.wantSent("api/3")
		equal(t, "the round", s.Round, 1)
		equal(t, "the reason", s.Reason, "")
	})
}

func TestEditedInput(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = []string{"- POST api/same", "a POST api/a", "b POST api/bad", "c POST api/bad", "gone GET api/gone", "- POST api/same"}
		f.serve = failing(400, "/bad")
		f.run()
		f.rows = []string{"- GET api/top", "- POST api/same", "b POST api/mended", "a POST api/a", "c POST api/bad", "- POST api/same", "- POST api/same"}
		equal(t, "the number absent", f.run().Absent, 1)
		f.wantSent("api/top", "api/mended", "api/same")
		f.wantResults("line-1:done line-2:done b:done a:done c:failed line-6:done line-7:done")

		f.rows[3] = "a POST api/other"
		f.refuse("line 4", `"a"`, "changed")
		f.Again = true
		equal(t, "the items run in a new round", f.run().Finished, 7)
	})
}

func TestRenamedWriteIsNotSentAgain(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		f.rows, f.Limit = []string{"- GET api/g", "- POST api/a", "- POST api/b"}, 2
		f.run()
		f.rows, f.Limit = []string{"g GET api/g", "b POST api/b", "a POST api/a"}, 0
		f.refuse("line 3", `"a"`, "--again")
		f.Again = true
		f.run()
		f.wantSent("api/g", "api/b", "api/a")
	})
}

func TestRetryFailedOutlastsTheRun(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = rows(3, "r%d POST api/%[1]d"), failing(422, "/1", "/3")
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 3, Done: 1, Failed: 2})
		f.serve, f.RetryFailed, f.Limit = nil, true, 1
		f.run()
		f.wantResults("r1:done r2:done")
		f.RetryFailed = false
		f.run()
		f.wantSent("api/3")
	})
}

func TestBadInputSendsNothingAndLeavesNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = []string{"a GET api/1", "b GET api/2", "a GET api/3"}
		f.refuse("line 3", "line 1", `"a"`)
		f.Items = func(yield func(job.Item, error) bool) {
			_ = yield(job.Item{Data: []byte("GET api/1")}, nil) && yield(job.Item{}, errors.New("line 2 is torn"))
		}
		f.refuse("line 2 is torn")
		if left, _ := os.ReadDir(filepath.Dir(f.Results)); len(left) > 0 && runtime.GOOS != "windows" {
			t.Errorf("left %v", left)
		}
	})
}

func TestFilesThatAreNotOursAreLeftAlone(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = []string{"a GET api/a"}
		ledger, precious := job.LedgerPath(f.Results), bytes.Repeat([]byte("precious\n"), 100)
		for path, why := range map[string]string{f.Results: "no ledger", ledger: "damaged"} {
			testenv.Must(t, os.WriteFile(path, precious, 0o600))
			f.refuse(why)
			if now, _ := os.ReadFile(path); !bytes.Equal(now, precious) {
				t.Errorf("%s was changed", path)
			}
			testenv.Must(t, os.Remove(path))
		}
		f.run()
		db, err := sqlite3.Open(ledger)
		testenv.Must(t, err)
		testenv.Must(t, errors.Join(db.Exec(`PRAGMA user_version=99`), db.Close()))
		f.refuse("newer version")
		testenv.Must(t, os.Truncate(ledger, 5000))
		f.refuse("damaged")
	})
}

func TestFilesArePrivateAndHoldNoInput(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		dir := filepath.Dir(f.Results)
		f.Results = filepath.Join(dir, "résultats 100% #1+.jsonl")
		f.rows, f.StateDir = []string{"a POST api/a?token=hunter2", "b POST api/b?token=hunter2"}, filepath.Join(dir, "state")
		inspect := func() {
			testenv.Must(t, filepath.Walk(dir, func(path string, info os.FileInfo, _ error) error {
				if info == nil || info.IsDir() || runtime.GOOS == "windows" {
					return nil
				}
				if text, _ := os.ReadFile(path); info.Mode().Perm() != 0o600 || bytes.Contains(text, []byte("hunter2")) {
					t.Errorf("%s has mode %v or holds the token", path, info.Mode())
				}
				return nil
			}))
		}
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			inspect()
			return failing(0, "/b")(req, 0)
		}
		f.run()
		inspect()
	})
}

func TestKnownWritesUnderNewResults(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		dir := filepath.Dir(f.Results)
		f.rows, f.StateDir, f.Limit = []string{"g GET api/g", "a POST api/a", "b POST api/b"}, filepath.Join(dir, "state"), 2
		f.run()
		f.Results, f.Limit = filepath.Join(dir, "second.jsonl"), 0
		for range 2 {
			f.refuse("line 2", "out.jsonl", "--again")
		}
		// Neither reads nor writes that were never sent are held against a job.
		f.rows = []string{"g GET api/g", "b POST api/b"}
		f.run()
		f.wantSent("api/g", "api/b")
		f.Results, f.Again = filepath.Join(dir, "third.jsonl"), true
		f.run()
		f.wantSent("api/g", "api/b")
	})
}

func TestKnownWritesUnderOldResults(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		dir, first := filepath.Dir(f.Results), f.Results
		f.rows, f.StateDir = []string{"a POST api/a", "b POST api/b"}, filepath.Join(dir, "state")
		f.serve = func(*http.Request, int) (*http.Response, error) { return reply(401) }
		f.run()
		f.Results, f.serve = filepath.Join(dir, "second.jsonl"), nil
		f.run()
		f.Results = first
		f.refuse("line 1", "second.jsonl", "--again")
		// Leave to repeat them, once given, lasts for the job's later runs.
		f.Again, f.Limit = true, 1
		f.run()
		f.Again = false
		f.run()
		f.wantSent("api/b")
		// What a job has finished is not held against it.
		f.Results = filepath.Join(dir, "second.jsonl")
		f.run()
		f.wantSent()
	})
}

func TestAMovedJobIsNotItsOwnRival(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		dir := filepath.Dir(f.Results)
		f.rows, f.StateDir = []string{"a POST api/a"}, filepath.Join(dir, "state")
		f.serve = func(*http.Request, int) (*http.Response, error) { return lose() }
		f.run()
		testenv.Must(t, job.Settle(f.Results, job.Pending, "a"))
		moved := filepath.Join(dir, "moved.jsonl")
		testenv.Must(t, os.Rename(job.LedgerPath(f.Results), job.LedgerPath(moved)))
		f.Results, f.serve = moved, nil
		f.run()
		f.wantSent("api/a")
	})
}

func TestShardsSplitTheInput(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = slices.Concat(rows(60, "- POST api/%d"), rows(9, "p%d PUT one/%[1]d"))
		for i := range 3 {
			f.Shard, f.Results = job.Shard{Index: i, Count: 3}, f.Results+"x"
			s := f.run()
			ordered := strings.Count(strings.Join(f.sent, " "), "one/")
			if s.Done == 0 || len(readResults(t, f.Results)) != s.Total || ordered%9 != 0 {
				t.Errorf("shard %d has %+v, with %d of the 9 ordered rows", i, s.Counts, ordered)
			}
		}
		equal(t, "the number of rows sent", len(f.seen), 69)
		for name, times := range f.seen {
			equal(t, name, times, 1)
		}
		f.Shard.Index = 0
		f.refuse("shard 2/3", "shard 0/3")
	})
}

func TestPagesResumeAndFollowTheirParent(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = []string{"a GET api/1", "b GET other/1", "loop GET loop/1"}
		next := map[string]string{"api/1": "api/2", "api/2": "api/3", "api/3": "api/4", "loop/1": "loop/2", "loop/2": "loop/2"}
		f.serve = func(req *http.Request, nth int) (*http.Response, error) {
			if req.URL.Path == "/3" && nth == 1 {
				return reply(429, "Retry-After", "7200")
			}
			return reply(200, "Next", next[req.URL.Host+req.URL.Path])
		}
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 7, Done: 5, Failed: 1, Pending: 1})
		f.wantResults("a:done a#2:done b:done loop:done loop#2:done loop#3:failed")
		time.Sleep(3 * time.Hour)
		equal(t, "the counts", f.run().Counts, job.Counts{Total: 8, Done: 7, Failed: 1})
		f.wantSent("api/3", "api/4")
		f.wantResults("a:done a#2:done a#3:done a#4:done b:done loop:done loop#2:done loop#3:failed")
	})
}

func TestResultLines(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.Items = func(yield func(job.Item, error) bool) {
			_ = yield(job.Item{ID: "12345678901234567890", Numeric: true, Data: []byte("{ }")}, nil) &&
				yield(job.Item{ID: "007", Numeric: true, Data: []byte("{\"a\":\n1}")}, nil) &&
				yield(job.Item{Label: "é\"\x1b"}, nil)
		}
		f.Handle = func(_ context.Context, task *job.Task) job.Outcome {
			return job.Outcome{State: job.Exists, Fields: task.Data}
		}
		f.run()
		text, _ := os.ReadFile(f.Results)
		equal(t, "the text", string(text), `{"id":12345678901234567890,"state":"exists","attempts":0}
{"id":"007","state":"exists","attempts":0,"a": 1}
{"id":"é\"\u001b","state":"exists","attempts":0}
`)
	})
}
