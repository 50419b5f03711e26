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
	snap := Snapshot{Idle: now - max(s.LastSend, s.Born), Hold: max(s.Hold-now, 0), Learned: s.Common.Learner.Rate()}
	if s.Health.down() {
		snap.Outage = max(now-s.Health.Since, 1)
	}
	h := s.hear(&Request{}, now)
	h.fact(s.Pause)
	h.fact(s.Common.Pause)
	for i := range s.Partitions {
		p := &s.Partitions[i]
		if p.ID == 0 || len(s.Partitions) == 1 {
			h.fact(p.Pause)
			s.checkQuotas(&h, &p.Quotas)
		}
		for j := range p.Quotas.Quotas {
			q := &p.Quotas.Quotas[j]
			left := QuotaSnapshot{Lane: p.Name, Name: q.Name, Limit: q.Limit, Left: max(q.Left(now), 0), Reset: max(q.Reset-now, p.Pause.Until-now, 0)}
			if p.PerModel {
				left.Model = p.ID
			}
			snap.Quotas = append(snap.Quotas, left)
		}
	}
	if !h.Soft && !h.Guess {
		snap.Pause = h.Decision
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
