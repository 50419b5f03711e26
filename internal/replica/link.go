package replica

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/filestore"
)

const (
	keyPrefix    = "scope/"
	storeTimeout = 3 * time.Second
	// storeRetry is how often a store that is down is tried again.
	storeRetry  = 500 * time.Millisecond
	quickAnswer = 50 * time.Millisecond
)

// A Link is one process's way to a store, and whether that is working.
type Link struct {
	Store  store.Store // nil keeps the state in this process alone
	backup store.Store // nil, or see backup.go
	notify func(error)
	// files marks the file store, which can be cancelled only while it waits for a lock, having changed nothing.
	files bool
	self  gate.Identity

	down       atomic.Bool // it takes no writes
	unreadable atomic.Bool // and answers no reads either
	probing    atomic.Bool
	nextProbe  atomic.Int64
}

// NewLink returns a link to st. notify is told why the store has gone, and nil when it is back.
func NewLink(st, backup store.Store, notify func(error)) *Link {
	l := &Link{Store: st, backup: backup, notify: notify, self: gate.Identity{ID: rand.Uint64(), PID: os.Getpid()}} //nolint:gosec // an id, not a secret
	_, l.files = st.(*filestore.Store)
	l.self.Host, _ = os.Hostname() // only ever shown to a person
	return l
}

// started ties the monotonic clock to the calendar, so that setting the time does not end a wait.
var started = time.Now()

// Now is the time by this process's clock.
func Now() gate.Instant { return gate.Instant(started.UnixNano()) + time.Since(started) }

// Member names one of this process's jobs.
func (l *Link) Member(job string) gate.Identity {
	return gate.Identity{ID: gate.Hash(l.self.ID, job), Host: l.self.Host, PID: l.self.PID, Job: job}
}

// Down reports that the store cannot be written to, so that each process is going on by itself.
func (l *Link) Down() bool { return l.down.Load() }

// curable reports whether a store's error is an outage, which heed rides out.
func curable(err error) bool {
	return !errors.Is(err, store.ErrNewerFormat) && !errors.Is(err, store.ErrConfig) && !errors.Is(err, store.ErrClosed)
}

func (l *Link) fail(err error) {
	if l.down.CompareAndSwap(false, true) {
		l.nextProbe.Store(int64(Now()))
		l.unreadable.Store(errors.Is(err, context.DeadlineExceeded))
		l.notify(err)
	}
}

// up reports whether the store works. One that is down is tried off the requests' path. If that
// was last done long ago it may have been back for a while, with news, so a quick answer is waited for.
func (l *Link) up(key string) bool {
	if !l.Down() {
		return true
	}
	overdue := Now() - time.Duration(l.nextProbe.Load())
	if overdue < 0 || !l.probing.CompareAndSwap(false, true) {
		return false
	}
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		defer l.probing.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		err := l.Store.Update(ctx, key, func([]byte, time.Time) ([]byte, time.Duration, error) { return nil, 0, nil })
		if l.unreadable.Store(err != nil); err == nil {
			err = l.Store.Update(ctx, "probe", func([]byte, time.Time) ([]byte, time.Duration, error) { return []byte{1}, time.Minute, nil })
		}
		l.nextProbe.Store(int64(Now() + storeRetry))
		if err == nil && l.down.CompareAndSwap(true, false) {
			l.notify(nil)
		}
	}()
	if overdue > storeRetry {
		select {
		case <-probed:
		case <-time.After(quickAnswer):
		}
	}
	return !l.Down()
}

// States returns the stored scopes whose names start with prefix, and the store's time.
func (l *Link) States(ctx context.Context, prefix string) (map[string]*gate.State, gate.Instant, error) {
	records, err := l.Store.List(ctx, keyPrefix+prefix)
	if err != nil {
		return nil, 0, err
	}
	states := make(map[string]*gate.State, len(records))
	for key, record := range records {
		name, state := strings.TrimPrefix(key, keyPrefix), new(gate.State)
		if err := state.Decode(record); errors.Is(err, gate.ErrNewer) {
			return nil, 0, fmt.Errorf("the state of %s: %w", name, store.ErrNewerFormat)
		} else if err == nil {
			states[name] = state
		}
	}
	now, err := l.Store.Now(ctx)
	return states, gate.Instant(now.UnixNano()), err
}
