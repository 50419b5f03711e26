package gate

import "time"

// A Snapshot is a state as a person would want it described. Times are from now.
type Snapshot struct {
	Idle        time.Duration
	Pause       Decision
	Hold        time.Duration
	Outage      time.Duration // how long it has lasted; zero for none
	Quotas      []QuotaSnapshot
	Rates       []Rate
	Concurrency int
	Learned     float64
	Users       []User
}

// A QuotaSnapshot is what is left of one quota.
type QuotaSnapshot struct {
	Lane, Name  string
	Model       uint64
	Limit, Left float64
	Reset       time.Duration
}

// A User is a member and what it is doing.
type User struct {
	Identity
	InFlight, Waiting int
}

// Describe returns a snapshot of the state.
func (s *State) Describe(now Instant) Snapshot {
	now = s.tick(now)
	snap := Snapshot{Idle: now - max(s.LastSend, s.Born), Hold: max(s.Hold-now, 0), Learned: s.Pacer.rate()}
	s.Pause.check(&snap.Pause, now)
	if s.Health.down() {
		snap.Outage = max(now-s.Health.Since, 1)
	}
	for i := range s.Lanes {
		l := &s.Lanes[i]
		if l.ID == 0 || len(s.Lanes) == 1 {
			if d := s.closed(l, l.price(Cost{}), false, now); !d.Soft && d.Basis != BasisHold {
				snap.Pause = d
			}
		}
		for j := range l.Quotas {
			q := &l.Quotas[j]
			q.advance(0, now)
			left := QuotaSnapshot{Lane: l.Name, Name: q.Name, Limit: q.Limit, Left: max(q.Left, 0)}
			if left.Reset = max(q.Reset, l.Pause.Until) - now; left.Reset < 0 {
				left.Reset = 0
			}
			if l.PerModel {
				left.Model = l.ID
			}
			snap.Quotas = append(snap.Quotas, left)
		}
	}
	for i := range s.Limits.Rates {
		if r := &s.Limits.Rates[i]; now <= r.Wanted+r.Per {
			snap.Rates = append(snap.Rates, r.Rate)
		}
	}
	if now < s.Limits.Wanted {
		snap.Concurrency = s.Limits.Concurrency
	}
	for _, m := range s.Members {
		if now-m.Seen <= Lease {
			snap.Users = append(snap.Users, User{m.Identity, m.InFlight, m.Waiting})
		}
	}
	return snap
}
