package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/store"
)

const (
	// cancelGrace is how long a cancelled call still waits for the store. It is
	// enough for a healthy one to have the call's last news before the process exits.
	cancelGrace = 50 * time.Millisecond
	// putOffFor is how long a change that can wait does so for another to go with.
	putOffFor = 10 * time.Millisecond
)

type pendingChange struct {
	Change
	member   *gate.Identity
	inFlight int
	err      error
	done     chan struct{} // nil if its own goroutine is syncing, or has not waited
	putOff   gate.Instant  // when, by this process's clock, or zero
}

// PutOff leaves c to go with the next update, if this process is the scope's only user, and reports whether it did.
func (r *Replica) PutOff(c Change, member *gate.Identity) bool {
	if r.Link.Store == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.peers != 1 || r.diverged {
		return false
	}
	if r.pending = append(r.pending, &pendingChange{Change: c, member: member, putOff: Now()}); len(r.pending) == 1 {
		r.refreshIn(putOffFor)
	}
	return true
}

// age is how long ago the change came about. It is bounded, since the gate takes a long step back for a clock that was set.
func (p *pendingChange) age() time.Duration {
	if p.putOff == 0 {
		return 0
	}
	return min(Now()-p.putOff, 10*putOffFor)
}

// enqueue returns once p has been applied, or ctx has ended.
func (r *Replica) enqueue(ctx context.Context, p *pendingChange) error {
	r.mu.Lock()
	idle := !r.syncing
	// A remote update that is cut short may or may not have been stored, so a call that can be cancelled leaves it to another goroutine.
	itself := idle && (r.Link.files || ctx.Done() == nil)
	if !itself {
		p.done = make(chan struct{})
	}
	r.pending, r.syncing = append(r.pending, p), true
	r.mu.Unlock()

	if itself && r.syncPending(ctx) || idle && !itself {
		go r.drain()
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
		return ctx.Err()
	}
}

func (r *Replica) drain() {
	for more := true; more; {
		more = r.syncPending(context.Background())
	}
}

// syncPending takes the pending changes to the store, and reports whether any are left.
func (r *Replica) syncPending(ctx context.Context) (more bool) {
	if r.Callers.Load() > 1 {
		// A file is updated without blocking, so on a busy processor nobody would get to join the batch.
		runtime.Gosched()
	}
	r.mu.Lock()
	batch := r.pending
	r.pending = nil
	r.mu.Unlock()

	applied := r.sync(ctx, batch)

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range batch {
		if applied && p.done != nil {
			close(p.done)
		} else if !applied && p.done == nil {
			p.done = make(chan struct{})
		}
	}
	if !applied { // another goroutine takes the batch over
		r.pending = append(batch, r.pending...)
	}
	if r.syncing = len(r.pending) > 0; len(r.users) > 0 {
		r.refreshIn(gate.Lease / 3)
	}
	return r.syncing
}

