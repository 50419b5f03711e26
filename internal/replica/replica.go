// Package replica keeps this process's copy of a scope in step with the store.
// With no store the copy is the truth. While a store is down, the copy serves until it is back.
package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
)

// A Replica is one scope's state as this process knows it.
type Replica struct {
	Link         *Link
	Name, Origin string
	// Callers counts those who are using it.
	Callers atomic.Int32

	// mu guards the rest. It is not held while the store is being asked.
	mu       sync.Mutex
	state    *gate.State
	record   []byte        // state as the store has it
	diverged bool          // state has changed since, while the store was down
	offset   time.Duration // the store's clock less this process's
	touched  gate.Instant  // by this process's clock
	peers    int           // the members when the store was last reached
	users    []user
	timer    *time.Timer // see refreshIn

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

// A Change is something done to a scope's state. It may be applied more than
// once, and only the last time counts. peers is as in [gate.Request]. It returns
// the requests that it put in flight, or minus those that it took out.
type Change interface {
	Apply(state *gate.State, peers int, now gate.Instant) (inFlight int)
}

// A ChangeFunc is a change that concerns no request in flight.
type ChangeFunc func(state *gate.State, now gate.Instant)

// Apply implements [Change].
func (f ChangeFunc) Apply(state *gate.State, _ int, now gate.Instant) int {
	f(state, now)
	return 0
}

// Update applies c for everyone who shares the scope. member is who it counts
// for, or nil. The error is ctx's, or one that waiting will not cure.
//
// If ctx ends first, c is still applied, later and in its order, so the caller must not then read what c writes.
func (r *Replica) Update(ctx context.Context, c Change, member *gate.Identity) error {
	if r.Link.Store != nil {
		return r.enqueue(ctx, &pendingChange{Change: c, member: member})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.applyLocally(c, member, 0)
	return nil
}

// View shows the copy to look, which must not change it, unless there is none yet.
func (r *Replica) View(look func(*gate.State)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state != nil {
		look(r.state)
	}
}

// Copy returns a state to try things on and the time on its clock, or nil.
func (r *Replica) Copy() (*gate.State, gate.Instant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := new(gate.State)
	if r.state == nil || state.Decode(r.state.Encode(nil)) != nil {
		return nil, 0
	}
	return state, Now() + r.offset
}

func (r *Replica) applyLocally(c Change, member *gate.Identity, peers int) {
	now := Now()
	if r.state == nil || now-r.touched > time.Hour && r.expired(now) {
		r.state = &gate.State{Origin: r.Origin}
	}
	r.touched = now
	now += r.offset
	r.attend(r.state, now)
	r.count(member, c.Apply(r.state, peers, now))
}

func (r *Replica) expired(now gate.Instant) bool {
	return r.state == nil || now-r.touched > r.state.Keep()
}

func (r *Replica) attend(state *gate.State, now gate.Instant) {
	for i := range r.users {
		state.Attend(&r.users[i].Identity, r.users[i].inFlight, now)
	}
}

func (r *Replica) user(member *gate.Identity) int {
	return slices.IndexFunc(r.users, func(u user) bool { return u.ID == member.ID })
}

// count keeps this process's own tally of what it has in flight.
func (r *Replica) count(member *gate.Identity, inFlight int) {
	if inFlight == 0 {
		return
	}
	i := r.user(member)
	if i < 0 {
		i, r.users = len(r.users), append(r.users, user{Identity: *member})
	}
	if r.users[i].inFlight += inFlight; r.users[i].inFlight == 0 {
		r.users = slices.Delete(r.users, i, i+1)
	}
}

// Droppable reports whether the copy has nothing to remember, or the store
// remembers it. Where memory is crowded, only a wait is worth remembering.
func (r *Replica) Droppable(crowded bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch now := Now(); {
	case r.Callers.Load() > 0:
		return false
	case r.expired(now):
		return true
	case r.Link.Store != nil:
		return crowded && !r.diverged || now-r.touched > max(time.Minute, r.state.Binding())
	default:
		return crowded && now-r.touched >= r.state.Binding()
	}
}

// Leave tells the store that this process has left the scope, unless it is still in use or its lease has run out.
func (r *Replica) Leave() error {
	r.mu.Lock()
	leased := r.state != nil && r.state.Processes() > 0 && Now()-r.touched <= gate.Lease
	r.mu.Unlock()
	if !leased || r.Callers.Load() > 0 || r.Link.Store == nil {
		return nil
	}
	self := &r.Link.self
	return r.Update(context.Background(), ChangeFunc(func(state *gate.State, _ gate.Instant) { state.Leave(self.Host, self.PID) }), nil)
}
