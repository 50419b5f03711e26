// Package gate decides when a request may leave. It is pure: one scope's
// [State] and the time go in, and "go" or "not before" comes out. It never
// sleeps, reads no clock and knows no store, so every store runs the same code
// and hours of traffic can be simulated in a moment.
//
// [State.Admit] asks each rule in turn (pause, outage, quotas, configured
// limits, learned pace, ramp, turns) and [State.Observe] tells them how the
// request went. Each rule has a file.
package gate

import (
	"slices"
	"time"
)

// An Instant is a time on the store's clock, counted from the Unix epoch. Zero means never.
type Instant = time.Duration

const (
	// longest keeps sums of instants and waits from overflowing.
	longest = 200 * 365 * 24 * time.Hour
	// memory is how long an idle scope keeps what it has learned.
	memory = 48 * time.Hour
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
	Accepted uint64  // the highest-numbered one that the server has answered properly
	Latency  time.Duration
	Skew     skew

	Pause   Pause
	Hold    Instant // placed by hand
	Backoff backoff
	Ramp    ramp
	Health  health
	Pacer   pacer
	Limits  configured
	Lanes   []lane
	Routes  []routing
	Members []member
	History []closure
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

// Binding is how long after its last change the state may still hold a request back.
func (s *State) Binding() time.Duration {
	until := max(s.Pause.Until, s.Hold, s.Clock)
	for i := range s.Lanes {
		until = max(until, s.Lanes[i].Pause.Until)
		for j := range s.Lanes[i].Quotas {
			until = max(until, s.Lanes[i].Quotas[j].Reset)
		}
	}
	for i := range s.Limits.Rates {
		until = max(until, s.Limits.Rates[i].Log.newest()+s.Limits.Rates[i].Per)
	}
	return until - s.Clock
}

// Keep is how long the record is worth keeping if nothing touches it again.
func (s *State) Keep() time.Duration {
	binding := s.Binding()
	if binding == 0 && s.Pacer.Mode == unlimited && s.Backoff.Served == 0 && len(s.Lanes) == 0 {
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
		from.Until += shift
		into.extend(from)
	}
	if old.Born != s.Born && old.Hold > old.Clock {
		s.Hold = max(s.Hold, old.Hold+shift)
	}
	if old.Pause.Until > old.Clock {
		inherit(&s.Pause, old.Pause)
	}
	for i := range old.Lanes {
		if l := &old.Lanes[i]; l.Pause.Until > old.Clock {
			inherit(&s.lane(l.ID, s.Clock).Pause, l.Pause)
			if len(s.Routes) == 0 {
				s.Routes = slices.Clone(old.Routes)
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
	s.Ramp.restart()
}

func seconds(s float64) time.Duration {
	if s >= longest.Seconds() {
		return longest
	}
	return time.Duration(s * float64(time.Second))
}

func scale(d time.Duration, by float64) time.Duration { return seconds(d.Seconds() * by) }

func clamp[T float64 | time.Duration | int](v, low, high T) T { return max(low, min(v, high)) }
