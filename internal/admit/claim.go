package admit

import (
	"context"
	"errors"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/watch"
)

// A Claim is what a call asks for, and how long it will wait for that.
type Claim struct {
	gate.Request
	Bounds
	// Workers, unless nil, is the pool that it needs one of.
	Workers *Workers
	// Proxy, unless nil, is the outgoing proxy's scope, which must be open too.
	Proxy *Scope
	// Kind keeps it out of the lines of calls with other settings. It is comparable.
	Kind any
	// Watched says that its observer must hear of a wait even while it is behind others.
	Watched bool
	// First puts it at the head of its line.
	First bool
	// Own, unless nil, is a wait that this call alone sits out first. Acquire clears it.
	Own *gate.Decision
}

// Bounds apply to every wait of a call.
type Bounds struct {
	Longest  time.Duration // any single wait
	Deadline time.Time     // the latest end of one, unless zero
	Began    time.Time     // when the call first had to wait
	Stop     <-chan struct{}
}

// Fits reports whether the call can sit out a wait that ends at until.
func (b *Bounds) Fits(until, now time.Time) bool {
	return !until.After(now) || until.Sub(now) <= b.Longest && (b.Deadline.IsZero() || !until.After(b.Deadline))
}

func (b *Bounds) overdue(now time.Time) bool { return !b.Deadline.IsZero() && !now.Before(b.Deadline) }

// noPatience is the least that can be given, since the gate takes zero for any.
const noPatience time.Duration = 1

// patience is the longest wait that fits from now.
func (b *Bounds) patience() time.Duration {
	if b.Deadline.IsZero() {
		return max(b.Longest, noPatience)
	}
	return max(min(b.Longest, time.Until(b.Deadline)), noPatience)
}

// softAllowance is how long even an impatient call waits for a reply that would let it go.
const softAllowance = 5 * time.Second

// allow reports whether the call can wait as d says. moved is when its line last did.
func (c *Claim) allow(d gate.Decision, moved, now time.Time) bool {
	if c.Began.IsZero() {
		c.Began = now
	}
	switch waited := now.Sub(c.Began); {
	case d.Outage > 0 && min(d.Outage, waited)+d.Wait > c.Longest:
		return false // the probes of one outage count as one wait
	case d.Guess:
		return !c.Job || !c.overdue(now) // it has been fitted to the call's patience
	case d.Soft:
		return min(now.Sub(moved), waited) <= max(c.Longest, softAllowance) && !c.overdue(now)
	}
	return c.Fits(now.Add(d.Wait), now)
}

// ErrStopped ends a wait whose [Bounds.Stop] was closed.
var ErrStopped = errors.New("heed: stopped before the next attempt")

func (b *Bounds) interrupted(ctx context.Context) error {
	if err := ctx.Err(); err != nil || b.Stop == nil {
		return err
	}
	select {
	case <-b.Stop:
		return ErrStopped
	default:
		return nil
	}
}

// A Denial reports a wait that does not fit or, if its Stop is set, that would not help.
type Denial watch.Wait

func (d *Denial) Error() string { return d.Scope + " is closed: " + d.Basis }
