package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/store"
)

const (
	leaseVersion = 1
	leaseLasts   = 20 * time.Second
	leaseRenewal = 2 * time.Second
	// leaseKept is how long a record outlives its lease, so that a holder that
	// was suspended finds out that another has been there.
	leaseKept = 24 * time.Hour
)

// update keeps a hung store from hanging the job.
func update(ctx context.Context, st store.Store, key string, change store.Change) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return st.Update(ctx, key, change)
}

type leaseRecord struct {
	Version int       `json:"version"`
	Holder  holder    `json:"holder"`
	Until   time.Time `json:"until"` // on the store's clock
}

// A lease is the fleet-wide half of a [Lock].
type lease struct {
	lock  *Lock
	store store.Store
	key   string
	stop  func()

	renewing sync.Mutex
	tried    atomic.Pointer[time.Time]
	renewed  atomic.Pointer[time.Time] // nil until the store has been reached
	taken    atomic.Bool
}

// Extend makes the lock fleet-wide, as a lease on identity in st, or returns a
// [*LockedError]. A store that cannot be reached is no error: the lease is
// taken when it comes back. Call Extend once, before any Check.
func (l *Lock) Extend(ctx context.Context, st store.Store, identity string) error {
	ls := &lease{lock: l, store: st, key: fmt.Sprintf("lock/%x", keyOf([]byte(identity)))}
	err := ls.renew(ctx)
	if _, locked := errors.AsType[*LockedError](err); locked {
		return err
	} else if errors.Is(err, store.ErrNewerFormat) || errors.Is(err, store.ErrConfig) {
		return badInput(0, "cannot take the job's lock: %w", err)
	}
	ls.stop = every(leaseRenewal, func(ctx context.Context) { ls.renewIfOlder(ctx, 0) })
	l.lease = ls
	return nil
}

func (ls *lease) renewIfOlder(ctx context.Context, age time.Duration) {
	ls.renewing.Lock()
	defer ls.renewing.Unlock()
	if !ls.taken.Load() && time.Since(*ls.tried.Load()) >= age {
		_ = ls.renew(ctx) // check acts on what it leaves behind
	}
}

func (ls *lease) renew(ctx context.Context) error {
	began := time.Now()
	err := ls.update(ctx, leaseLasts)
	if _, locked := errors.AsType[*LockedError](err); locked {
		ls.taken.Store(true)
	} else if err == nil {
		ls.renewed.Store(&began)
	}
	ls.tried.Store(&began)
	return err
}

// update makes the lease last for so long from now. A record that is gone, as
// after a restart of the store, is simply written again.
func (ls *lease) update(ctx context.Context, lasts time.Duration) error {
	held := ls.renewed.Load() != nil
	return update(ctx, ls.store, ls.key, func(current []byte, now time.Time) ([]byte, time.Duration, error) {
		var rec leaseRecord
		if json.Unmarshal(current, &rec) == nil {
			ours := rec.Holder == ls.lock.self || rec.Holder == ls.lock.killed
			if rec.Version > leaseVersion {
				return nil, 0, store.ErrNewerFormat
			} else if !ours && (held || rec.Until.After(now)) {
				return nil, 0, &LockedError{Name: ls.lock.name, Holder: rec.Holder.String()}
			}
		}
		next, err := json.Marshal(leaseRecord{leaseVersion, ls.lock.self, now.Add(lasts)})
		return next, leaseKept, err
	})
}

func (ls *lease) check(unrepeatable bool) error {
	if time.Since(*ls.tried.Load()) >= leaseLasts/2 {
		// The process has been suspended, and must not send before it has looked.
		ls.renewIfOlder(context.Background(), leaseLasts/2)
	}
	if ls.taken.Load() {
		return ErrLockLost
	}
	if renewed := ls.renewed.Load(); unrepeatable && renewed != nil && time.Since(*renewed) >= leaseLasts {
		return fmt.Errorf("%w: the store has been out of reach for %v, so another host may have it", ErrLockLost, leaseLasts)
	}
	return nil
}

func (ls *lease) release() {
	ls.stop()
	if !ls.taken.Load() && ls.renewed.Load() != nil {
		_ = ls.update(context.Background(), 0) // failing that, it runs out
	}
}

// every calls do at intervals, until stop, which waits for it to return.
func every(interval time.Duration, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				do(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
