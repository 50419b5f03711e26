package gate

import (
	"time"

	"github.com/heed/heed/internal/gate/learn"
)

// A bare 403 is usually the request's own fault, but it is also how HAProxy and
// some firewalls refuse. Only trying again tells which, so a job does until it knows.

const (
	// forbiddenWait is how long a run of 403s is waited for, for each request that has got one, and
	// longestForbidden the most. That is past the end of a window of a minute.
	forbiddenWait, longestForbidden = 8 * time.Second, 65 * time.Second
	// forbiddenTries is how often a request is sent before it is taken to be at fault.
	forbiddenTries = 3
)

// forbidding is what an endpoint's meter knows of its bare 403s.
type forbidding struct {
	Meant   bool // they are the requests' own fault
	Relents bool // a request that got one has been accepted
	// Requests is how many different ones have got one since the last success, and Since when the first did.
	Requests int
	Since    Instant
	// Rounds counts the runs of them that came after a success.
	Rounds int
}

// mayBeLimit reports whether a bare 403 is to be treated as a refusal.
func (s *State) mayBeLimit(x *observation) bool {
	e := x.endpoint
	f := &e.Forbidding
	if !x.counted || s.Accepted == 0 || f.Meant || !x.t.job && !f.Relents {
		return false
	}
	if x.Refusals == 0 {
		f.Requests++
	}
	if f.Since == 0 {
		f.Since, f.Rounds = x.now, f.Rounds+1
	}
	outlasted := x.now-f.Since > min(time.Duration(max(f.Requests, 3))*forbiddenWait, longestForbidden)
	tried := x.Refusals+1 >= forbiddenTries
	if f.Relents {
		own := x.Refusals >= 2*forbiddenTries && s.Accepted > x.LastFailure
		return !own && (e.Bare || !outlasted)
	}
	if f.Meant = outlasted || tried && f.Requests < outageAfter && (!x.Passed || f.Rounds >= forbiddenTries); f.Meant {
		e.Learner, e.Doubt, e.Bare = learn.Learner{}, 0, false
	}
	return !f.Meant
}

// forbid handles a bare 403 that may be a limit's.
func (s *State) forbid(x *observation) {
	chance := s.doubt(x)
	// At a limit's edge, 403s and successes come mixed for a moment. The try that may settle it waits until that is over.
	if x.Limited = true; chance || x.Refusals > 0 && !x.endpoint.Forbidding.Relents {
		x.waitAlone()
	}
	if !chance && x.Episode {
		x.endpoint.beginEpisode(x.t, x.now)
	}
	s.abandonProbe(x.t)
}

// succeed is told of a success.
func (f *forbidding) succeed(x *observation) {
	if x.current && x.t.sent >= f.Since { // one that left earlier says nothing of whether they are over
		f.Requests, f.Since = 0, 0
	}
	f.Relents = f.Relents || x.WasForbidden
}
