package quota

import (
	"math"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// A window takes each unit to come back one period after it was spent. That
// keeps within a sliding window and a fixed one alike. Where units come back
// sooner, as at a fixed window's reset, the next reply shows it.
type window struct {
	Log    sendLog // heed's own units that are still in use
	Others float64 // and someone else's
	Shared bool    // someone else is spending as well
	Said   float64 // what the newest reply said was left

	Period time.Duration
	Stated bool // by a policy
	Fresh  int  // how often an unused quota has shown this Period
	// Coarse marks a reset that is a time in whole seconds. Rounded up, and less
	// a Date rounded down, it reads a second long: Over, once that has been shown.
	Coarse bool
	Over   time.Duration
	Floors bool // it has been refused at its reset, which must be rounded down
	// Under is how much later than it says the quota has turned out to reset.
	Under   time.Duration
	Renewed bool // a reply has shown it come back

	Halved int  // how often everything has been back in half the time
	Tried  bool // the period has stood a trial
	Tests  int  // refusals in a row while waiting with no reset to go by
}

type sendLog = sendlog.Log

// timed reports that the period is known, and not merely the longest reset seen.
func (w *window) timed() bool { return w.Period > 0 && (w.Stated || w.Fresh > 0) }

// slack is the margin on the log's timing.
func (q *Quota) slack() time.Duration {
	w := &q.Window
	slack := sendlog.Margin(w.Period) + w.Under
	if w.Coarse && !w.Renewed {
		// A weighted counter looks like a window until its reset, and has room only two units' time after it.
		slack += min(seconds(2*w.Period.Seconds()/q.size()), w.Period/10)
		if w.Period%(5*q.Step) == 4*q.Step {
			slack += q.Step // people choose round periods, so this one was rounded down
		}
	}
	return slack
}

func (q *Quota) expire(now Instant) {
	if w := &q.Window; w.timed() {
		before := now - w.Period - q.slack()
		if w.Log.Expire(before); q.Heard <= before && q.Misses == 0 {
			w.Others = 0
		}
	}
}

// trial returns a shorter period that is worth testing, or zero. The test is
// made with the last unit, so it is never refused.
func (q *Quota) trial() time.Duration {
	switch w := &q.Window; {
	case w.Tried || !w.timed() || q.Step < time.Second || q.Unit != requests || w.Log.Total < 1:
		return 0
	case w.Coarse && w.Over == 0 && !w.Stated && w.Period > q.Step:
		if w.Period <= 4*q.Step || w.Fresh > 1 && w.Period <= 100*q.Step {
			return w.Period - q.Step
		}
	case w.Period <= 2*q.Step && !w.Stated:
		return seconds(w.Period.Seconds()*min(max(1.2/q.size(), 0.125), 0.5)) >> w.Halved // resets this short would hide a bucket
	}
	return 0
}

func (q *Quota) windowOpens(need float64, queued bool, now Instant) Opening {
	w := &q.Window
	left := q.Left(now)
	reserve := 0.0
	if w.Shared {
		reserve = math.Floor(min(q.Misses, q.size()/8))
	}
	short := min(need+reserve, q.size()) - left
	if short <= tiny {
		if try := q.trial(); try > 0 && left < 2 && (queued || w.Renewed && try <= 2*time.Second) {
			return Opening{At: w.Log.Frees(1) + try + sendlog.Margin(try), Guess: true}
		}
		return Opening{}
	}

	own := Instant(math.MaxInt64) // when the log says that enough will be back
	if w.timed() {
		own = q.Heard
		if freed := w.Log.Frees(short); freed != 0 {
			own = freed
		}
		own += w.Period + q.slack()
	}
	if q.Behind {
		return Opening{At: own}
	}
	reset := q.Reset + q.slack() - sendlog.Margin(w.Period)
	if w.Floors {
		reset += q.Step
	}
	// A request that has left since the reset may have taken what came back then.
	spent := q.Reset <= q.Heard || q.Sent >= reset || q.Sent > q.Heard && q.Sent >= q.Early
	switch {
	case spent && w.timed() && q.Longest > 0:
		return Opening{At: own}
	case spent: // only a request can show whether there is room
		return Opening{At: min(own, q.Sent+time.Second<<w.Tests), Guess: true}
	case w.Coarse && w.timed() && w.Others == 0 && own <= reset+q.Step+w.Period/32 && !q.overRound():
		return Opening{At: own} // the reset may have been rounded down
	case w.timed() && w.Shared && q.Misses > 1 && w.Log.Total > q.size()/2:
		return Opening{At: own} // a unit that comes back before then is the stranger's, who will be first to it
	default:
		return Opening{At: min(own, reset)} // something is back by then, and one request will show how much
	}
}

func (q *Quota) spendWindow(m *mark, now Instant) {
	w := &q.Window
	left := q.Left(now)
	if try := q.trial(); try > 0 && left < 2 && left >= 1 {
		age := now - w.Log.Frees(1)
		if m.trial = age >= try && age < w.Period; m.trial && try >= q.Step && now-q.Sent > q.Step/20 {
			m.doubt = 0 // the others have had time to arrive, however slow their replies
		}
	}
	// After a wait the limit may have changed, or someone else may have got in first.
	rested := q.Held && now-q.Sent > w.Period/4 && (q.Lag <= w.Period/8 || !w.Renewed && !w.Stated)
	m.look = !m.trial && !q.Behind && (rested || left < m.units-tiny)
	w.Log.Add(m.units, w.Period, now)
	w.Log.Thin(2 * sendlog.Slots)
	m.used = w.Log.Total
}

// recedes reports a reset that moves away as the quota is spent. A window's stands still until it comes.
func (q *Quota) recedes(r *reading, now Instant) bool {
	return min(now, r.sent+50*time.Millisecond) < q.Early && r.early > q.Reset && r.Reset > q.Longest && !r.refused && !r.stray &&
		q.size()-r.Remaining > r.units
}

func (q *Quota) readWindow(r *reading, now Instant) (closed Instant) {
	w := &q.Window
	used, newest := q.size()-r.Remaining, r.sent >= q.Heard
	if r.refused {
		r.used -= r.units
	}
	if r.stray {
		q.adopt(r, used)
	}
	// A slow reply may mean a slow arrival, as on a new connection, and the server counts from that.
	if lag := now - r.sent; lag > 2*q.Lag+sendlog.Margin(w.Period) && (!w.Renewed || r.look) {
		w.Log.Postpone(r.sent, r.sent+min(lag, time.Second, max(w.Period, r.Reset)/4))
	}

	back := w.Log.Total - r.after - r.doubt - used
	surprise := used - r.used
	switch {
	case r.trial:
		q.judgeTrial(r, back, used, now)
	case r.look && r.Remaining <= q.size()/4 && q.size() >= 4 && w.timed() && q.began(r, surprise):
		// A new window has begun with the last one's count still in it.
		w.Period = max(w.Period, min(r.ends-q.Ends, w.Period+r.Step))
		q.becomeBucket(bucket{Rate: q.size() / w.Period.Seconds(), Fades: true}, r, now)
	case r.look && r.refused && q.Longest == 0:
		w.Tests = min(w.Tests+1, 12)
	case r.look && r.refused && r.late == 0 && !w.Floors:
		w.Floors = true
	case r.look && r.refused && w.Others == 0 && r.Reset <= 2*r.Step:
		w.Under = min(max(4*w.Under, sendlog.Margin(w.Period)), max(q.Step, w.Period/10))
	case r.look && !r.refused:
		w.Renewed, w.Tests = true, 0
	}
	if q.Refills {
		return 0
	}
	w.Log.Drop(back)
	q.measure(r, used)

	if newest {
		w.Said = r.Remaining
		// Requests sent later may have been counted first. Where the count is in doubt anyway, take it that they were not.
		least := surprise
		if !w.Shared && q.Unit == requests {
			least -= r.after
		}
		w.Shared = w.Shared || least > w.Others+tiny && q.Heard != 0 && !r.stray
		w.Others = max(min(max(w.Others, least), surprise+r.doubt), 0)
		w.Shared = w.Shared && (w.Others > 0 || q.Misses > 0 || !r.look)
	}
	q.noteReset(r, now)
	switch {
	case r.Remaining >= 1 || r.late == 0:
		return 0
	case w.timed() && w.Others == 0 && w.Log.Frees(1)+w.Period+q.slack() >= r.early:
		return r.early // the log shows where in that step the wait really ends
	default:
		return min(r.late, max(q.Reset, r.early))
	}
}

// began reports a reading from the start of a new window.
func (q *Quota) began(r *reading, surprise float64) bool {
	period := q.Window.Period
	return r.ends-q.Ends >= period && period > r.Step && !q.Window.Shared || surprise >= q.size()/4 && r.Reset+r.Step >= period-period/8
}

// adopt counts a request that left before the quota was known.
func (q *Quota) adopt(r *reading, used float64) {
	w := &q.Window
	if q.Heard == 0 {
		if !r.refused {
			w.Log.Add(min(r.units, used), 0, r.sent)
		}
		r.used = w.Log.Total
		if r.after > 0 {
			w.Log.Add(r.after, 0, r.lastSend)
		}
		return
	}
	r.used, r.doubt, r.after = w.Log.Total, w.Log.Total, 0
}

// judgeTrial reads the reply to the unit that was held back.
func (q *Quota) judgeTrial(r *reading, back, used float64, now Instant) {
	w := &q.Window
	switch try := q.trial(); {
	case back < 1 || try == 0:
		w.Tried = true
	case w.Coarse && r.Remaining < w.Said:
		// It was all back before the trial, as when a burst spans two windows, so that proves nothing.
	case w.Coarse && w.Over == 0 && w.Period > q.Step:
		if r.date < q.Ends && (r.ends > q.Ends || back > q.size()/4) { // otherwise it came too late to prove anything
			w.Period, w.Over = try, q.Step
		} else if used <= r.units && r.Reset == try {
			w.Period, w.Tried = try, true
		}
	case used <= r.units && w.Halved == 0:
		w.Halved++ // a window on the clock may have ended meanwhile, but not twice running
	default:
		b := bucket{Rate: back / (r.sent - w.Log.Frees(1)).Seconds()}
		if used > r.units {
			b.Proof = r.Remaining + r.spent
		}
		q.becomeBucket(b, r, now)
	}
}

// measure learns the period. The reset of an unused quota is that, unless
// windows are on the clock: then it is less, and a later one shows more.
func (q *Quota) measure(r *reading, used float64) {
	w := &q.Window
	if r.late != 0 {
		w.Coarse = !r.ResetAt.IsZero() && r.Step >= time.Second
	}
	if r.Window > 0 {
		w.Period, w.Stated = min(r.Window, longest), true
		return
	}
	if r.late == 0 {
		return
	}
	period := min(r.Reset, longest) - w.Over
	if !r.ResetAt.IsZero() && !w.Coarse && period > time.Second {
		period = period.Truncate(time.Second) // the rest is the fraction that Date drops
	}
	if period > w.Period {
		if w.Period != 0 {
			period, w.Over, w.Tried = period+w.Over, 0, false // what was tested was only the end of a window
		}
		w.Period, w.Fresh = period, min(w.Fresh, 1)
	}
	if used <= r.units && !r.refused && period+r.Step >= w.Period && (q.Limit > 0 || w.Renewed) {
		if w.Fresh++; w.Fresh > 1 && period == w.Period && q.overRound() {
			w.Period, w.Over = period-r.Step, r.Step // twice running, so it is 60 seconds and not 61
		}
	}
}

// overRound reports a period that reads a second more than people would choose.
func (q *Quota) overRound() bool {
	w := &q.Window
	return w.Coarse && w.Over == 0 && w.Period > q.Step && w.Period%(5*q.Step) == q.Step
}
