package gate

import (
	"math"
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/learn"
	"github.com/heed/heed/internal/gate/quota"
)

const (
	maxMeters = 128
	// maxServed is how many announced waits may end in another refusal.
	maxServed = 10
)

// A meter is a part of a scope that has limits of its own. A partition's keeps
// the quotas that the server advertises for it. An endpoint's keeps what has
// been learned from refusals that no quota explains.
type meter struct {
	ID    uint64
	Born  Instant // tickets from before then mean nothing to it
	Sent  Instant // when its latest request left
	Pause Pause

	Name     string // the server's for a partition, if it gave one
	PerModel bool
	Quotas   quota.Set

	refusals
	Learner learn.Learner
}

// refusals are what an endpoint's meter knows of its spells of refusal.
type refusals struct {
	Episode uint64 // never reset: it tells requests sent before a pause from those sent after
	By      uint64 // the number of the request that began the latest
	Fresh   uint64 // and of the latest to be refused for the first time
	Served  int    // announced waits since the last success
	Stuck   bool   // too many of them
	Longest time.Duration
	// Apart counts its successes while the common meter was paused.
	Apart int
	// Trial is how many more successes will bear it out, and Busy that it had much of the common meter's traffic.
	Trial int
	Busy  bool
	// Bare reports that a bare error has been taken for a limit. One that is in doubt is waited out from Doubted to Doubt,
	// which also hold what [refusals.breakStep] adds.
	Bare           bool
	Doubted, Doubt Instant
	Forbidding     forbidding
	Ramp           ramp
	Luck           luck
}

// luck counts about the last thousand requests that were answered without having been refused before.
type luck struct{ Tried, Refused float64 }

func (l *luck) add(refused bool) {
	const fade = 0.999
	if l.Tried, l.Refused = l.Tried*fade+1, l.Refused*fade; refused {
		l.Refused++
	}
}

// explains reports that a refused request might meet so many more refusals by chance.
func (l *luck) explains(more int) bool {
	return math.Pow((l.Refused+1)/(l.Tried+1), float64(more)) > 1e-6
}

// common is explains, where many requests have been tried and a fair share of them served.
func (l *luck) common(more int) bool {
	return l.Tried > 40 && l.Refused < 0.6*l.Tried && l.explains(more)
}

func (r *refusals) beginEpisode(t *Ticket, now Instant) {
	r.Episode, r.By = r.Episode+1, t.number
	r.Ramp = ramp{Before: max(r.Ramp.Out, int(r.Ramp.Extra)%wideOpen), Step: clamp(4*(now-t.sent), minRampStep, maxRampStep)}
}

// breakStep adds a little to an announced wait that follows several others, and each time a different amount.
// Someone else who calls at a steady beat could otherwise take the room just before every try.
func (r *refusals) breakStep(wait time.Duration, now Instant) {
	if r.Served >= maxServed/2 {
		_, share := math.Modf(float64(r.Served) * math.Phi)
		r.Doubted = now + wait
		r.Doubt = r.Doubted + time.Duration(share*float64(min(wait/2, time.Second)))
	}
}

// backOff pauses the meter on the learner's latest advice, which replaces its earlier.
func (m *meter) backOff(wait time.Duration, now Instant) {
	if wait > 0 && m.Pause.Basis == BasisBackoff {
		m.Pause = Pause{}
	}
	m.Pause.extend(Pause{Until: now + wait, Basis: BasisBackoff})
}

func find(meters []meter, id uint64) *meter {
	for i := range meters {
		if meters[i].ID == id {
			return &meters[i]
		}
	}
	return nil
}

// meter returns the one with the given id, making room for it if it is new.
func (s *State) meter(meters *[]meter, id uint64, now Instant) *meter {
	if m := find(*meters, id); m != nil {
		return m
	}
	if all := *meters; len(all) >= maxMeters {
		stalest := 0
		for i := range all {
			if max(all[i].Sent, all[i].Pause.Until) < max(all[stalest].Sent, all[stalest].Pause.Until) {
				stalest = i
			}
		}
		s.Pause.extend(all[stalest].Pause) // no announced wait may be dropped
		*meters = slices.Delete(all, stalest, stalest+1)
	}
	*meters = append(*meters, meter{ID: id, Born: now, Sent: now})
	return &(*meters)[len(*meters)-1]
}

func (s *State) meters(yield func(*meter) bool) {
	more := yield(&s.Common)
	for _, meters := range [...][]meter{s.Endpoints, s.Partitions} {
		for i := 0; more && i < len(meters); i++ {
			more = yield(&meters[i])
		}
	}
}

// A claim is the meters that one request needs. partition is nil until a reply has reported a quota for it.
type claim struct{ endpoint, partition *meter }

func (s *State) claim(route Route) claim {
	id, _ := s.Routes.find(route)
	return claim{s.endpoint(route), find(s.Partitions, id)}
}

// Lane returns a value that is the same for requests that claim the same meters.
func (s *State) Lane(route Route) uint64 {
	id, _ := s.Routes.find(route)
	if s.broken(route) != nil {
		id ^= route.Endpoint << 2
	}
	return id ^ s.endpoint(route).ID<<1
}

// Routing returns a value that changes whenever [State.Lane] may give another answer.
func (s *State) Routing() (sum uint64) {
	if n := len(s.Routes.Known); n > 0 {
		sum = s.Routes.Known[n-1].Key ^ s.Routes.Known[n-1].Partition<<1
	}
	for i := range s.Endpoints {
		sum += s.Endpoints[i].ID
	}
	for i := range s.Broken {
		if s.Broken[i].down() {
			sum -= s.Broken[i].Key
		}
	}
	return sum
}

// A Pause is a wait that holds everyone in a scope or on a meter.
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
