package gate

import (
	"math"
	"strings"
	"time"

	"github.com/heed/heed/verdict"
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
	Timed  bool // Window is stated or was measured from an empty quota, not merely the longest reset seen
	// Excess is how much too long Window may be. A reset rounded up less a Date
	// rounded down is a second more than the period, unless windows are on the clock.
	Excess     time.Duration
	Trimmed    bool          // the excess has been taken off
	Renewed    bool          // it has been seen to come back
	Longest    time.Duration // the longest reset seen
	Lengthened int           // how many times that has grown
	Lag        time.Duration // how old the latest reply was when it came
	Rate       float64       // of refill, a second

	Left   float64
	Credit float64 // all that has come back
	Low    float64 // the least remaining reported since nothing was in flight
	At     Instant // when Left was last brought up to date
	Log    sendLog

	Early, Reset Instant    // the next reset lies between them
	Peg          [2]Instant // the same by one reply alone, kept until it may have passed
	PegLeft      float64    // and what that reply said was left
	Floor        Instant    // the server said that nothing is left until then
	Began        Instant    // the first send of this window; replies to earlier ones are stale
	Rolled       Instant
	Used         float64 // sent into this window
	Straddling   float64 // sent since Early, so perhaps into the next window

	Heard       Instant // when the latest request to be answered was sent
	Looking     Instant // when a request left alone to see whether anything has changed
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
	lastSend    Instant // by anyone in the scope
	early, late Instant // bounds of the reset, or zero

	units  float64 // this request's
	spent  float64 // the lane's total, with this request
	after  float64 // sent since
	doubt  float64 // sent just before, and perhaps not counted in Remaining
	credit float64 // come back since
	logged float64 // in the log when it left
	last   bool    // nothing else is in flight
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
func (q *quota) reserve(now Instant) float64 {
	size := q.size()
	switch {
	case q.Shape == refilling:
		// A bucket refills as fast half full as empty, so a reserve costs nothing in the long run.
		return min(size*(0.03+0.1*q.Misjudged)+1, (size-1)/2)
	case q.wary(now):
		return math.Floor(min(q.Misjudged, size/8))
	default:
		return 0
	}
}

func (q *quota) give(units float64) {
	units = clamp(units, 0, max(q.size()-q.Left, 0))
	q.Left += units
	q.Credit += units
}

// advance credits what has come back by now. open is the units not answered yet.
func (q *quota) advance(open float64, now Instant) {
	if q.Shape == refilling {
		q.give(q.Rate * (now - q.At).Seconds())
		q.At = now
		return
	}
	if back := q.Log.expire(now - q.Window - q.slack()); q.Timed && back > 0 {
		switch q.Renewed = true; {
		case q.Shape == sliding && (q.wary(now) || q.Unit != requests):
			q.give(min(back, q.size()-q.Log.Total-q.Left))
		case q.Shape == sliding || q.creditsByLog(now):
			q.give(q.size() - q.Log.Total - q.Left)
		}
	}
	if end := q.end(); q.Shape == fixed && end != 0 && now >= end {
		q.roll(min(open, q.Straddling), now)
		if !q.creditsByLog(now) {
			q.Left = 0 // look before spending: the limit may have changed, or someone else got in first
		} else {
			q.give(q.size() - q.Used - q.Left)
		}
	}
	q.At = now
}

// roll starts the next fixed window, into which some units may have gone already.
func (q *quota) roll(used float64, now Instant) {
	q.Early, q.Reset, q.Floor, q.Began, q.BaseAt = 0, 0, 0, 0, 0
	q.Used, q.Straddling, q.Low, q.Rolled, q.Renewed = used, 0, q.size(), now, true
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

// A demand is a request, as a quota sees it.
type demand struct {
	units    float64
	doubt    float64 // sent just before it
	awaited  bool    // replies are on their way
	queued   bool    // others are waiting behind it
	lastSend Instant
}

// opens returns when there will be enough. Unless it is sure, a reply may bring that forward.
func (q *quota) opens(d demand, now Instant) (at Instant, sure bool) {
	need := min(d.units, q.size())
	short := min(need+q.reserve(now), q.size()) - q.Left
	switch {
	case q.Shape == refilling && (q.Floor > now || short <= tiny):
		return q.Floor, true
	case q.Shape == refilling && q.Rate > 0:
		return now + seconds(short/q.Rate) + 1, !d.awaited
	case short > tiny:
		return q.renewal(d, short, now)
	case d.awaited && q.Heard < q.Looking:
		return now + q.Lag, false
	case q.wary(now) && d.doubt > q.Left-q.reserve(now):
		return now + overtaking, false // spend half of what is left, then look again
	case q.Excess > 0 && q.Window <= 4*q.Excess && q.Renewed && q.Left < 2*need && d.queued && q.Began != 0 && q.Log.frees(1) >= q.Began:
		// The last unit costs nothing to hold back, and its reply will show whether the period is shorter.
		return max(q.Began+q.Window-q.Excess+q.slack(), q.Floor), true
	default:
		return q.Floor, true
	}
}

// renewal returns when a window that is short of units will have them.
func (q *quota) renewal(d demand, short float64, now Instant) (at Instant, sure bool) {
	var own Instant // when the log says that they will be back
	if freed := q.Log.frees(short); q.Timed && freed != 0 {
		own = max(freed+q.Window+q.slack(), q.Floor)
	}
	switch {
	case q.Shape == fixed:
		if at = q.end(); own != 0 && (at == 0 || own < at) && q.creditsByLog(now) {
			return own, !d.awaited
		}
	case own != 0 && (d.awaited || q.Reset == 0 || own < q.Reset+q.slack()+q.Window/logSlots):
		return own, !d.awaited
	case own != 0 && q.Misjudged > 0 && q.wary(now) && q.Log.Total > q.size()/2:
		return own, true // a unit that comes back before then is the stranger's, who will be first to it
	case q.Heard >= d.lastSend || !d.awaited:
		at = q.Reset // something is back by then, and one request will show how much
	}
	if d.awaited && at <= now {
		return now + time.Second, false
	}
	return at, !d.awaited || q.Floor > now
}

// creditsByLog reports that a fixed window's replies are too slow to wait for one at each reset.
func (q *quota) creditsByLog(now Instant) bool { return !q.wary(now) && q.Lag > q.Window/20 }

func (q *quota) spend(units float64, alone bool, now Instant) {
	q.Left -= units
	q.Used += units
	q.Renewed = q.Renewed || q.Reset != 0 && now >= q.Reset
	if alone {
		q.Low = q.size()
		// After a long wait the limit may have changed, and where replies are quick it costs nothing to look.
		if q.Shape == sliding && q.Lag <= q.Window/100 && now-q.Heard > q.Window/2 {
			q.Looking = now
		}
	}
	if q.Shape != refilling && q.Window > 0 {
		if q.Shape == sliding && (len(q.Log.Entries) == 0 || now-q.Began >= q.Window) {
			q.Began = now
		}
		q.Log.add(units, q.Window, now)
	}
	if q.Began == 0 {
		q.Began = now
	}
	if now >= q.Early {
		q.Straddling += units
	}
}

// unreported is told of a success that did not mention the quota. One that has
// gone unmentioned past its reset may not cover these requests, and must not hold them back.
func (q *quota) unreported(now Instant) {
	if now >= q.Reset && now-q.Heard > 2*q.Window {
		q.Left, q.Log = q.size(), sendLog{}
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
