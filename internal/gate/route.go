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

// routes say which partition's quotas cover a request. All are in partition
// zero until replies show that the server keeps quotas apart.
type routes struct {
	// Named reports that the server names its partitions, or has one for each
	// model. A route that is like no known one may then be in a new one.
	Named bool
	Known []routing
}

// A routing places the requests with a given Shape, Endpoint, Group or Model.
type routing struct{ Key, Partition uint64 }

// unmetered is the partition of the routes whose replies report no quota.
const unmetered = 1

// find returns route's partition. Until a reply places an unknown route, it has one of its own.
func (r *routes) find(route Route) (id uint64, known bool) {
	if len(r.Known) == 0 {
		return 0, true
	}
	for _, key := range [...]uint64{route.Shape, route.Endpoint, route.Group, route.Model} {
		if i := slices.IndexFunc(r.Known, func(k routing) bool { return k.Key == key }); i >= 0 {
			return r.Known[i].Partition, true
		}
	}
	if r.Named {
		return route.Group, false
	}
	return 0, true
}

// checkUnplaced sends one request at a time where it is not known which quota they spend.
func (s *State) checkUnplaced(h *hearing, p *meter) {
	if p == nil || h.now-p.Sent >= time.Second || s.inFlight() == 0 {
		return
	}
	if _, known := s.Routes.find(h.Route); !known {
		h.await(longest, BasisRamp, true)
	}
}

// place records which partition a reply puts its route in, and returns that.
func (s *State) place(t *Ticket, v *verdict.Verdict, now Instant) (id uint64, perModel bool) {
	route := t.route
	old, known := s.Routes.find(route)
	perModel = route.Model != 0 && slices.ContainsFunc(v.Quotas, func(q verdict.Quota) bool { return q.Refills })
	key := route.Group
	switch {
	case v.Partition != "" && v.PerResource:
		id, key = Hash(route.Major, v.Partition), route.Shape
	case v.Partition != "":
		if id = Hash(0, v.Partition); known && len(s.Routes.Known) > 0 && old != 0 {
			key = route.Shape // an exception within its group
		}
	case perModel:
		id, key = route.Model, route.Model
	case v.Kind != verdict.OK || known && s.Routes.Named:
		return old, false // a reply that names nothing, as errors often do, changes nothing
	case known:
		id, key = s.placeUnnamed(t, v, old, now)
	}
	if known && id == old {
		return id, perModel
	}
	r := &s.Routes
	r.Named = r.Named || v.Partition != "" || perModel
	r.Known = slices.DeleteFunc(r.Known, func(k routing) bool { return k.Key == key })
	r.Known = append(r.Known[max(len(r.Known)+1-maxRoutes, 0):], routing{key, id})
	return id, perModel
}

// placeUnnamed goes by whether a success reports the quotas that its request
// was charged to, others, or none. It moves the whole group unless another of its endpoints has said otherwise.
func (s *State) placeUnnamed(t *Ticket, v *verdict.Verdict, old uint64, now Instant) (id, key uint64) {
	group, endpoint := s.Evidence.of(t.route)
	key, own := t.route.Group, group
	if group.Reports {
		key, own = t.route.Endpoint, endpoint
	}
	reported := endpoint.Reports
	if len(v.Quotas) == 0 {
		if own.Silent++; own.Silent >= 2 && !own.Reports {
			return unmetered, key
		}
		return old, key
	}
	group.Reports, endpoint.Reports = true, true

	switch p := find(s.Partitions, old); {
	case old == unmetered:
		key = t.route.Endpoint
	case p == nil || len(p.Quotas.Quotas) == 0 || reported:
		return old, key // its limit may have changed, or it may have several
	case p.Quotas.Disowns(v, t.charge, now):
		return key, key
	case p.Quotas.Follows(v):
		return old, key
	}
	for i := range s.Partitions {
		if s.Partitions[i].Quotas.Follows(v) {
			return s.Partitions[i].ID, key
		}
	}
	return key, key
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
