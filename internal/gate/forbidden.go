package gate

import "github.com/heed/heed/internal/gate/learn"

// A bare 403 is usually the request's own fault, but it is also how HAProxy and
// some firewalls refuse. Only trying again tells which, so a job does until it knows.

const (
	// forbiddenProbes is how many times a run of 403s is waited for: half a minute in all.
	forbiddenProbes = 9
	// forbiddenTries is how often a request is sent before it is taken to be at fault.
	forbiddenTries = 3
)

// forbidding is what an endpoint's meter knows of its bare 403s.
type forbidding struct {
	Meant   bool // they are the requests' own fault
	Relents bool // a request that got one has been accepted
	// Since the last success, so many different requests have got one, and so many waits have ended in one.
	Requests, Probes int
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
	tried := x.Refusals+1 >= forbiddenTries
	if f.Relents {
		own := x.Refusals >= 2*forbiddenTries && s.Accepted > x.LastFailure
		return !own && (e.Bare || f.Probes < forbiddenProbes)
	}
	if f.Meant = f.Probes >= forbiddenProbes || tried && (x.Passed || f.Requests < outageAfter); f.Meant {
		e.Learner, e.Doubt, e.Bare = learn.Learner{}, 0, false
	}
	return !f.Meant
}

// forbid handles a bare 403 that may be a limit's.
func (s *State) forbid(x *observation) {
	chance := s.doubt(x)
	if x.Limited = true; chance {
		x.waitAlone()
	} else if x.Episode {
		x.endpoint.Forbidding.Probes++
		x.endpoint.beginEpisode(x.t, x.now)
	}
	s.abandonProbe(x.t)
}

// succeed is told of a success.
func (f *forbidding) succeed(x *observation) {
	if x.current {
		f.Requests, f.Probes = 0, 0
	}
	f.Relents = f.Relents || x.WasForbidden
}
