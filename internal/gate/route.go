package gate

import (
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/verdict"
)

const maxRoutes = 256

// A Route describes a request by one-way hashes, coarse to fine. Replies teach
// the gate which routes share a quota.
type Route struct {
	Model    uint64 // the model that an LLM request names, or zero
	Group    uint64 // the model and the path's first word
	Endpoint uint64 // the model, the method and the path without its ids
	Shape    uint64 // these and Major
	Major    uint64 // the first id in the path
}

// RouteOf describes a request. model is the one that an LLM request names, or "".
func RouteOf(method, path, model string) Route {
	var r Route
	if model != "" {
		r.Model = Hash(0, model)
	}
	r.Group, r.Endpoint = Hash(r.Model, "/"), Hash(r.Model, method)
	r.Shape = r.Endpoint
	grouped := false
	for segment := range strings.SplitSeq(path, "/") {
		switch {
		case segment == "" || segment == "api" || isVersion(segment):
		case strings.ContainsAny(segment, "0123456789"):
			if r.Endpoint, r.Shape = Hash(r.Endpoint, "*"), Hash(r.Shape, "*"); r.Major == 0 {
				r.Major, r.Shape = Hash(0, segment), Hash(r.Shape, segment)
			}
		default:
			if r.Endpoint, r.Shape = Hash(r.Endpoint, segment), Hash(r.Shape, segment); !grouped {
				r.Group, grouped = Hash(r.Group, segment), true
			}
		}
	}
	return r
}

func isVersion(segment string) bool {
	return len(segment) > 1 && len(segment) < 9 && segment[0] == 'v' && segment[1] >= '0' && segment[1] <= '9'
}

// A routing says which lane the requests with a given Model, Group or Shape belong to.
type routing struct{ Key, Lane uint64 }

// Lane returns the id of the lane whose quotas cover route. All requests take
// lane zero until the server shows that it keeps quotas apart. From then on, a
// route that is like no known one has a lane of its own until a reply places it.
func (s *State) Lane(route Route) uint64 {
	id, _ := s.route(route)
	return id
}

func (s *State) route(route Route) (id uint64, known bool) {
	if len(s.Routes) == 0 {
		return 0, true
	}
	for _, key := range [...]uint64{route.Shape, route.Group, route.Model} {
		if i := slices.IndexFunc(s.Routes, func(r routing) bool { return r.Key == key }); i >= 0 {
			return s.Routes[i].Lane, true
		}
	}
	return route.Group, false
}

// checkUnmapped sends one request at a time where it is not known which quota they spend.
func (s *State) checkUnmapped(d *Decision, l *lane, route Route, now Instant) {
	if l == nil || l.Open[requests] == 0 || now-l.LastSend >= time.Second {
		return
	}
	if _, known := s.route(route); !known {
		d.poll(s.pollTime(), BasisRamp)
	}
}

// place records which lane a reply puts its route in, and returns that lane's id.
func (s *State) place(route Route, v *verdict.Verdict) (id uint64, perModel bool) {
	perModel = route.Model != 0 && slices.ContainsFunc(v.Quotas, func(q verdict.Quota) bool { return q.Refills })
	key := route.Group
	switch {
	case v.Partition != "" && v.PerResource:
		id, key = Hash(route.Major, v.Partition), route.Shape
	case v.Partition != "":
		id = Hash(0, v.Partition)
	case perModel:
		id, key = route.Model, route.Model
	case s.namedApart(route, v):
		// Only this reply has shown that there are several, so other routes stay where they were.
		if id = Hash(1, v.Quotas[0].Name); len(s.Routes) == 0 {
			s.Routes = append(s.Routes, routing{route.Model, 0})
		}
	}

	old, known := s.route(route)
	if known && (old == id || id == 0) {
		return old, perModel // a reply that names nothing, as errors often do, changes nothing
	}
	if !known && id == 0 && v.Kind != verdict.OK {
		return old, false
	}
	if known && len(s.Routes) > 0 && old != 0 {
		key = route.Shape // an exception within its group
	}
	s.Routes = slices.DeleteFunc(s.Routes, func(r routing) bool { return r.Key == key })
	s.Routes = append(s.Routes[max(len(s.Routes)+1-maxRoutes, 0):], routing{key, id})
	return id, perModel
}

// namedApart reports a success whose quotas have nothing in common with those of the lane that it took.
func (s *State) namedApart(route Route, v *verdict.Verdict) bool {
	l := s.find(route)
	if l == nil || len(l.Quotas) == 0 || len(v.Quotas) == 0 || v.Kind != verdict.OK {
		return false
	}
	for i := range l.Quotas {
		if reports(v, l.Quotas[i].Name) {
			return false
		}
	}
	return true
}

// Hash extends a 64-bit FNV-1a hash by text. It is the same in every process.
func Hash(h uint64, text string) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211
	h ^= offset
	for i := range len(text) {
		h = (h ^ uint64(text[i])) * prime
	}
	return h
}

// Routing returns a value that changes whenever [State.Lane] may give another answer.
func (s *State) Routing() uint64 {
	if len(s.Routes) == 0 {
		return 0
	}
	last := s.Routes[len(s.Routes)-1]
	return last.Key ^ last.Lane<<1
}
