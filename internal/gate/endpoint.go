package gate

import (
	"math"
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/learn"
)

// An endpoint gets a meter of its own only on evidence from traffic that was
// going anyway: it is never refused, while others keep being.

const (
	maxTallies = 24
	// trialRun is how many successes bear out an endpoint that has been set apart.
	trialRun = 32
	// proven is how many of them, while the others were shut out, show that their waits are not its own.
	proven = 10
)

// evidence is what recent replies have shown about each endpoint and group of them.
type evidence struct {
	Tallies []tally
	// These count from the first refusal on the common meter.
	Accepted, Refused int
	Calm              int  // successes since the last refusal
	Told              bool // refusals announce waits
}

type tally struct {
	Key               uint64 // a route's Group or Endpoint
	Accepted, Refused int
	Absent            int  // refusals from before it came into use, which it cannot have met
	Amid              int  // successes that left between a refused request and its refusal
	Reports           bool // its successes have reported a quota
	Silent            int  // or how many have not
}

// of returns the tallies for a route's group and endpoint.
func (v *evidence) of(route Route) (group, endpoint *tally) {
	index := func(key uint64) int { return slices.IndexFunc(v.Tallies, func(t tally) bool { return t.Key == key }) }
	weight := func(t *tally) int {
		if t.Key == route.Group || t.Key == route.Endpoint {
			return math.MaxInt
		}
		return t.Accepted + t.Refused + t.Silent
	}
	for _, key := range [...]uint64{route.Group, route.Endpoint} {
		added := tally{Key: key}
		if v.Accepted > trialRun {
			added.Absent = v.Refused
		}
		switch {
		case index(key) >= 0:
		case len(v.Tallies) < maxTallies:
			v.Tallies = append(v.Tallies, added)
		default:
			least := &v.Tallies[len(v.Tallies)-1]
			for i := range slices.Backward(v.Tallies) {
				if weight(&v.Tallies[i]) < weight(least) {
					least = &v.Tallies[i]
				}
			}
			*least = added
		}
	}
	return &v.Tallies[index(route.Group)], &v.Tallies[index(route.Endpoint)]
}

func (v *evidence) restart() {
	v.Accepted, v.Refused, v.Calm, v.Told = 0, 0, 0, false
	v.Tallies = slices.DeleteFunc(v.Tallies, func(t tally) bool { return !t.Reports })
	for i := range v.Tallies {
		v.Tallies[i] = tally{Key: v.Tallies[i].Key, Reports: true}
	}
}

// spared reports that t's requests would hardly have missed all those refusals by chance.
func (v *evidence) spared(t *tally) bool {
	missed := v.Refused - t.Absent
	if t.Refused > 0 || t.Accepted < 8 || missed < 2 {
		return false
	}
	share := float64(t.Accepted) / float64(v.Accepted+v.Refused)
	chance := math.Pow(1-share, float64(missed)) * float64(len(v.Tallies)) / 2
	if v.Told {
		// A mistake would send requests into announced waits, so they must also have got through while the limit was shut.
		return chance < 1e-5 && t.Amid >= 2
	}
	return chance < 0.6 // a mistake costs one refusal
}

func (s *State) endpoint(route Route) *meter {
	for _, key := range [...]uint64{route.Endpoint, route.Group} {
		if m := find(s.Endpoints, key); m != nil {
			return m
		}
	}
	return &s.Common
}

// weighAccepted gives an endpoint its own meter once a success completes the evidence.
func (s *State) weighAccepted(x *observation) {
	v, t, common := &s.Evidence, x.t, &s.Common
	if x.endpoint != common {
		if t.sent < common.Pause.Until {
			x.endpoint.Apart++
		}
		if x.endpoint.Trial--; x.endpoint.Trial == 0 && x.endpoint.Busy {
			common.Born, common.Learner = x.now+1, learn.Learner{} // it has been counting requests that the limit does not
			common.Ramp.restart()
		}
		return
	}
	if v.Refused == 0 || s.endpoint(t.route) != common {
		return
	}
	if v.Accepted, v.Calm = v.Accepted+1, v.Calm+1; v.Calm > 1000 {
		v.restart()
		return
	}
	group, endpoint := v.of(t.route)
	for _, own := range [...]*tally{group, endpoint} {
		if own.Accepted++; t.episode+1 == common.Episode && t.number > common.By {
			own.Amid++
		}
		if own.Key == 0 || !v.spared(own) {
			continue
		}
		m := s.meter(&s.Endpoints, own.Key, x.now)
		m.Ramp, m.Trial, m.Busy = common.Ramp, trialRun, own.Accepted > v.Accepted/4
		if v.Told {
			m.Apart = proven
		}
		if common.Pause.Source != "" {
			s.Pause.extend(common.Pause)
		}
		v.restart()
		return
	}
}

// weighRefused counts a refusal against its endpoint. One that was set apart and has not borne that out goes back.
func (s *State) weighRefused(x *observation) {
	v := &s.Evidence
	if e := x.endpoint; e != &s.Common {
		if e.Trial <= 0 && (e.Apart >= proven || x.now > s.Common.Pause.Until+time.Second) {
			return
		}
		s.Common.Pause.extend(e.Pause)
		s.Pause.extend(Pause{Until: x.now + firstBackoff, Basis: BasisBackoff})
		id := e.ID
		s.Endpoints = slices.DeleteFunc(s.Endpoints, func(m meter) bool { return m.ID == id })
		x.endpoint, x.counted, x.current = &s.Common, false, false
	}
	if x.wait() > 0 { // it concerns every endpoint that has not been shown to be apart
		s.Endpoints = slices.DeleteFunc(s.Endpoints, func(m meter) bool {
			if m.Apart < proven {
				s.Common.Pause.extend(m.Pause)
			}
			return m.Apart < proven
		})
	}
	group, endpoint := v.of(x.t.route)
	group.Refused, endpoint.Refused = group.Refused+1, endpoint.Refused+1
	if v.Calm, v.Told = 0, v.Told || x.wait() > 0; x.FirstFailure == 0 || x.Passed {
		v.Refused++ // a request that is refused again because it went first again is no news
	}
}
