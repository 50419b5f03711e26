package quota

import "time"

// A shape is how a quota's units come back. All but the first are buckets.
type shape int

const (
	windowed  shape = iota // at most a period after they were spent
	trickling              // steadily, as replies have shown
	filling                // steadily, and the reset is the time until it is full
	declared               // the same, and the server says so
	fading                 // a window's count fades through the next one
)

// reshape looks for what a quota of the present shape could not have said.
func (q *Quota) reshape(r *reading, now Instant) {
	w, b, used := &q.Window, &q.Bucket, q.size()-r.Remaining
	switch {
	case r.Refills && q.Shape != declared:
		q.becomeBucket(declared, 0, r, now)
	case q.Heard == 0 || q.Shape == declared:
	case q.Shape == trickling && r.early > r.sent && !r.refused && q.size() > 2:
		q.Shape = filling // its reset has grown
	case q.Shape != windowed: // it may have been a window after all
		allBack := r.sent >= q.Heard && min(q.level(r)-r.doubt-b.Left, r.Remaining) > q.size()/2+1 && r.Reset > 2*r.Step+q.Longest/2
		slides := q.Shape == fading && r.ends > q.Ends && r.ends-q.Ends < w.Period
		if allBack || slides || q.Shape == trickling && b.Emptied > 2 && b.Rate*w.Period.Seconds() < q.size() {
			q.Shape, q.Bucket, q.Heard, q.Longest, r.stray = windowed, bucket{}, 0, 0, true
		}
	case q.fades(r, used):
		w.Period = max(w.Period, min(r.ends-q.Ends, longest))
		q.becomeBucket(fading, 0, r, now)
	case r.refused:
	case r.Reset > q.Longest && min(now, r.sent+brief) < q.Early && used > r.units && q.size() > 2 &&
		(r.Remaining < w.Low || r.Reset > q.Longest+r.Step+brief):
		// The reset moves away as the quota is spent. A window's stands still until it comes.
		q.becomeBucket(filling, 1/max(q.Longest, brief).Seconds(), r, now)
	case w.Period <= 2*q.Step && r.sent-q.Heard > brief && (used <= r.units || r.trial > 0 && q.back(r) > 0 && r.Remaining+r.spent > b.Base):
		// Units have come back since the last reply. In a window that happens once a period.
		if within := min(w.Period, time.Second) * 7 / 8; r.sent-b.Since < within {
			rate := max(q.back(r), 2) / (r.sent - b.Since).Seconds()
			if used <= r.units { // it is full, so that may be far too low
				rate = max(rate, q.size()/w.Period.Seconds())
			}
			q.becomeBucket(trickling, rate, r, now)
		} else if b.Since, b.Base = q.Heard, r.Remaining+r.spent; r.trial > 0 && now+r.trial-b.Since < within {
			w.Tried = false // there is time to see it happen again
		}
	}
}

// fades reports that a new window has begun with more in it than heed or anyone else has had time to spend.
func (q *Quota) fades(r *reading, used float64) bool {
	w := &q.Window
	began := r.look && w.Others.Share == 0 && r.Reset+r.Step >= w.Period-w.Period/8 && w.Period > 2*r.Step
	if moved := r.ends - q.Ends; r.ends != 0 {
		began = moved >= w.Period && moved > r.Step && r.sent < q.Reset+moved
	}
	age := min(max(w.Period-r.Reset, 0)+w.Over+r.Step+w.Period/8, w.Period)
	return began && used-w.Log.Since(r.sent-age) > 2+max(q.size()/8, min(w.Others.Share, q.size()/3))
}

// trial returns when to spend the window's last unit, to see whether others are back
// after only the given time, or zero. Since that unit is free, it is never refused.
func (q *Quota) trial() (at Instant, after time.Duration) {
	w := &q.Window
	switch part := seconds(w.Period.Seconds() * min(max(1.2/q.size(), 0.125), 0.3)); {
	case q.Step < time.Second || q.Unit != requests || w.Log.Total < 1 || w.Tried:
	case q.blurred() && (w.Period <= 6*q.Step || w.Renewed && w.Period <= 20*q.Step && w.Period%(5*q.Step) != 0):
		return w.Log.Frees(1) + w.Period - q.Step + w.margin(), w.Period - q.Step
	case w.Period <= 2*q.Step && max(q.Sent-w.Log.Frees(1), q.Lag) < w.Period*3/4-part:
		return q.Sent + part, part // resets this short would hide a bucket
	}
	return 0, 0
}

// back is how much less is in use than was thought.
func (q *Quota) back(r *reading) float64 {
	return r.used + q.Window.Others.Used + r.Remaining - q.size()
}

// blurred reports a period that may read a step too long: a time that is rounded up, less a Date that is rounded down.
func (q *Quota) blurred() bool {
	return q.Ends != 0 && q.Step >= time.Second && !q.Window.Stated && q.Window.Over == 0 && q.Window.Period > q.Step
}

// overRound reports a period that reads a second more than people would choose.
func (q *Quota) overRound() bool { return q.blurred() && q.Window.Period%(5*q.Step) == q.Step }
