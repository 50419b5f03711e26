package gate

import (
	"slices"
	"time"
)

const (
	// Lease is how long a member counts without being heard from. A process
	// with requests in flight renews it through [State.Attend].
	Lease = 6 * time.Second
	// turnGrace is how long an opening is kept for a member that is due.
	turnGrace = 30 * time.Millisecond
)

// An Identity names one job in one process.
type Identity struct {
	ID   uint64
	Host string
	PID  int
	Job  string
}

type member struct {
	Identity
	Seen     Instant
	InFlight int
	Waiting  int

	Lane      uint64  // where it last asked to go
	Due       Instant // when it will ask again; zero if it has nothing waiting
	Contended Instant // the end of its last wait for capacity
	Turns     float64 // requests admitted, on a scale common to all members
	Uncertain int     // its writes lost as probes in this outage
}

func (s *State) member(id uint64) *member {
	for i := range s.Members {
		if s.Members[i].ID == id {
			return &s.Members[i]
		}
	}
	return nil
}

// attend drops the members whose lease has run out, and renews id's.
func (s *State) attend(id *Identity, now Instant) *member {
	m := s.member(id.ID)
	if m != nil {
		m.Seen = now
		if len(s.Members) == 1 {
			return m
		}
	}
	s.Members = slices.DeleteFunc(s.Members, func(m member) bool { return now-m.Seen > Lease })
	if m = s.member(id.ID); m == nil {
		s.Members = append(s.Members, member{Identity: *id, Seen: now})
		m = &s.Members[len(s.Members)-1]
	}
	return m
}

// Attend renews a member's lease, and sets its count of requests in flight to
// the process's own, which mends any update that the store lost.
func (s *State) Attend(id *Identity, inFlight int, now Instant) {
	s.attend(id, s.tick(now)).InFlight = inFlight
}

// Leave removes a process's idle members, and with them the limits that only they had configured.
func (s *State) Leave(host string, pid int) {
	s.Members = slices.DeleteFunc(s.Members, func(m member) bool {
		leaves := m.Host == host && m.PID == pid && m.InFlight == 0
		if leaves {
			s.Limits.leave(m.ID)
		}
		return leaves
	})
}

// Release gives back the concurrency slot that t holds.
func (s *State) Release(t *Ticket) {
	if m := s.member(t.member); m != nil && m.InFlight > 0 {
		m.InFlight--
	}
}

// Processes counts those that were using the scope when it was last updated.
func (s *State) Processes() int { return len(s.Members) }

func (s *State) inFlight() (n int) {
	for i := range s.Members {
		n += s.Members[i].InFlight
	}
	return n
}

// checkTurn holds m back while a member that has had fewer turns is due. It
// applies only while capacity is short, and keeps an opening only briefly, so a
// member that has died or is slow to come costs the others little.
func (s *State) checkTurn(d *Decision, m *member, now Instant) {
	if len(s.Members) == 1 {
		return
	}
	// At high rates, taking turns one by one would cost more in wake-ups than it is worth.
	slack := 1 + s.pace(now)/20
	for i := range s.Members {
		// Turns that a member did not want are not saved up.
		m.Turns = max(m.Turns, s.Members[i].Turns-slack-2)
	}
	for i := range s.Members {
		o := &s.Members[i]
		due := o.Due != 0 && o.Due <= now+s.pollTime() && now < o.Due+turnGrace && now < o.Contended+turnGrace
		if due && o.Lane == m.Lane && o.Turns+slack <= m.Turns {
			d.poll(time.Millisecond, BasisTurn)
			return
		}
	}
}

func (m *member) serve(behind int, now Instant) {
	m.InFlight++
	m.Turns++
	m.Waiting, m.Due = behind, 0
	if behind > 0 {
		m.Due = now
	}
}
