package learn

// slots is a guess at how many requests may be in flight. A test sends more.
type slots struct {
	account
	most, trying int
}

func (s *slots) on() bool { return s.most > 0 }

// testing reports whether a request with so many in flight beside it is over the guess.
func (s *slots) testing(beside int) bool { return s.on() && beside >= s.most }

// adopt keeps to f. refused says that f explains the refusal that ended c.
func (s *slots) adopt(f *fit, c *cycle, refused bool) {
	if s.slack = max(s.slack/3, leastSlack); !s.on() {
		s.slack = 0.1
	}
	if s.most, s.trying = int(f.count), int(f.count); refused || s.price == 0 {
		var lost float64
		if c.told() {
			lost = c.gap().Seconds() * max(perSecond(c.accepted, c.length()), f.count)
		}
		s.charge(c, true, lost)
	}
}

// send counts a request that leaves with so many in flight beside it.
func (s *slots) send(beside int) {
	if !s.on() || beside+1 < s.trying {
		return // it is not the guess that holds requests back
	}
	switch s.kept++; {
	case s.trying == s.most:
		if s.owes() {
			s.trying, s.kept = s.most+1, 0
		}
	case s.kept > float64(s.trying):
		// The test has passed, so the next is twice as bold.
		s.most, s.trying, s.kept = s.trying, s.trying+2*(s.trying-s.most), 0
		if s.most > 4096 {
			*s = slots{}
		}
	}
}
