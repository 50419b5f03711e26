package quota

import (
	"cmp"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// A window takes each unit to come back one period after it was spent. That
// keeps within a sliding window and a fixed one alike. Where units come back
// sooner, as at a fixed window's reset, the next reply shows it.
type window struct {
	Log    sendlog.Log // heed's own units that are still in use
	Low    float64     // the least that was said to be left, since every request had last been answered
	Others others

	Period  time.Duration // the longest reset seen less Over, unless a policy has Stated it
	Stated  bool
	Over    time.Duration // by how much resets read too long
	Late    time.Duration // how much longer than a period refusals have shown that units take
	Missed  Instant       // when one last did
	Renewed bool          // a request has found room after a wait
	Tried   bool          // a trial is under way, or has found nothing back
}

func (w *window) margin() time.Duration { return sendlog.Margin(w.Period) }

// slack is how much to add to a period or a reset, beyond the margin.
func (q *Quota) slack() time.Duration {
	w := &q.Window
	// A count that fades looks like a window until its reset, and has room only two units' time after that.
	switch {
	case !q.blurred() || w.Renewed || q.overRound():
		return w.Late
	case w.Period <= 20*q.Step && w.Period%(5*q.Step) != 4*q.Step || w.Period%(5*q.Step) == 0:
		return w.Late + min(seconds(2*w.Period.Seconds()/q.size()), w.Period/10)
	default: // people choose round periods, so this one was rounded down, or is part of a longer one
		return w.Late + q.Step + min(seconds(2*max(w.Period, time.Minute).Seconds()/q.size()), w.Period/10)
	}
}

// span is how long a unit counts for.
func (q *Quota) span() time.Duration {
	period := cmp.Or(q.Window.Period, longest)
	if !q.Window.Renewed {
		period = max(period, time.Second) // a shorter one may be only the time that a bucket takes over one unit
	}
	return period + q.Window.margin() + q.slack()
}

func (q *Quota) windowLeft(now Instant) float64 {
	q.Window.Log.Expire(now - q.span())
	q.turnOthers(now)
	return q.size() - q.Window.Log.Total - q.Window.Others.Used
}

// windowOpens returns when so many more units will be back.
func (q *Quota) windowOpens(short float64) Opening {
	w := &q.Window
	own, reset := cmp.Or(w.Log.Frees(short), q.Heard)+q.span(), q.Reset+q.slack()
	switch {
	case q.Behind:
	case q.Longest == 0: // with no reset, only a request can show whether there is room
		return Opening{At: min(own, q.Sent+time.Second+w.Late), Guess: true}
	case q.Reset <= q.Heard || q.Sent >= reset || (q.Sent > q.Heard || q.Open > tiny) && q.Sent+brief >= q.Early || w.Others.Slides:
		// What comes back at the reset may be taken, by a request that has left since or by someone else.
	case own <= reset+q.Step+w.Period/32 && (w.Missed != 0 || q.Ends != 0 && w.Over == 0 && !q.overRound()):
		// The reset may have been rounded down.
	case reset+q.Lag < own:
		return Opening{At: reset} // something is back by then, and one request will show how much
	}
	return Opening{At: own}
}

func (q *Quota) spendWindow(m *mark, left float64, now Instant) {
	w := &q.Window
	left -= min(q.spare(), q.size()-m.units)
	// After a wait the limit may have changed, so one request looks first. That
	// costs a run one reply's time, so it is left until the run is long enough.
	cheap := q.Lag <= w.Period/8 && 150*q.Lag.Seconds() <= w.Period.Seconds()*q.Spent/q.size()
	rested := q.Held && (cheap && now-q.Sent > w.Period/4 && !w.Others.Slides || q.blurred() && !w.Renewed)
	if at, after := q.trial(); left >= 1 && left < 2 && now >= at && now < at+q.Step/2 && now-q.Sent > brief {
		m.trial, m.doubt, w.Tried = after, 0, true // the others have had time to arrive, however slow their replies
	} else if m.look = !q.Behind && (rested || left < m.units-tiny); m.look {
		q.Looked = now
	}
	if q.Open <= tiny {
		w.Low = q.size()
	}
	w.Log.Add(m.units, w.Period, now)
	w.Log.Thin(2 * sendlog.Slots)
	m.used = w.Log.Total
}

func (q *Quota) readWindow(r *reading, now Instant) (closed Instant) {
	w, used := &q.Window, q.size()-r.Remaining
	switch {
	case q.Heard == 0: // neither this request nor those that left with it were counted
		if w.Low = q.size(); !r.refused {
			w.Log.Add(min(r.units, used), 0, r.sent)
		}
		r.used = w.Log.Total
		if r.after > 0 {
			w.Log.Add(r.after, 0, q.Sent)
		}
	case r.stray:
		r.used, r.doubt, r.after = w.Log.Total, w.Log.Total, 0
	case r.refused:
		r.used -= r.units
	}
	// A slow reply may mean a slow arrival, as on a new connection, and the server counts from that.
	if lag := now - r.sent; (q.Heard == 0 || lag > 2*q.Lag+w.margin()) && (!w.Renewed || r.look) {
		w.Log.Postpone(r.sent, r.sent+min(lag, time.Second, max(w.Period, r.Reset)/4))
	}
	q.measure(r)
	q.noteRefusal(r, now)

	if r.late != 0 && (w.Others.Share > 0 || r.look) && used <= q.size()/2 {
		r.used -= w.Log.Expire(r.early - q.span()) // what is in use is not these, so it may be someone else's
	}
	if w.Low = min(w.Low, r.Remaining); r.ends > q.Ends {
		w.Low = r.Remaining
	}
	if w.Log.Drop(w.Log.Total - used - r.after - r.doubt); q.Open <= tiny && !r.stray {
		w.Log.Drop(w.Log.Total - q.size() + w.Low) // the last to arrive has been answered
	}
	q.readOthers(r, used)
	q.noteReset(r, now)

	switch own := w.Log.Frees(1) + q.span(); {
	case r.Remaining >= 1 || r.late == 0:
		return 0
	case own < r.early:
		return min(r.late, max(q.Reset, r.early))
	case w.Others.Used >= 1:
		return min(r.late, own)
	default:
		return r.early // the log holds requests for the rest of that step
	}
}

// measure learns the period. The reset of an unused quota is that, unless
// windows are on the clock: then it is less, and a later one shows more.
func (q *Quota) measure(r *reading) {
	w, period := &q.Window, min(r.Reset, longest)
	if r.Step < time.Second && period > time.Second*3/4 { // periods are whole seconds
		if r.ends == 0 {
			period += time.Second - 1 // it is short by the time that has passed, not long by Date's fraction
		}
		period = max(period.Truncate(time.Second), time.Second)
	}
	switch less := w.Period - q.Step; {
	case r.Window > 0:
		w.Period, w.Stated = min(r.Window, longest), true
	case period > w.Period+w.Over:
		w.Period, w.Over, w.Tried = period, 0, false
	case q.blurred() && (r.trial == less && q.back(r) > 0 || r.ends-q.Ends == less && q.back(r)-r.doubt > q.size()/4):
		if w.Tried = false; r.ends-q.Ends <= less { // otherwise it has only found the end of a window on the clock
			w.Period, w.Over = less, q.Step
		}
	case w.Renewed && q.overRound():
		w.Period, w.Over = less, q.Step // it is 60 seconds and not 61
	}
}

// noteRefusal lengthens the wait for units that turn out not to be back.
func (q *Quota) noteRefusal(r *reading, now Instant) {
	switch w := &q.Window; {
	case !r.refused && r.held && r.trial == 0:
		if w.Renewed = true; q.Longest == 0 {
			w.Late = 0
		}
	case !r.refused || r.Remaining >= r.units || r.sent <= w.Missed || r.stray:
	case q.Longest == 0:
		w.Late, w.Missed = min(2*w.Late+time.Second, time.Hour), now
	case r.late == 0: // the reset is past, so it was rounded down
		w.Late, w.Missed = min(2*w.Late+w.margin()/2, max(q.Step, w.Period/10)), now
	case w.Others.Last == 0 && r.Reset <= 2*q.Step+w.margin() && w.Late < 2*w.margin():
		w.Late, w.Missed = 2*w.Late+w.margin()/2, now
	}
}
