package gate

import (
	"slices"
	"time"
)

// Lease is how long a member counts without being heard from. A process
// with requests in flight renews it through [State.Attend].
const Lease = 6 * time.Second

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
	Due      Instant // the end of its last wait

	Uncertain int     // its writes lost as probes
	Outage    Instant // in the outage that began then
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
