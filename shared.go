package heed

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
)

// A shared is one scope as this process knows it: a copy of the gate's state,
// kept in step with the store, and the lines of requests waiting on it.
type shared struct {
	hub          *hub
	name, origin string
	key          string // of its record in the store
	refs         atomic.Int32
	http1        atomic.Bool // the last reply to a write came over HTTP/1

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

func (s *shared) close() { s.refs.Add(-1) }

// update applies c for everyone who shares the scope. member is who it counts
// for, or nil. The error is one that waiting will not cure: while a store is
// down, the process goes on with its own copy.
//
// If ctx ends first, c is still applied, later and in its order, so after an
// error the caller must not read what c writes.
func (s *shared) update(ctx context.Context, c change, member *gate.Identity, t *Transport) error {
	if s.hub.store != nil {
		return s.enqueue(ctx, &pendingChange{change: c, member: member}, t)
	}
	s.mu.Lock()
	s.applyLocally(c, member, 0)
	s.mu.Unlock()
	return nil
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
