// Package gate decides when a request may leave. It is pure: one scope's
// [State] and the time go in, and "go" or "not before" comes out. It never
// sleeps, reads no clock and knows no store, so every store runs the same code
// and hours of traffic can be simulated in a moment.
//
// A request claims three things: its scope, its endpoint's meter and its
// partition's meter. [State.Admit] asks each for the facts that hold it (waits,
// spent quotas, configured limits) and then for heed's guesses (a learned pace,
// the ramp). [State.Observe] tells them how the request went.
package gate

import (
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/learn"
)

// An Instant is a time on the store's clock, counted from the Unix epoch. Zero means never.
type Instant = time.Duration

const (
	// longest keeps sums of instants and waits from overflowing.
	longest = 200 * 365 * 24 * time.Hour
	// memory is how long an idle scope keeps what it has learned.
	memory = learn.Memory
)

// State is everything that the users of one scope share. The zero value is a cold scope.
type State struct {
	Origin string
	// Born tells this record from an earlier one of the same scope, whose
	// tickets mean nothing here. Forgotten is when one was dropped on purpose.
	Born, Forgotten Instant
	// Clock is the latest time seen, and Drift what is added to the store's
	// clock to make up for its having been set back.
	Clock Instant
	Drift time.Duration

	Admitted uint64  // requests so far, which numbers them
	LastSend Instant // of the latest

	// These hold every request in the scope.
	Pause   Pause
	Hold    Instant // placed by hand
	Limits  configured
	Members []member

	// Common is the meter of every endpoint that is not among Endpoints.
	Common     meter
	Endpoints  []meter
	Partitions []meter
	Routes     routes

	traffic
}

// traffic is what the scope's requests have shown, apart from limits.
type traffic struct {
	Accepted uint64 // the highest-numbered request that the server has answered properly
	Latency  time.Duration
	Health   health
	Broken   []brokenEndpoint
	Evidence evidence
	Lines    []line
	Deferred Instant // when the next deferred call is to come back
	History  []closure
	// Successes are when some of the accepted requests left.
	Successes []Instant
}

// tick turns the store's time into the state's, which never goes back.
func (s *State) tick(now Instant) Instant {
	now += s.Drift
	// Hosts that estimate a shared clock disagree by a little. Making up for
	// that would run the clock fast, so only a real step is made up for.
	if back := s.Clock - now; back > time.Second {
		s.Drift += back
	}
	s.Clock = max(s.Clock, now)
	if s.Born == 0 {
		s.Born = s.Clock
	}
	return s.Clock
}

// Binding is how long after its last change a fact may still hold a request
// back: a pause, a hold, a spent quota or a configured rate.
func (s *State) Binding() time.Duration {
	until := max(s.Pause.Until, s.Hold, s.Clock)
	for m := range s.meters {
		until = max(until, m.Pause.Until)
	}
	for i := range s.Limits.Rates {
		until = max(until, s.Limits.Rates[i].Log.Newest()+s.Limits.Rates[i].Per)
	}
	return until - s.Clock
}

// Keep is how long the record is worth keeping if nothing touches it again.
func (s *State) Keep() time.Duration {
	binding := s.Binding()
	if binding == 0 && s.Common.Served == 0 && len(s.Endpoints)+len(s.Partitions) == 0 && s.Common.Learner.Rate() == 0 {
		return time.Hour // nothing was learned: a crawl of many hosts should leave little behind
	}
	return binding + memory
}

// Inherit keeps the pauses that an older copy of the state knows and s does
// not, because the store lost them or could not be reached.
func (s *State) Inherit(old *State) {
	shift := s.Drift - old.Drift
	if old.Clock+shift <= s.Forgotten {
		return
	}
	inherit := func(into *Pause, from Pause) {
		if from.Until > old.Clock {
			from.Until += shift
			into.extend(from)
		}
	}
	if old.Born != s.Born && old.Hold > old.Clock {
		s.Hold = max(s.Hold, old.Hold+shift)
	}
	inherit(&s.Pause, old.Pause)
	inherit(&s.Common.Pause, old.Common.Pause)
	for i := range old.Endpoints {
		if m := find(s.Endpoints, old.Endpoints[i].ID); m != nil {
			inherit(&m.Pause, old.Endpoints[i].Pause)
		} else {
			inherit(&s.Pause, old.Endpoints[i].Pause)
		}
	}
	for i := range old.Partitions {
		if m := &old.Partitions[i]; m.Pause.Until > old.Clock {
			inherit(&s.meter(&s.Partitions, m.ID, s.Clock).Pause, m.Pause)
			if len(s.Routes.Known) == 0 {
				s.Routes = routes{Named: old.Routes.Named, Known: slices.Clone(old.Routes.Known)}
			}
		}
	}
}

// Forget drops all that is known, a server's wait included.
func (s *State) Forget(now Instant) {
	now = s.tick(now)
	*s = State{Origin: s.Origin, Born: now, Forgotten: now, Clock: now, Drift: s.Drift, Members: s.Members}
}

// SetHold holds the scope for d, or lifts the hold if d is zero.
func (s *State) SetHold(d time.Duration, now Instant) {
	now = s.tick(now)
	s.Hold = 0
	if d > 0 {
		s.Hold = now + min(d, longest)
	}
	s.Common.Ramp.cool()
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s, longest.Seconds()) * float64(time.Second))
}

func clamp[T float64 | time.Duration | int](v, low, high T) T { return max(low, min(v, high)) }
