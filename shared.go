package heed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/store"
)

const (
	scopeKeyPrefix = "scope/"
	storeTimeout   = 3 * time.Second
)

// A shared is one scope as this process knows it: a copy of the gate's state,
// kept in step with the store, and the lines of requests waiting on it.
type shared struct {
	hub          *hub
	name, origin string
	refs         atomic.Int32

	// mu guards the rest. It is not held while the store is being asked.
	mu       sync.Mutex
	state    *gate.State
	record   []byte        // state as the store has it
	diverged bool          // state has changed since, while the store was down
	offset   time.Duration // the store's clock less this process's
	touched  gate.Instant  // by this process's clock
	peers    int           // the other members when the store was last reached
	users    []user
	lines    []*line
	routing  uint64 // which routes shared a lane when the lines were last sorted
	renewal  *time.Timer

	// One goroutine at a time takes all the pending changes to the store together.
	syncing bool
	pending []*pendingChange
	scratch *gate.State
	buffer  []byte
}

// A user is a job in this process, and its requests in flight.
type user struct {
	gate.Identity
	inFlight int
}

// A change is something done to a scope's state. It may be applied more than
// once, and only the last time counts. It returns the requests that it put in
// flight, or minus those that it took out.
type change interface {
	apply(state *gate.State, peers int, now gate.Instant) (inFlight int)
}

type changeFunc func(state *gate.State, now gate.Instant)

func (f changeFunc) apply(state *gate.State, _ int, now gate.Instant) int {
	f(state, now)
	return 0
}

type pendingChange struct {
	change
	member   *gate.Identity
	inFlight int
	err      error
	turn     chan bool // true when it is done, false when its goroutine is to sync
}

func (s *shared) close() { s.refs.Add(-1) }

// update applies c for everyone who shares the scope. member is who it counts
// for, or nil. The error is one that waiting will not cure: while a store is
// down, the process goes on with its own copy.
func (s *shared) update(c change, member *gate.Identity, t *Transport) error {
	s.mu.Lock()
	if s.hub.store == nil {
		s.applyLocally(c, member, 0)
		s.mu.Unlock()
		return nil
	}
	p := &pendingChange{change: c, member: member}
	s.pending = append(s.pending, p)
	if s.syncing {
		p.turn = make(chan bool, 1)
		s.mu.Unlock()
		if done := <-p.turn; done {
			return p.err
		}
		s.mu.Lock()
	}
	s.syncing = true
	if s.refs.Load() > 1 {
		// A file is updated without blocking, so on a busy processor nobody would get to join the batch.
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
	}
	batch := s.pending
	s.pending = nil
	s.mu.Unlock()

	s.sync(batch, t)

	s.mu.Lock()
	if s.syncing = len(s.pending) > 0; s.syncing {
		s.pending[0].turn <- false
	}
	s.renewLater(t)
	s.mu.Unlock()
	for _, other := range batch {
		if other != p {
			other.turn <- true
		}
	}
	return p.err
}

func (s *shared) applyLocally(c change, member *gate.Identity, peers int) {
	now := localNow()
	if s.state == nil || now-s.touched > time.Hour && now-s.touched > s.state.Keep() {
		s.state = &gate.State{Origin: s.origin}
	}
	s.touched = now
	now += s.offset
	for i := range s.users {
		s.state.Attend(&s.users[i].Identity, s.users[i].inFlight, now)
	}
	s.count(member, c.apply(s.state, peers, now))
}

// count keeps this process's own tally of what it has in flight.
func (s *shared) count(member *gate.Identity, inFlight int) {
	if inFlight == 0 {
		return
	}
	i := slices.IndexFunc(s.users, func(u user) bool { return u.ID == member.ID })
	if i < 0 {
		i, s.users = len(s.users), append(s.users, user{Identity: *member})
	}
	if s.users[i].inFlight += inFlight; s.users[i].inFlight == 0 {
		s.users = slices.Delete(s.users, i, i+1)
	}
	if inFlight < 0 {
		s.nudge()
	}
}

// sync applies a batch of changes in one update of the store, or to the process's copy if that fails.
func (s *shared) sync(batch []*pendingChange, t *Transport) {
	if s.state == nil || s.diverged {
		s.reconcile()
	}
	defer s.reconcile()
	var err error
	if s.hub.down.Load() {
		s.hub.probe(scopeKeyPrefix+s.name, func() {
			t.emit(nil, Event{Kind: EventStore, Level: slog.LevelInfo, Message: "the store is back, and waits are shared again"})
		})
	} else if err = s.write(batch); err == nil {
		return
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
}

// write applies a batch to the stored record. Only the syncing goroutine
// changes the fields that it reads, so it needs the lock only to publish.
func (s *shared) write(batch []*pendingChange) error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	var offset time.Duration
	err := s.hub.store.Update(ctx, scopeKeyPrefix+s.name, func(current []byte, clock time.Time) ([]byte, time.Duration, error) {
		if err := s.load(current); err != nil {
			return nil, 0, err
		}
		now := gate.Instant(clock.UnixNano())
		offset = now - localNow()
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
		return bytes.Clone(s.buffer), s.scratch.Keep(), nil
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
			_ = s.update(changeFunc(func(*gate.State, gate.Instant) {}), nil, t) // the requests themselves report a broken store
		}
	})
}

func (s *shared) droppable(crowded bool, now gate.Instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch idle := now - s.touched; {
	case s.state == nil || idle > s.state.Keep():
		return true
	case s.hub.store != nil:
		return crowded && !s.diverged || idle > max(time.Minute, s.state.Binding())
	default:
		return crowded && idle >= s.state.Binding()
	}
}