// sync applies a batch of changes in one update of the store, or to the
// process's copy if that fails. It reports false if ctx ended before either.
func (r *Replica) sync(ctx context.Context, batch []*pendingChange) bool {
	if r.state == nil || r.diverged {
		r.reconcile()
	}
	defer r.reconcile()
	var err error
	if r.Link.up(keyPrefix + r.Name) {
		if err = r.exchange(ctx, batch); err == nil || errors.Is(err, ctx.Err()) {
			return err == nil
		} else if curable(err) {
			r.Link.fail(err)
		}
	}
	// A store that is full still has the waits that were put on record before.
	if curable(err) && !r.Link.unreadable.Load() && r.exchange(ctx, nil) != nil {
		r.Link.unreadable.Store(true)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.diverged = true
	for _, p := range batch {
		if !curable(err) {
			p.err = fmt.Errorf("heed: the state of %s: %w", r.Name, err)
		}
		r.applyLocally(p.Change, p.member, max(r.peers, 1))
	}
	return true
}

// exchange applies a batch to the stored record, and takes the result for the copy. With
// no batch it only reads. Nobody but the syncing goroutine changes the fields that it looks at.
func (r *Replica) exchange(ctx context.Context, batch []*pendingChange) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	hold, err := r.originHold(ctx)
	if err != nil {
		return err
	}
	var offset time.Duration
	err = r.Link.Store.Update(ctx, keyPrefix+r.Name, func(current []byte, clock time.Time) ([]byte, time.Duration, error) {
		now := gate.Instant(clock.UnixNano())
		offset = now - Now()
		if err := r.load(current, offset); err != nil {
			return nil, 0, err
		}
		if hold > 0 && len(current) == 0 {
			r.scratch.SetHold(hold, now)
		}
		if batch == nil {
			r.buffer = append(r.buffer[:0], current...)
			return nil, 0, nil
		}
		first := now - batch[0].age() // the state's clock never goes back
		r.attend(r.scratch, first)
		for _, p := range batch {
			if p.member != nil && r.user(p.member) < 0 {
				r.scratch.Attend(p.member, 0, first)
			}
		}
		for _, p := range batch {
			p.inFlight = p.Apply(r.scratch, 0, now-p.age())
		}
		r.buffer = r.scratch.Encode(r.buffer[:0])
		return r.buffer, r.scratch.Keep(), nil
	})
	if err != nil {
		return err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.state, r.scratch = r.scratch, r.state
	r.record, r.buffer = r.buffer, r.record
	r.diverged, r.offset, r.touched, r.peers = false, offset, Now(), r.state.Processes()
	for _, p := range batch {
		r.count(p.member, p.inFlight)
	}
	return nil
}

// load reads the stored record into r.scratch, keeping any pause that only this process knows.
func (r *Replica) load(current []byte, offset time.Duration) error {
	if r.scratch == nil {
		r.scratch = new(gate.State)
	}
	err := r.scratch.Decode(current)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.diverged { // the copy went by an estimate of the store's clock, or by this process's own
		r.state.Drift += r.offset - offset
		r.offset = offset
	}
	switch {
	case errors.Is(err, gate.ErrNewer):
		return store.ErrNewerFormat
	case r.expired(Now()):
		if err != nil {
			*r.scratch = gate.State{}
		}
	case err != nil, r.diverged && bytes.Equal(current, r.record):
		// The store has lost the record, or nobody has changed it since it went down.
		return r.scratch.Decode(r.state.Encode(nil))
	default:
		r.scratch.Inherit(r.state)
	}
	if r.scratch.Origin == "" {
		r.scratch.Origin = r.Origin
	}
	return nil
}

// originHold returns what is left of a hold on the scope's origin, if the scope may be new to the store.
func (r *Replica) originHold(ctx context.Context) (hold time.Duration, err error) {
	if r.Name == r.Origin || r.Origin == "" || !r.expired(Now()) {
		return 0, nil
	}
	err = r.Link.Store.Update(ctx, keyPrefix+r.Origin, func(current []byte, now time.Time) ([]byte, time.Duration, error) {
		var origin gate.State
		if hold = 0; origin.Decode(current) == nil {
			hold = origin.Describe(gate.Instant(now.UnixNano())).Hold
		}
		return nil, 0, nil
	})
	return hold, err
}

// refreshIn sets when the store is next updated if nothing else does that.
func (r *Replica) refreshIn(d time.Duration) {
	if r.timer == nil {
		r.timer = time.AfterFunc(d, r.refresh)
	} else {
		r.timer.Reset(d)
	}
}

// refresh renews the lease of a process that has requests in flight, and takes along what was put off.
func (r *Replica) refresh() {
	r.mu.Lock()
	busy := len(r.users) > 0
	r.mu.Unlock()
	if busy {
		_ = r.Update(context.Background(), ChangeFunc(func(*gate.State, gate.Instant) {}), nil) // the requests themselves report a broken store
	}
}
