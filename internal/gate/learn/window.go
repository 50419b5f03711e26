package learn

import (
	"math"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// A window is a guess that count requests fit in each period. The best client
// sends them at once and waits. A test sends the next two counts sooner.
type window struct {
	account
	count    float64
	period   time.Duration
	shortest time.Duration // that is still likely
	shut     time.Duration // it has been seen shut this far into a period

	trying time.Duration // the period that the count in progress keeps to
	began  float64       // the requests accepted before that count
	free   float64       // and those that the limiter is known to have forgotten
	passes int           // counts in a row that have fitted
}

func (w *window) on() bool { return w.count > 0 }

func (w *window) rate() float64 { return perSecond(w.count, w.period) }

func (w *window) testing() bool { return w.trying < w.period }

// allowed is the count less half of the margin. The other half lengthens the period.
func (w *window) allowed() float64 { return w.count - math.Floor(w.count*w.margin/2) }

// adopt keeps to f. refused says that f explains the refusal that ended c.
func (w *window) adopt(f *fit, c *cycle, t trace, refused bool) {
	tested := w.testing()
	w.period, w.slack, w.shortest = f.period, clamp(f.slack, leastSlack, 1), turns(f.count, max(f.hope, f.rate()))
	if refused || w.price == 0 {
		start := t.when(c.total() + 1 - f.count)
		if w.charge(c, tested, max(c.reopened-start-w.period, w.period/10).Seconds()*f.rate()); !f.penalty {
			w.shut = max(w.shut, c.shut-start)
		}
	}
	w.count = f.count
}

// resume starts a count after a refusal or a rest.
func (w *window) resume(t trace, here point) {
	w.began, w.trying, w.passes = here.n, w.period, 0
	if w.due(t) > here.at+w.period/10 && t.when(here.n)-t.when(here.n+1-w.count) < w.period/5 {
		w.free = here.n // a burst is back sooner than a sliding window would allow
	}
}

// next returns the window as it will be for the next count.
func (w window) next() window {
	w.began, w.kept, w.passes = w.began+w.allowed(), w.kept+w.count, w.passes+1
	if w.testing() {
		if w.passes < 2 {
			return w // one count may fit because a window on the clock has turned
		}
		// The last wait was a penalty, or the limit has risen.
		w.price += (w.period - w.trying).Seconds() * perSecond(w.count, w.trying)
		if w.period, w.shut, w.slack, w.kept = w.trying, 0, 1, math.MaxInt32; w.period == time.Second {
			w.slack, w.kept = 0.08, 0 // few windows are shorter
		}
	}
	switch p := w.period; {
	case !w.owes():
		return w
	case p < 2*time.Second:
		w.trying = p / 3
	case w.shortest < p*9/10:
		w.trying = clamp(time.Duration(math.Sqrt(p.Seconds()*w.shortest.Seconds())+0.2)*time.Second, time.Second, p-time.Second)
	default:
		w.trying = p - (p / 2).Truncate(time.Second) // a wait in whole seconds then ends on time
	}
	w.passes = 0
	return w
}

// due returns when the next request fits.
func (w *window) due(t trace) instant {
	oldest, period := t.total()+1-w.allowed(), w.trying
	if !w.on() || oldest <= w.free {
		return 0
	}
	if t.total()-w.began >= w.allowed() {
		period = w.next().trying
	}
	return t.when(oldest) + period + sendlog.Margin(period) + time.Duration(w.margin/2*float64(min(period, time.Second)))
}

// send counts a request, and reports whether it begins a count.
func (w *window) send(here point) (begins bool) {
	if begins = w.on() && here.n-w.began >= w.allowed(); begins {
		*w = w.next()
	}
	return begins
}
