package gate

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/verdict"
)

const (
	maxLanes  = 128
	maxQuotas = 8
	// overtaking is about how close together two requests must leave to reach the server out of order.
	overtaking = 150 * time.Millisecond
)

// A lane is the part of a scope that one set of advertised quotas covers.
type lane struct {
	ID       uint64
	Name     string // the server's, if it gave one
	PerModel bool
	Born     Instant
	Pause    Pause
	Quotas   []quota

	LastSend Instant
	Spent    amounts // ever
	Open     amounts // not answered yet
	// Recent is what was sent since Slot, and in the overtaking time before it.
	Recent [2]amounts
	Slot   Instant

	Usual  float64 // what the server has been charging for a request
	Markup float64 // and how that compares with the estimates
}

// A laneMark is where a lane's counters stood when a request left, so that the
// reply, which describes that moment, can be brought up to date.
type laneMark struct {
	id     uint64
	born   Instant
	spent  amounts
	doubt  amounts // sent just before, so perhaps counted after
	credit [maxQuotas]float64
	logged [maxQuotas]float32
}

// find returns the lane for route, or nil if there is none yet.
func (s *State) find(route Route) *lane { return s.existing(s.Lane(route)) }

func (s *State) existing(id uint64) *lane {
	for i := range s.Lanes {
		if s.Lanes[i].ID == id {
			return &s.Lanes[i]
		}
	}
	return nil
}

// lane returns the lane with the given id, making room for it if it is new.
func (s *State) lane(id uint64, now Instant) *lane {
	if l := s.existing(id); l != nil {
		return l
	}
	if len(s.Lanes) >= maxLanes {
		stalest := 0
		for i := range s.Lanes {
			if s.Lanes[i].needed() < s.Lanes[stalest].needed() {
				stalest = i
			}
		}
		s.Pause.extend(s.Lanes[stalest].Pause) // no announced wait may be dropped
		s.Lanes = slices.Delete(s.Lanes, stalest, stalest+1)
	}
	s.Lanes = append(s.Lanes, lane{ID: id, Born: now, LastSend: now})
	return &s.Lanes[len(s.Lanes)-1]
}

// needed is the last time at which the lane was used or will hold anything back.
func (l *lane) needed() Instant {
	t := max(l.LastSend, l.Pause.Until)
	for i := range l.Quotas {
		t = max(t, l.Quotas[i].Floor)
	}
	return t
}

// doubt is how much a request leaving now might overtake.
func (l *lane) doubt(now Instant) (doubt amounts) {
	if now-l.Slot >= overtaking {
		l.Recent, l.Slot = [2]amounts{1: l.Recent[0]}, now
		if now-l.LastSend >= overtaking {
			l.Recent[1] = amounts{}
		}
	}
	for u := range doubt {
		doubt[u] = min(l.Open[u], l.Recent[0][u]+l.Recent[1][u])
	}
	return doubt
}

func (l *lane) check(d *Decision, cost Cost, queued bool, poll, patience time.Duration, now Instant) {
	need, doubt := cost.amounts(), l.doubt(now)
	awaited := l.Open[requests] > 0 && now-l.LastSend < patience
	for i := range l.Quotas {
		q := &l.Quotas[i]
		if q.Limit > 0 && cost.Stated && cost.total() > q.Limit && (q.Unit == totalCost || q.Unit == inputCost) && !q.Guessed {
			d.Stop, d.Basis, d.Limit = TooCostly, strings.TrimSpace(q.Name+" "+BasisQuota), q.Limit
			return
		}
		q.advance(l.Open[q.Unit], now)
		at, sure := q.opens(demand{need[q.Unit], doubt[q.Unit], awaited, queued, l.LastSend}, now)
		if q.Longest == 0 && q.Shape != refilling && at > now {
			// No reset was ever given, so only a request can show when the window ends.
			at, sure = min(at, l.LastSend+scale(time.Second, math.Exp2(q.Misjudged))), false
		}
		switch {
		case at <= now:
		case sure:
			d.until(at, now, BasisQuota, q.Source)
		default:
			d.poll(min(poll, at-now), BasisQuota)
		}
	}
}

