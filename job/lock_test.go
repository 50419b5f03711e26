package job_test

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

// A link is one host's way to the store.
type link struct {
	store.Store
	cut atomic.Bool
}

func (l *link) Update(ctx context.Context, key string, change store.Change) error {
	if l.cut.Load() {
		return errors.New("no route to the store")
	}
	return l.Store.Update(ctx, key, change)
}

// twoHosts gives f a minute's work, and returns the same job on another host, and f's link.
func twoHosts(t *testing.T, f *fixture, method string) (*fixture, *link) {
	shared := store.NewMemory()
	way := &link{Store: shared}
	f.rows, f.Workers, f.Store, f.Fleet = rows(60, "%d "+method+" api/%[1]d"), 1, way, true
	f.serve = func(*http.Request, int) (*http.Response, error) {
		time.Sleep(time.Second)
		return reply(200)
	}
	other := newFixture(t, t.TempDir())
	other.rows, other.Store, other.Fleet = f.rows, shared, true
	return other, way
}

func (f *fixture) start() <-chan job.Summary {
	ended := make(chan job.Summary, 1)
	go func() {
		s, err := job.Run(f.t.Context(), f.Config)
		if err != nil {
			f.t.Error(err)
		}
		ended <- s
	}()
	return ended
}

func wantLocked(t *testing.T, cfg job.Config) {
	t.Helper()
	_, err := job.Run(t.Context(), cfg)
	if _, ok := errors.AsType[*job.LockedError](err); !ok {
		t.Errorf("got %v, want a LockedError", err)
	}
}

func TestOneRunAtATime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		other, _ := twoHosts(t, f, "POST")
		other.Results = filepath.Join(filepath.Dir(other.Results), "named otherwise")
		ended := f.start()
		time.Sleep(45 * time.Second)
		wantLocked(t, f.Config)
		wantLocked(t, other.Config)
		other.wantSent()
		if jobs, err := job.List(t.Context(), other.Store); len(jobs) != 1 || !jobs[0].Running || jobs[0].Done < 40 {
			t.Errorf("the jobs are %+v, %v", jobs, err)
		}
		equal(t, "the number done", (<-ended).Done, 60)
		if jobs, err := job.List(t.Context(), other.Store); len(jobs) != 1 || jobs[0].Running || jobs[0].Done != 60 {
			t.Errorf("the jobs are %+v, %v", jobs, err)
		}
		if _, err := job.Run(t.Context(), other.Config); !errors.As(err, new(*job.InputError)) {
			t.Errorf("a host without the ledger got %v, want an InputError", err)
		}
		other.wantSent()
		other.Again = true
		equal(t, "the number done again on the other host", other.run().Done, 60)
	})
}

func TestAnotherHostTakesOverWritesThatWereNotApplied(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		other, _ := twoHosts(t, f, "POST")
		f.serve = func(*http.Request, int) (*http.Response, error) { return reply(401) }
		equal(t, "the reason", f.run().Reason, job.BadCredential)
		equal(t, "the number done on the other host", other.run().Done, 60)
	})
}

func TestOtherWorkIsAnotherJob(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		other, _ := twoHosts(t, f, "POST")
		f.Shard, other.Shard = job.Shard{Index: 0, Count: 2}, job.Shard{Index: 1, Count: 2}
		ended := f.start()
		time.Sleep(5 * time.Second)
		equal(t, "the number done", other.run().Done+(<-ended).Done, 60)
	})
}

func TestStoreOutage(t *testing.T) {
	for name, c := range map[string]struct {
		method     string
		from, to   int // seconds
		otherTakes bool
		want       job.Reason
	}{
		"short":                    {"POST", 5, 15, false, ""},
		"from the start":           {"POST", 0, 40, false, ""},
		"long, with reads":         {"GET", 5, 40, false, ""},
		"long, with writes":        {"POST", 5, 40, false, job.LockLost},
		"another host has been in": {"GET", 5, 40, true, job.LockLost},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				other, way := twoHosts(t, f, c.method)
				way.cut.Store(c.from == 0)
				ended := f.start()
				time.Sleep(time.Duration(c.from) * time.Second)
				way.cut.Store(true)
				time.Sleep(time.Duration(c.to-c.from) * time.Second)
				if c.otherTakes {
					other.run()
				}
				way.cut.Store(false)
				s := <-ended
				equal(t, "the reason", s.Reason, c.want)
				equal(t, "the counts", s.Counts, job.Counts{Total: 60, Done: len(f.sent), Pending: 60 - len(f.sent)})
				if c.method == "POST" && c.want != "" && s.Done > 25 {
					t.Errorf("%d writes were sent, some after the lease ran out", s.Done)
				}
			})
		})
	}
}
