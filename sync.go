package heed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/store"
)

// This file keeps a scope in step with the store.

const (
	scopeKeyPrefix = "scope/"
	storeTimeout   = 3 * time.Second
	// cancelGrace is how long a cancelled call still waits for the store. It is
	// enough for a healthy one to have the call's last news before the process exits.
	cancelGrace = 50 * time.Millisecond
)

type pendingChange struct {
	change
	member   *gate.Identity
	inFlight int
	err      error
	done     chan struct{} // nil if its own goroutine is syncing
}

// enqueue returns once p has been applied, or ctx has ended.
func (s *shared) enqueue(ctx context.Context, p *pendingChange, t *Transport) error {
	s.mu.Lock()
	idle := !s.syncing
	// A remote update that is cut short may or may not have been stored, so a call that can be cancelled leaves it to another goroutine.
	itself := idle && (ctx.Done() == nil || s.hub.files)
	if !itself {
		p.done = make(chan struct{})
	}
	s.pending, s.syncing = append(s.pending, p), true
	s.mu.Unlock()

	if itself && s.syncPending(ctx, t) || idle && !itself {
		go s.drain(t)
	}
	if p.done == nil {
		return p.err
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
	}
	select {
	case <-p.done:
		return p.err
	case <-time.After(cancelGrace):
		return contextError(ctx)
	}
}

func (s *shared) drain(t *Transport) {
	for more := true; more; {
		more = s.syncPending(context.Background(), t)
	}
}

// syncPending takes the pending changes to the store, and reports whether any are left.
func (s *shared) syncPending(ctx context.Context, t *Transport) (more bool) {
	if s.refs.Load() > 1 {
		// A file is updated without blocking, so on a busy processor nobody would get to join the batch.
		runtime.Gosched()
	}
	s.mu.Lock()
	batch := s.pending
	s.pending = nil
	s.mu.Unlock()

	if !s.sync(ctx, batch, t) {
		s.putBack(batch)
		return true
	}

	s.mu.Lock()
	more = len(s.pending) > 0
	s.syncing = more
	s.renewLater(t)
	s.mu.Unlock()
	for _, p := range batch {
		if p.done != nil {
			close(p.done)
		}
	}
	return more
}

// putBack leaves a batch for another goroutine to sync.
func (s *shared) putBack(batch []*pendingChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range batch {
		if p.done == nil {
			p.done = make(chan struct{})
		}
	}
	s.pending = append(batch, s.pending...)
}

// sync applies a batch of changes in one update of the store, or to the
// process's copy if that fails. It reports false if ctx ended before either.
func (s *shared) sync(ctx context.Context, batch []*pendingChange, t *Transport) bool {
	if s.state == nil || s.diverged {
		s.reconcile()
	}
	defer s.reconcile()
	var err error
	if s.hub.down.Load() {
		s.hub.probe(s.key, func() {
			t.emit(nil, Event{Kind: EventStore, Level: slog.LevelInfo, Message: "the store is back, and waits are shared again"})
		})
	} else if err = s.write(ctx, batch); err == nil || errors.Is(err, ctx.Err()) {
		return err == nil
	} else if curable(err) && s.hub.down.CompareAndSwap(false, true) {
		t.emit(nil, Event{Kind: EventStore, Level: slog.LevelWarn, Message: fmt.Sprintf(
			"the store cannot be reached (%v): going on cautiously with the waits already known, until it is back", secret.Error(err))})
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.diverged = true
	for _, p := range batch {
		if err != nil && !curable(err) {
			p.err = fmt.Errorf("heed: the state of %s: %w", s.name, err)
		}
		s.applyLocally(p.change, p.member, max(s.peers, 1))
	}
	return true
}

// write applies a batch to the stored record. Only the syncing goroutine
// changes the fields that it reads, so it needs the lock only to look into s.state and to publish.
func (s *shared) write(ctx context.Context, batch []*pendingChange) error {
	bounded := &lazyDeadline{Context: ctx, at: time.Now().Add(storeTimeout)}
	defer bounded.stop()
	if ctx = bounded; !s.hub.files {
		ctx = bounded.start() // another store may only ever look at Err
	}
	hold, err := s.originHold(ctx)
	if err != nil {
		return err
	}
	var offset time.Duration
	err = s.hub.store.Update(ctx, s.key, func(current []byte, clock time.Time) ([]byte, time.Duration, error) {
		if err := s.load(current); err != nil {
			return nil, 0, err
		}
		now := gate.Instant(clock.UnixNano())
		offset = now - localNow()
		if hold > 0 && len(current) == 0 {
			s.scratch.SetHold(hold, now)
		}
		for i := range s.users {
			s.scratch.Attend(&s.users[i].Identity, s.users[i].inFlight, now)
		}
		for _, p := range batch {
			if p.member != nil && !slices.ContainsFunc(s.users, func(u user) bool { return u.ID == p.member.ID }) {
				s.scratch.Attend(p.member, 0, now)
			}
		}
		for _, p := range batch {
			p.inFlight = p.apply(s.scratch, 0, now)
		}
		s.buffer = s.scratch.Encode(s.buffer[:0])
		return s.buffer, s.scratch.Keep(), nil
	})
	if err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.scratch = s.scratch, s.state
	s.record, s.buffer = s.buffer, s.record
	s.diverged, s.offset, s.touched, s.peers = false, offset, localNow(), s.state.Processes()
	for _, p := range batch {
		s.count(p.member, p.inFlight)
	}
	return nil
}

// load reads the stored record into s.scratch, keeping any pause that only this process knows.
func (s *shared) load(current []byte) error {
	if s.scratch == nil {
		s.scratch = new(gate.State)
	}
	err := s.scratch.Decode(current)
	s.mu.Lock() // encoding s.state writes to it, and a waiter may be doing that
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, gate.ErrNewer):
		return store.ErrNewerFormat
	case s.state == nil || localNow()-s.touched > s.state.Keep():
		if err != nil {
			*s.scratch = gate.State{}
		}
	case err != nil, s.diverged && bytes.Equal(current, s.record):
		// The store has lost the record, or nobody has changed it since it went down.
		return s.scratch.Decode(s.state.Encode(nil))
	default:
		s.scratch.Inherit(s.state)
	}
	if s.scratch.Origin == "" {
		s.scratch.Origin = s.origin
	}
	return nil
}

// renewLater keeps the process's lease alive for as long as it has requests in flight.
func (s *shared) renewLater(t *Transport) {
	if len(s.users) == 0 || s.renewal != nil {
		return
	}
	s.renewal = time.AfterFunc(gate.Lease/3, func() {
		s.mu.Lock()
		busy := len(s.users) > 0
		s.renewal = nil
		s.mu.Unlock()
		if busy {
			_ = s.update(context.Background(), changeFunc(func(*gate.State, gate.Instant) {}), nil, t) // the requests themselves report a broken store
		}
	})
}