func (s *State) spendLane(l *lane, t *Ticket, now Instant) {
	if l == nil {
		if len(s.Routes) == 0 {
			return
		}
		l = s.lane(s.Lane(t.route), now)
	}
	need := t.cost.amounts()
	t.mark.doubt = l.doubt(now)
	alone := l.Open[requests] == 0
	l.Recent[0].add(need, 1)
	l.Spent.add(need, 1)
	l.Open.add(need, 1)
	l.LastSend = now
	t.mark.id, t.mark.born, t.mark.spent = l.ID, l.Born, l.Spent
	for i := range l.Quotas {
		q := &l.Quotas[i]
		q.spend(need[q.Unit], alone, now)
		t.mark.credit[i], t.mark.logged[i] = q.Credit, float32(q.Log.Total)
	}
}

// observeLane updates the quotas from a reply. It returns the lane that the
// reply belongs to, and whether a quota that the lane was already following is spent.
func (s *State) observeLane(t *Ticket, o *Outcome, now Instant) (l *lane, explained bool) {
	v, need := o.Verdict, t.cost.amounts()
	if from := s.existing(t.mark.id); from != nil && from.Born == t.mark.born {
		from.Open.add(need, -1)
		if o.Unsent || v != nil && v.Kind == verdict.Limited {
			for i := range from.Quotas {
				from.Quotas[i].refund(need[from.Quotas[i].Unit], t.sent, o.Unsent)
			}
		}
		for i := range from.Quotas {
			if q := &from.Quotas[i]; v != nil && v.Kind == verdict.OK && !reports(v, q.Name) {
				q.unreported(now)
			}
		}
	}
	if v == nil || len(v.Quotas) == 0 && len(s.Routes) == 0 {
		return s.find(t.route), false
	}
	id, perModel := s.place(t.route, v)
	if len(v.Quotas) == 0 {
		return s.existing(id), false
	}

	l = s.lane(id, now)
	l.Name, l.PerModel = v.Partition, perModel
	if v.Cost > 0 {
		l.learnPrice(t.cost, v.Cost)
	}
	hasWeighted := slices.ContainsFunc(v.Quotas, func(q verdict.Quota) bool { return q.Weighted })
	// Requests that left before the lane existed are not in its count.
	last := l.Open[requests] == 0 && (s.inFlight() == 0 || now-l.Born > 2*s.patience())
	followed := false
	for i := range v.Quotas {
		told := &v.Quotas[i]
		at := slices.IndexFunc(l.Quotas, func(q quota) bool { return q.Name == told.Name })
		if told.Remaining < 0 || at < 0 && len(l.Quotas) == maxQuotas {
			continue
		}
		if at < 0 {
			at, l.Quotas = len(l.Quotas), append(l.Quotas, quota{Name: told.Name})
		}
		q := &l.Quotas[at]
		q.chooseUnit(told, t.cost, hasWeighted)
		r := s.report(told, v, t, now)
		r.units, r.source, r.last = need[q.Unit], o.Source, last
		if q.Heard != 0 && t.mark.id == l.ID && t.mark.born == l.Born {
			r.after, r.doubt = l.Spent[q.Unit]-t.mark.spent[q.Unit], t.mark.doubt[q.Unit]
			r.credit, r.spent, r.logged = q.Credit-t.mark.credit[at], t.mark.spent[q.Unit], float64(t.mark.logged[at])
		} else {
			// The lane did not count this request, nor those that left with it.
			r.after, r.spent, r.stray = float64(s.inFlight())*r.units, l.Spent[q.Unit], true
		}
		q.advance(l.Open[q.Unit], now)
		q.observe(&r, now)
		explained = explained || q.OnSuccess && told.Remaining < r.units
		followed = followed || q.OnSuccess && (q.Reset != 0 || q.Window != 0)
	}
	if followed && v.Kind == verdict.OK && s.Pacer.Mode == unlimited && t.episode == s.Backoff.Episode {
		s.Ramp.open() // the server has said how much fits
	}
	return l, explained
}

func reports(v *verdict.Verdict, name string) bool {
	return slices.ContainsFunc(v.Quotas, func(q verdict.Quota) bool { return q.Name == name })
}

// report puts a quota's reset on the state's clock, as the earliest and the latest that it can be.
func (s *State) report(told *verdict.Quota, v *verdict.Verdict, t *Ticket, now Instant) report {
	r := report{Quota: told, sent: t.sent, lastSend: s.LastSend, refused: v.Kind == verdict.Limited}
	reset := min(told.Reset, longest)
	if reset <= 0 {
		return r
	}
	r.early, r.late = t.sent+reset-told.Step, now+reset
	if !told.ResetAt.IsZero() && !v.Date.IsZero() {
		ahead, behind := s.Skew.observe(time.Duration(v.Date.UnixNano()), t.sent, now)
		r.early, r.late = r.early-behind, r.late-ahead
	}
	return r
}
