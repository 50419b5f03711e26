package heed_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/filestore"
)

func TestANewerRecordIsRefusedAndLeftAlone(t *testing.T) {
	inWorld(t, store.NewMemory(), func(w *world) {
		const newer = "\xffwhat the future holds"
		if err := w.store.Update(w.Context(), "scope/"+w.url, func([]byte, time.Time) ([]byte, time.Duration, error) {
			return []byte(newer), time.Hour, nil
		}); err != nil {
			w.Fatal(err)
		}
		c := w.caller()
		_, statusErr := c.Status(w.Context())
		if r := c.send("GET /"); !errors.Is(r.err, store.ErrNewerFormat) || !errors.Is(statusErr, store.ErrNewerFormat) {
			w.Errorf("got %v and %v", r.err, statusErr)
		}
		if records, _ := w.store.List(w.Context(), ""); string(records["scope/"+w.url]) != newer {
			w.Error("the record was overwritten")
		}
		w.wantHits(0)
	})
}

// A hangingStore answers no update that begins between two times.
type hangingStore struct {
	store.Store
	from, until time.Time
}

func (s *hangingStore) Update(ctx context.Context, key string, change store.Change) error {
	if now := time.Now(); !now.Before(s.from) && now.Before(s.until) {
		<-ctx.Done()
	}
	return s.Store.Update(ctx, key, change)
}

func TestCancellingDoesNotWaitForALockedFile(t *testing.T) {
	dir := t.TempDir()
	inWorld(t, nil, func(w *world) {
		open := func() store.Store {
			files, err := filestore.Open(dir)
			if err != nil {
				w.Fatal(err)
			}
			w.Cleanup(func() { files.Close() })
			return files
		}
		w.store = open()
		c, stopped := w.caller(heed.WithConcurrency(1)), open()
		together(func() {
			_ = stopped.Update(w.Context(), "scope/"+w.url, func([]byte, time.Time) ([]byte, time.Duration, error) {
				time.Sleep(second)
				return nil, 0, nil
			})
		}, func() {
			time.Sleep(10 * ms)
			ctx, cancel := context.WithTimeout(w.Context(), 100*ms)
			defer cancel()
			if r := c.do(w.request(ctx, "GET /")); !errors.Is(r.err, context.DeadlineExceeded) || w.now() > 300*ms {
				w.Errorf("got %v after %v", r.err, w.now())
			}
		})
		c.succeed("GET /")
		w.wantHits(1)
		if w.wantTime(second, 1100*ms); len(w.heard(heed.EventStore)) > 0 {
			w.Error("the cancellation was taken for an outage of the store")
		}
	})
}

func TestCancellingDoesNotWaitForAHungStore(t *testing.T) {
	for _, hangsAt := range []time.Duration{0, 10 * ms} { // before the request is admitted, and while it is in flight
		t.Run(fmt.Sprint(hangsAt), func(t *testing.T) {
			st := &hangingStore{Store: store.NewMemory()}
			inWorld(t, st, func(w *world) {
				st.from, st.until = w.began.Add(hangsAt), w.began.Add(second)
				c, call := w.caller(heed.WithConcurrency(1)), heed.Call{Workers: heed.NewWorkers(3)}
				ctx, cancel := context.WithTimeout(heed.WithCall(w.Context(), call), 100*ms)
				defer cancel()
				spread(3, 3, func(int) { c.do(w.request(ctx, "GET /")) })
				w.wantTime(100*ms, 300*ms)

				// Nothing stays taken, and sharing resumes.
				time.Sleep(4 * second)
				spread(100, 3, func(int) { wantStatus(w.T, c.call(call, "GET /"), 200) })
				if w.wantTime(0, 7*second); len(w.heard(heed.EventStore)) != 2 {
					w.Errorf("events: %+v", w.heard(heed.EventStore))
				}
			})
		})
	}
}

// A fullStore can be read, and keeps nothing new.
type fullStore struct{ store.Store }

func (s fullStore) Update(ctx context.Context, key string, change store.Change) error {
	return s.Store.Update(ctx, key, func(current []byte, now time.Time) ([]byte, time.Duration, error) {
		next, _, err := change(current, now)
		if next != nil {
			err = errors.New("out of memory")
		}
		return nil, 0, err
	})
}

func TestAStoreThatTakesNoWritesStillHoldsItsPauses(t *testing.T) {
	inWorld(t, store.NewMemory(), func(w *world) {
		w.answer = either(onPath("/open"), reply(200), reply(429, "Retry-After: 3600"))
		tokens := []string{"Authorization: Bearer one", "Authorization: Bearer two"}
		for _, token := range tokens {
			w.caller().send("GET /", token)
		}
		c := w.caller(heed.WithStore(fullStore{w.store}))
		for _, token := range tokens { // the second is first used when the store is known to be down
			_ = wantError[*heed.DeferredError](w.T, c.send("GET /", token))
		}
		c.succeed("GET /open")
		w.wantHits(3)
	})
}

func TestOnlyALoneUsersPlainSuccessesWaitForItsNextUpdate(t *testing.T) {
	for name, c := range map[string]struct {
		answer  canned
		company bool
		updates int32
	}{
		"alone":        {reply(200), false, 100},
		"with another": {reply(200), true, 200},
		"with a quota": {reply(200, "RateLimit: limit=9000, remaining=8000, reset=60"), false, 200},
	} {
		t.Run(name, func(t *testing.T) {
			st := &countingStore{Store: store.NewMemory()}
			inWorld(t, st, func(w *world) {
				w.answer = c.answer
				busy, other := w.caller(), w.caller()
				if c.company {
					other.succeed("GET /")
				}
				spread(50, 1, func(int) { busy.succeed("GET /") })
				st.updates.Store(0)
				spread(100, 1, func(int) { busy.succeed("GET /") })
				if got := st.updates.Load(); got != c.updates {
					w.Errorf("%d updates for 100 calls, want %d", got, c.updates)
				}

				time.Sleep(20 * ms)
				for _, user := range other.status(w.url).Users {
					if user.InFlight > 0 {
						w.Errorf("the last success never reached the store: %+v", user)
					}
				}
				w.answer = reply(200, "Retry-After: 3600")
				busy.succeed("GET /")
				_ = wantError[*heed.DeferredError](w.T, other.send("GET /"))
			})
		})
	}
}
