package gate

import (
	"math"
	"slices"
	"time"
)

const (
	// turnGrace is how long an opening is kept for a line that is due.
	turnGrace = 30 * time.Millisecond
	// precedence is how many turns a line gets for each of one with the next lower priority.
	precedence = 8
	// maxReturn is the furthest that a deferred call's turn is put off.
	maxReturn = time.Hour
)

// A line is one member's requests of one priority that have had to wait for the same meters.
type line struct {
	Member, Lane uint64
	Priority     int
	Due          Instant // when it will ask again; zero if it has nothing waiting
	Contended    Instant // the end of its last wait for capacity
	Turns        float64 // on a scale common to all lines
}

// line returns the request's own, after dropping those that nobody has waited in of late.
func (s *State) line(h *hearing) *line {
	lane := s.Lane(h.Route)
	s.Lines = slices.DeleteFunc(s.Lines, func(l line) bool { return h.now > l.Contended+Lease })
	i := slices.IndexFunc(s.Lines, func(l line) bool { return l.Member == h.Member.ID && l.Lane == lane && l.Priority == h.Priority })
	if i < 0 {
		s.Lines = append(s.Lines[max(len(s.Lines)+1-maxMeters, 0):], line{Member: h.Member.ID, Lane: lane, Priority: h.Priority})
		i = len(s.Lines) - 1
	}
	return &s.Lines[i]
}

// wait puts a request in line or, if it cannot wait that long, gives it a time to come back.
func (s *State) wait(h *hearing, c claim) {
	until := h.now + h.Wait
	if h.Soft || h.Guess || h.affords(h.Wait) {
		l := s.line(h)
		l.Due, l.Contended = until, until
		return
	}
	pace := s.pace(c.endpoint, h.now)
	if c.partition != nil {
		if rate := c.partition.Quotas.Rate(); rate > 0 && (pace == 0 || rate < pace) {
			pace = rate
		}
	}
	if pace > 0 && !h.Job && h.Priority <= 0 {
		turn := clamp(s.Deferred, until, until+maxReturn)
		h.Return, s.Deferred = turn-h.now, turn+seconds(1.02/pace) // with room for the margins
	}
}

// takeTurn holds a request back while a line that has had fewer turns is due. It
// applies only while capacity is short, and keeps an opening only briefly, so a
// member that has died or is slow to come costs the others little.
func (s *State) takeTurn(h *hearing, c claim) {
	if len(s.Lines) == 0 {
		return
	}
	own, now := s.line(h), h.now
	// At high rates, taking turns one by one would cost more in wake-ups than it is worth.
	slack := 1 + s.pace(c.endpoint, now)/20
	for i := range s.Lines {
		if s.Lines[i].Lane == own.Lane {
			own.Turns = max(own.Turns, s.Lines[i].Turns-slack-2) // turns that a line did not want are not saved up
		}
	}
	for i := range s.Lines {
		o, lead := &s.Lines[i], slack
		if o.Priority > own.Priority {
			lead = 0
		}
		due := o.Due != 0 && o.Due <= now+h.poll && now < min(o.Due, o.Contended)+turnGrace
		if due && o != own && o.Lane == own.Lane && o.Turns+lead <= own.Turns {
			if h.await(time.Millisecond, BasisTurn, true); h.Wait > 0 {
				own.Due, own.Contended = now, max(own.Contended, now-turnGrace)
				return
			}
		}
	}
	own.Turns, own.Due = own.Turns+math.Pow(precedence, -float64(h.Priority)), 0
	if h.Behind > 0 {
		own.Due = now
	}
}
