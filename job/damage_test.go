package job_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
)

// killAt runs the job, and then moves it to a copy of its files as they were when a path was requested.
func (f *fixture) killAt(path string) {
	f.t.Helper()
	dir, copied := filepath.Dir(f.Results), filepath.Join(filepath.Dir(f.Results), "killed")
	testenv.Must(f.t, os.Mkdir(copied, 0o700))
	f.Workers, f.serve = 1, func(req *http.Request, _ int) (*http.Response, error) {
		if req.URL.Path == path {
			time.Sleep(time.Second) // for the commits under way
			for _, suffix := range []string{"", "-wal", "-count"} {
				name := job.LedgerPath("out.jsonl") + suffix
				data, err := os.ReadFile(filepath.Join(dir, name))
				if err = errors.Join(err, os.WriteFile(filepath.Join(copied, name), data, 0o600)); err != nil {
					f.t.Error(err)
				}
			}
		}
		return reply(200)
	}
	f.run()
	f.Results, f.serve = filepath.Join(copied, "out.jsonl"), nil
}

func TestALostLogIsNoticed(t *testing.T) {
	skipWhereLocksBarReading(t)
	rewrite := func(path string, change func([]byte) []byte) error {
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, change(data), 0o600))
	}
	for name, c := range map[string]struct {
		damage func(ledger string) error
		lost   bool
	}{
		"deleted":       {func(l string) error { return os.Remove(l + "-wal") }, true},
		"left behind":   {func(l string) error { return errors.Join(os.Remove(l+"-wal"), os.Remove(l+"-count")) }, true},
		"halved":        {func(l string) error { return rewrite(l+"-wal", func(b []byte) []byte { return b[:len(b)/2] }) }, true},
		"one bit":       {func(l string) error { return rewrite(l+"-wal", func(b []byte) []byte { b[len(b)/2] ^= 1; return b }) }, true},
		"whole":         {func(string) error { return nil }, false},
		"moved with it": {func(l string) error { return os.Remove(l + "-count") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows = rows(30, "%d POST api/%[1]d")
				f.killAt("/20")
				testenv.Must(t, c.damage(job.LedgerPath(f.Results)))
				_, err := job.ListUncertain(f.Results) // which folds the log into the ledger
				testenv.Must(t, err)
				s := f.run()
				if want := map[bool]int{false: 10}[c.lost]; len(f.sent) != want || s.LostLog != c.lost || s.Pending > 0 {
					t.Fatalf("sent %q, and ended with %+v", f.sent, s)
				}
				testenv.Must(t, job.Settle(f.Results, job.Pending, "20"))
				equal(t, "whether the log is still missed", f.run().LostLog, false)
				f.wantSent("api/20")
			})
		})
	}
}

func TestADeleteThatMayHaveBeenApplied(t *testing.T) {
	skipWhereLocksBarReading(t)
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		f.rows = rows(3, "%d DELETE api/%[1]d")
		f.killAt("/2")
		f.serve = always(404)
		f.run()
		f.wantResults("1:done 2:done 3:failed")
	})
}

func TestADeleteThatWasNotApplied(t *testing.T) {
	for _, status := range []int{401, 404, 429} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, f *fixture) {
				f.rows, f.serve = []string{"a DELETE api/a"}, always(status, "Retry-After", "7200")
				f.run()
				time.Sleep(3 * time.Hour)
				f.serve, f.RetryFailed = always(404), true
				f.run()
				f.wantResults("a:failed")
			})
		})
	}
}

func (f *fixture) damageLedger(from, to string) {
	f.t.Helper()
	path := job.LedgerPath(f.Results)
	data := []byte(read(f.t, path))
	if !bytes.Contains(data, []byte(from)) {
		f.t.Fatalf("the ledger has no %q", from)
	}
	testenv.Must(f.t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(from), []byte(to)), 0o600))
}

func TestADamagedResultReplacesNoGoodOne(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = rows(2, "%d POST api/%[1]d")
		f.Handle = func(_ context.Context, task *job.Task) job.Outcome {
			return job.Outcome{State: job.Done, Fields: []byte(`{"paid":` + task.ID + `00}`)}
		}
		f.run()
		good := read(t, f.Results)
		f.damageLedger(`"paid":200`, `"paid":900`)
		if s := f.run(); !errors.Is(s.Cause, job.ErrDamaged) || !s.Reason.NeedsPerson() {
			t.Errorf("it ended with %+v", s)
		}
		equal(t, "the results", read(t, f.Results), good)

		testenv.Must(t, os.Remove(f.Results))
		for range 2 {
			equal(t, "the reason", f.run().Reason, "")
		}
		if text := read(t, f.Results); !strings.Contains(text, `"paid":100`) || strings.Contains(text, ":900") || !strings.Contains(text, "damaged") {
			t.Errorf("the results are %s", text)
		}
	})
}

func TestADamagedEntryIsNoticedBeforeAnythingIsSent(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		f.rows = rows(2, "%d POST api/%[1]d")
		f.run()
		key := sha256.Sum256([]byte("\x00id:2"))
		f.damageLedger(string(key[:4]), "oops")
		f.refuse("damaged")
	})
}

func TestAHandlersFullDiskStopsTheWrites(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.Workers = rows(20, "%d POST api/%[1]d"), 1
		f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
			resp, err := f.transport.RoundTrip(f.request(ctx, task.Data))
			if err != nil {
				return job.Judge(nil, err, task.Report)
			}
			defer resp.Body.Close()
			if task.ID == "3" {
				task.StorageFailed(&job.StorageError{Path: "bodies", Err: errors.New("no space")})
			}
			return job.Judge(resp, nil, task.Report)
		}
		f.serve = func(*http.Request, int) (*http.Response, error) {
			time.Sleep(time.Second)
			return replyJSON(200, "{}")
		}
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 20, Done: 3, Pending: 17})
		equal(t, "the reason", s.Reason, job.StorageFailed)
	})
}

func skipWhereLocksBarReading(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a ledger that is open cannot be copied")
	}
}
