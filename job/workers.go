package job

import (
	"cmp"
	"math"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/watch"
)

// Unless their number is given, each host has workers of its own. It gets more
// while they are all busy and more of them bring more replies a second.

// MaxWorkers is how many requests a job has in flight at most, unless [Config.Workers] is set.
const MaxWorkers = 256

const (
	firstWorkers = 8
	// A step is how long one number of workers is tried: until a third of them have had a reply, and no less than this.
	minStep = 150 * time.Millisecond
	// nearlyAll is the share of the workers that must be busy, on average, for more to be of use.
	nearlyAll = 0.7
	// Replies that come sooner than quick get four times the first workers at once. With
	// slower ones, a server that takes one request at a time would let the last time out.
	quick = 5 * time.Second
)

// What held a run back: see [Summary.LimitedBy].
const (
	ByLimit   = "limit"   // the API's limits, or the configured ones
	ByWorkers = "workers" // as many requests were in flight as may be
	ByServer  = "server"  // with more in flight, replies only came more slowly
)

// workers is guarded by the dispatcher's lock.
type workers struct {
	pool  *heed.Workers
	size  int
	fixed *host // stands for all hosts, or is nil
	hosts map[string]*host
	busy  int
	spent map[string]time.Duration // by what held the hosts back
	// limited is what limits had cost by the latest success. Refusals that never end are the rows' own.
	limited time.Duration
}

type host struct {
	all  *workers
	pool *heed.Workers
	size int

	busy    int
	changed time.Time // when busy last did
	step    step
	// smaller has the last step at each of the sizes that it has grown from.
	smaller []step
	// rest is how many steps must pass before it grows again. It doubles with each try that fails.
	rest, tries int
	longest     time.Duration // that any reply has taken
}

type step struct {
	size            int
	began           time.Time
	worked          time.Duration // by all its workers together
	syncing         time.Duration // of that, waiting for intents to reach the disk
	replies, errors int           // to the requests sent since it began
	took            time.Duration // by those replies together
	longest         time.Duration // by any that came in it, whenever it was sent
	limited         bool          // a request had to wait for a limit
}

func (s *step) replyTime() float64 { return s.took.Seconds() / float64(max(s.replies, 1)) }

func newWorkers(fixed int) *workers {
	w := &workers{size: cmp.Or(fixed, MaxWorkers), hosts: map[string]*host{}, spent: map[string]time.Duration{}}
	if w.pool = heed.NewWorkers(w.size); fixed > 0 {
		w.fixed = &host{all: w, pool: w.pool, size: fixed}
	}
	return w
}

func (w *workers) hostOf(sc *scope) *host {
	if sc.host = cmp.Or(sc.host, w.fixed); sc.host == nil {
		name := hostName(sc.name)
		if w.hosts[name] == nil {
			w.hosts[name] = &host{all: w, pool: w.pool.Share(firstWorkers), size: firstWorkers}
		}
		sc.host = w.hosts[name]
	}
	return sc.host
}

// limitedBy names what held the run back for longest, if that was long enough to matter.
func (w *workers) limitedBy() (cause string) {
	longest := time.Second
	w.spent[ByLimit] = w.limited
	for _, by := range []string{ByLimit, ByWorkers, ByServer} {
		if w.spent[by] > longest {
			cause, longest = by, w.spent[by]
		}
	}
	return cause
}

func (w *workers) noteSuccess() { w.limited = w.spent[ByLimit] }

func (h *host) waited(w *watch.Wait) {
	h.step.limited = h.step.limited || !w.Own && w.Basis != heed.BasisOutage && w.Basis != heed.BasisRamp
}

func (h *host) addBusy(n int) time.Time {
	now := time.Now()
	if h.step.began.IsZero() {
		h.step.began, h.changed = now, now
	}
	h.step.worked += time.Duration(h.busy) * now.Sub(h.changed)
	h.busy, h.all.busy, h.changed = h.busy+n, h.all.busy+n, now
	return now
}

// begin notes that a request has taken a worker, and sets since.
func (h *host) begin(since *time.Time) {
	h.end(since, false, false)
	*since = h.addBusy(1)
}

// end notes that a request has given back its worker, and clears since.
func (h *host) end(since *time.Time, failed, answered bool) {
	if since.IsZero() {
		return
	}
	now, began, s := h.addBusy(-1), *since, &h.step
	switch *since, s.longest = (time.Time{}), max(s.longest, now.Sub(began)); {
	case began.Before(s.began):
	case failed:
		s.errors++
	case answered:
		s.replies, s.took = s.replies+1, s.took+now.Sub(began)
	}
	if length := now.Sub(s.began); length >= minStep && 3*(s.replies+s.errors) > h.busy {
		s.size = h.size
		h.all.spent[h.resize(*s, length)] += length
		h.step = step{began: now}
	}
}

// resize sets the number of workers after a step, and says what held that step back.
func (h *host) resize(s step, length time.Duration) (limitedBy string) {
	inFlight := s.worked.Seconds() / length.Seconds()
	full := inFlight >= nearlyAll*float64(h.size) || !s.limited && h.busy+1 >= h.size && s.replyTime() > minStep.Seconds()
	// Some servers hold each request over their limit longer than the last, and more workers only add to those.
	if s.longest > h.longest+minStep && s.longest.Seconds() > 10*s.replyTime()+minStep.Seconds() {
		h.rest = max(h.rest, 3)
	}
	h.longest = max(h.longest, s.longest)
	if n := len(h.smaller); n > 0 && full {
		before, growth := h.smaller[n-1], float64(h.size)/float64(h.smaller[n-1].size)
		// Four times the workers must bring twice the replies, and few errors. Where they wait
		// for our own disk, it is enough that they gain a little by sharing its syncs.
		gain := math.Sqrt(growth)
		if 3*before.syncing > before.worked {
			gain = 1.1
		}
		if s.replyTime()*gain > before.replyTime()*growth || 10*s.errors > s.replies {
			h.smaller, h.size, h.rest, h.tries = h.smaller[:n-1], before.size, 2<<min(h.tries, 8), h.tries+1
			h.pool.Resize(h.size)
			return ByServer
		}
	}
	switch h.rest--; {
	case h.all.fixed == nil && float64(h.all.busy) >= nearlyAll*MaxWorkers:
		return ByWorkers
	case !full && s.limited:
		return ByLimit
	case !full, 10*s.errors > s.replies:
		return ""
	case h == h.all.fixed, h.rest >= 0 && h.tries == 0:
		return ByWorkers
	case h.rest >= 0:
		return ByServer
	}
	if h.size *= 2; h.tries == 0 && h.smaller == nil && s.replyTime() < quick.Seconds() {
		h.size *= 2
	}
	h.size, h.smaller = min(h.size, MaxWorkers), append(h.smaller, s)
	h.pool.Resize(h.size)
	return ""
}
