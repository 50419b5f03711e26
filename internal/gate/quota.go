package gate

import (
	"strings"
	"time"

	"github.com/heed/heed/verdict"
)

// A shape is how a quota's units come back. Servers rarely say, so it is
// inferred from their replies.
type shape int

const (
	// sliding gives each unit back a window after it was spent. It is assumed
	// until disproved, because a client that keeps to it keeps to the others.
	sliding shape = iota
	// fixed gives them all back at the reset.
	fixed
	// refilling gives them back at a steady rate.
	refilling
)

// A quota mirrors one allowance that the server advertises. Left is kept by
// counting, which is exact whatever order the replies come in; the replies
// correct it only when they prove it wrong.
type quota struct {
	Name      string
	Source    string
	Unit      unit
	Guessed   bool // Unit was inferred from the caller's costs
	PerCall   bool // and this is proof that it counts requests after all
	OnSuccess bool // successes report it too, not just refusals
	Shape     shape
	Declared  bool // the server said that it refills

	Limit  float64 // as stated, or zero
	Most   float64 // the most ever seen in it
	Window time.Duration
	Timed  bool    // Window is stated or was measured from an empty quota, not merely the longest reset seen
	Rate   float64 // of refill, a second

	Left   float64
	Credit float64 // all that has come back
	At     Instant // when Left was last brought up to date
	Log    sendLog

	Early, Reset Instant // the next reset lies between them
	Floor        Instant // the server said that nothing is left until then
	Began        Instant // the first send of this window; replies to earlier ones are stale
	Rolled       Instant
	Straddling   float64 // sent since Early, so perhaps into the next window

	Heard       Instant // when the latest request to be answered was sent
	Base        float64 // remaining plus spent at the start of this run of replies, which only a refill raises
	BaseAt      Instant
	WaryUntil   Instant // someone else is spending from it, or the mirror is wrong
	Misjudged   float64 // recent refusals that the mirror did not foresee
	MisjudgedAt Instant
}

// A report is what one reply says about a quota, with what has happened since its request left.
type report struct {
	*verdict.Quota
	source      string
	refused     bool
	sent        Instant
	early, late Instant // bounds of the reset, or zero

	units  float64 // this request's
	spent  float64 // the lane's total, with this request
	after  float64 // sent since
	doubt  float64 // sent just before, and perhaps not counted in Remaining
	credit float64 // come back since
	stray  bool    // after is a guess
}

func (q *quota) size() float64 {
	if q.Limit > 0 && (q.Shape != refilling || q.Declared) {
		return q.Limit
	}
	return max(q.Most, 1)
}

func (q *quota) wary(now Instant) bool { return now < q.WaryUntil }

// slack is the margin on the mirror's own timing. It grows with each misjudgement.
func (q *quota) slack() time.Duration { return scale(margin(q.Window), 1+min(q.Misjudged, 8)) }

// reserve is what is left unspent for whatever the mirror cannot see.
func (q *quota) reserve() float64 {
	size := q.size()
	if q.Shape != refilling {
		return min(float64(int(q.Misjudged/2)), size/10)
	}
	// A bucket refills as fast half full as empty, so a reserve costs nothing in the long run.
	return min(size*(0.03+0.1*q.Misjudged)+1, (size-1)/2)
}

func (q *quota) give(units float64) {
	units = clamp(units, 0, max(q.size()-q.Left, 0))
	q.Left += units
	q.Credit += units
}

// advance credits what has come back by now. open is the units not answered yet.
func (q *quota) advance(open float64, now Instant) {
	switch q.Shape {
	case refilling:
		q.give(q.Rate * (now - q.At).Seconds())
	case sliding:
		if back := q.Log.expire(now - q.Window - q.slack()); q.Timed {
			q.give(back)
		}
	case fixed:
		if end := q.end(); end != 0 && now >= end {
			if q.wary(now) {
				q.Left = 0 // look before spending
			} else {
				q.give(q.size() - min(open, q.Straddling) - q.Left)
			}
			q.Early, q.Reset, q.Floor, q.Began, q.Straddling, q.Rolled, q.BaseAt = 0, 0, 0, 0, 0, now, 0
		}
	}
	q.At = now
}

// end is when a fixed window is sure to be over. It began no later than its
// first request, which tells more than a reset rounded up and delayed in transit.
func (q *quota) end() Instant {
	if q.Began == 0 || !q.Timed {
		return q.Reset
	}
	own := q.Began + q.Window + q.slack()
	if q.Reset == 0 || own >= q.Early && own < q.Reset {
		return own
	}
	return q.Reset
}

// opens returns when need units will be there. Unless it is sure, a reply may bring that forward.
func (q *quota) opens(need, doubt float64, awaited bool, lastSend, now Instant) (at Instant, sure bool) {
	need = min(need, q.size())
	short := min(need+q.reserve(), q.size()) - q.Left
	if q.Floor > now && q.Shape == refilling {
		return q.Floor, true
	}
	if short <= tiny {
		if q.Shape != refilling && q.wary(now) && doubt > q.Left {
			return now + overtaking, false // spend half of what is left, then look again
		}
		return q.Floor, true
	}

	switch {
	case q.Shape == refilling && q.Rate > 0:
		return now + seconds(short/q.Rate) + 1, !awaited
	case q.Shape == fixed:
		at = q.end()
	case q.Reset > lastSend:
		at = q.Reset // something is back by then, and one request will show how much
	}
	if freed := q.Log.frees(short); q.Shape == sliding && q.Timed && freed != 0 {
		if own := max(freed+q.Window+q.slack(), q.Floor); at == 0 || own < at {
			return own, !awaited
		}
	}
	if awaited && at <= now {
		return now + time.Second, false
	}
	return at, !awaited || q.Floor > now
}

func (q *quota) spend(units float64, now Instant) {
	q.Left -= units
	if q.Shape == sliding && q.Window > 0 {
		q.Log.add(units, q.Window, now)
	}
	if q.Began == 0 {
		q.Began = now
	}
	if now >= q.Early {
		q.Straddling += units
	}
}

// refund takes a request that did not count out of the log. Only one that never left is sure to have cost nothing.
func (q *quota) refund(units float64, sent Instant, unsent bool) {
	q.Log.amend(sent, -units)
	if unsent && sent >= q.Rolled {
		q.give(units)
	}
}

// chooseUnit works out what the quota counts. One with a plain name is taken to
// count the costs that the caller states, until it is seen to have charged less.
func (q *quota) chooseUnit(told *verdict.Quota, cost Cost, otherIsWeighted bool) {
	switch {
	case told.Weighted:
		q.Unit = weightedUnit(told.Name)
	case !cost.Stated || cost.total() <= 1 || q.PerCall:
	case otherIsWeighted || strings.Contains(told.Name, "request") || told.Limit-told.Remaining < cost.total():
		q.Unit, q.PerCall = requests, true
	default:
		// It has charged exactly what was stated, which settles it.
		q.Guessed = (q.Unit == requests || q.Guessed) && told.Limit-told.Remaining != cost.total()
		q.Unit = totalCost
	}
}
