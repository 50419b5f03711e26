package gate

import "time"

// A Pause is a wait that holds everyone in a scope or lane.
type Pause struct {
	Until    Instant
	Basis    string
	Source   string
	Conflict bool
}

func announced(o *Outcome, now Instant) Pause {
	v := o.Verdict
	return Pause{Until: now + min(v.Wait, longest), Basis: v.Basis, Source: o.Source, Conflict: v.Conflict}
}

// extend takes the longer of two pauses: nothing that arrives later shortens one.
func (p *Pause) extend(to Pause) {
	if to.Until > p.Until {
		*p = to
	}
}

func (p *Pause) check(d *Decision, now Instant) {
	if d.until(p.Until, now, p.Basis, p.Source); p.Until-now == d.Wait {
		d.Conflict = p.Conflict
	}
}

const (
	// firstBackoff, doubled up to maxBackoff, passes a minute at the eighth refusal.
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// maxServed is how many announced waits may end in another refusal.
	maxServed = 10
)

// backoff counts the episodes of refusal since the last success.
type backoff struct {
	Episode uint64 // never reset: it tells requests sent before a pause from those sent after
	By      uint64 // the number of the request that began the latest
	Steps   int    // those without a hint
	Served  int    // those with one
	Last    time.Duration
}

// step returns the next wait for a refusal that gave no hint. second, unless it
// is zero, is where to go on from when the first wait was a forecast that just missed.
func (b *backoff) step(first, second time.Duration) time.Duration {
	switch b.Steps++; {
	case b.Steps == 1:
		b.Last = first
	case b.Steps == 2 && second > 0:
		b.Last = min(2*b.Last, 2*second)
	case b.Steps == 4:
		// A fast scope starts from milliseconds, and must still outlast a minute in good time.
		b.Last = max(2*b.Last, firstBackoff)
	default:
		b.Last = min(2*b.Last, max(maxBackoff, b.Last, 4*second))
	}
	return b.Last
}

func (b *backoff) stuck() bool { return b.Served > maxServed }

// Refuse pauses a scope that is only ever paused and never paced, such as a
// proxy's. It reports whether the refusal began a new wait.
func (s *State) Refuse(o *Outcome, now Instant) (episode bool) {
	now = s.tick(now)
	episode = now >= s.Pause.Until
	switch {
	case o.Verdict.HasWait && o.Verdict.Wait > 0:
		s.Pause.extend(announced(o, now))
	case episode:
		if now-s.Pause.Until > max(s.Backoff.Last, time.Second) {
			s.Backoff.Steps = 0
		}
		s.Pause = Pause{Until: now + s.Backoff.step(firstBackoff, 0), Basis: BasisBackoff, Source: o.Source}
	}
	s.LastSend = now
	return episode
}
