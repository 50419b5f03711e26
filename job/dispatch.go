package job

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	tick = 100 * time.Millisecond
	// The calls outstanding are bounded in number and by their items' size.
	baseCalls = 2048
	maxBytes  = 48 << 20
	// maxUnsaved is how many finished calls may wait for a slow disk before no more start.
	maxUnsaved = 256
	// maxIdle is how many goroutines are kept for later calls.
	maxIdle = 256
)

// A dispatcher starts calls and takes in their outcomes. It never waits for a
// limit itself: it keeps a few calls of every queue waiting in the transport,
// and starts another each time one is admitted. So a paused queue ties up
// little, and a call that is backing off holds up nothing.
//
// Calls and alarms drive it, each on its own goroutine and under its lock.
type dispatcher struct {
	*run
	ctx       context.Context
	committer *committer
	ended     chan struct{}
	rollCall  rollCall

	mu      sync.Mutex
	workers *workers
	// idle has the inboxes of the goroutines with no call. The latest is used
	// first, since its stack is still in the processor's cache.
	idle []chan *call

	calls    map[*call]struct{}
	maxCalls int
	unsaved  int // those whose outcomes wait for their commit
	bytes    int64
	sends    uint64 // attempts so far
	spells   []*spell

	// Queues that have just had a call admitted go before those that may be paused.
	moving, untried line
	busyQueues      int
	crowded         bool // a queue has no room for a call
	alarms          map[*time.Timer]*queue

	waitingSince map[uint32]time.Time // by row: see early

	aside       []*queue // see setAside
	othersHeard bool

	successor []uint32 // by row: the next with the same Order, or zero
	last      []uint32 // see Item.Last
	witnesses []uint32 // see Task.Applied
	unproven  []uint32 // uncertain rows that wait for one more of those
	chosen    int
	putOff    bool // some item was left pending
	stopping  bool
	over      bool
}

// dispatch runs the items, and returns when no more can go on.
func (r *run) dispatch(ctx context.Context) {
	d := &dispatcher{
		run: r, ctx: ctx, ended: make(chan struct{}),
		workers: newWorkers(r.cfg.Workers), calls: map[*call]struct{}{}, maxCalls: max(baseCalls, 4*r.cfg.Workers), alarms: map[*time.Timer]*queue{},
		waitingSince: map[uint32]time.Time{}, rollCall: rollCall{present: map[string]bool{}, absent: map[string]*absence{}},
	}
	linger := readsLinger
	if r.in.writes {
		linger = writesLinger
	}
	d.committer = startCommitter(r.ledger, linger, r.in.spool.surrender, d.finishSaved)
	d.do(d.plan)

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for interrupt, cancelled, ended := r.cfg.Stop, ctx.Done(), d.ended; ended != nil; {
		select {
		case <-ticker.C:
			if d.cfg.OnProgress != nil {
				d.cfg.OnProgress(d.meter.Progress())
			}
		case <-interrupt:
			interrupt = nil
		case <-cancelled:
			cancelled = nil
		case <-ended:
			ended = nil
		}
		d.do(d.checkLock)
	}
	d.endSpells()
	r.limitedBy = d.workers.limitedBy()
	if err := d.committer.stop(); err != nil {
		r.meter.halt("", Outcome{Reason: StorageFailed, Err: err})
	}
	if r.cfg.Limit > 0 && d.chosen > r.cfg.Limit {
		r.meter.halt("", Outcome{Reason: LimitReached})
	}
}

// do makes a change, and then starts whatever can start.
func (d *dispatcher) do(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.over {
		return
	}
	change()
	d.heedSignals()
	if d.over = !d.fill(); d.over {
		d.dismiss(0)
		for alarm := range d.alarms {
			alarm.Stop()
		}
		close(d.ended)
	}
}

func (d *dispatcher) checkLock() {
	if d.lock.taken() {
		d.stop(Outcome{Reason: LockLost, Err: ErrLockLost})
	}
}

// heedSignals stops the run if anything asks for that.
func (d *dispatcher) heedSignals() {
	if err := d.committer.err(); err != nil {
		d.stop(Outcome{Reason: StorageFailed, Err: err})
	}
	select {
	case <-d.cfg.Stop:
		d.interrupted = true
		d.stop(Outcome{Reason: Stopped})
	default:
		if d.ctx.Err() != nil {
			d.interrupted = true
			d.stop(Outcome{Reason: Stopped, Err: context.Cause(d.ctx)})
		}
	}
	if d.pastDeadline() {
		d.stop(Outcome{Reason: DeadlinePast})
	}
}

func (d *dispatcher) pastDeadline() bool {
	return !d.cfg.Deadline.IsZero() && !time.Now().Before(d.cfg.Deadline)
}

// stop starts nothing more, and lets the requests in flight finish.
func (d *dispatcher) stop(why Outcome) {
	d.meter.halt("", why)
	if !d.stopping {
		d.stopping = true
		d.recall(func(*call) bool { return true })
	}
}

// recall ends the waits of the chosen calls. Their rows go back to their queues.
func (d *dispatcher) recall(chosen func(*call) bool) {
	for c := range d.calls {
		if chosen(c) {
			c.recall()
		}
	}
}

// at rings an alarm at the given time. The run waits for it unless q is shut.
func (d *dispatcher) at(t time.Time, q *queue, ring func()) {
	var alarm *time.Timer
	alarm = time.AfterFunc(time.Until(t), func() {
		d.do(func() {
			delete(d.alarms, alarm)
			ring()
		})
	})
	d.alarms[alarm] = q
}

// park keeps q from starting calls until the given time.
func (d *dispatcher) park(q *queue, until time.Time) {
	if !q.parked {
		q.parked = true
		d.at(until, q, func() {
			q.parked = false
			d.offer(q, &d.untried)
		})
	}
}

// fill starts as many calls as are wanted, and reports whether the run goes on.
func (d *dispatcher) fill() bool {
	if d.stopping {
		return len(d.calls) > 0
	}
	for _, l := range []*line{&d.moving, &d.untried} {
		for len(*l) > 0 {
			q := (*l)[0]
			if !d.wantsCall(q) {
				l.pop()
				continue
			}
			full := len(d.calls) >= d.maxCalls || d.bytes+d.in.size(q.peek()) > maxBytes
			if len(d.calls) > 0 && (full || d.unsaved >= max(maxUnsaved, d.cfg.Workers)) {
				d.crowded = full && d.busyQueues > 1
				return true
			}
			l.pop()
			d.start(q)
			d.offer(q, l)
		}
	}
	if d.crowded = false; len(d.calls) > 0 {
		return true
	}
	for _, q := range d.alarms {
		if !q.shut() && (!q.parked || !q.empty()) {
			return true
		}
	}
	if len(d.aside) > 0 {
		d.takeUpAside()
		return d.fill()
	}
	if len(d.last) == 0 || d.putOff {
		return false
	}
	for _, n := range d.last {
		d.enqueue(n)
	}
	d.last = nil
	return d.fill()
}

// wantsCall reports whether q has too few calls waiting to be admitted. One is enough to keep
// a queue moving; one for each free worker lets the transport admit them at once. Queues have equal shares, and so take turns.
func (d *dispatcher) wantsCall(q *queue) bool {
	h := d.workers.hostOf(q.scope)
	ahead := min(h.size, h.size-h.busy+1, d.workers.size/max(d.busyQueues, 1))
	return !q.empty() && !q.shut() && !q.parked && !q.scope.spell.holds(q) && q.unadmitted < max(ahead, 1)
}

// offer puts q in line if it has a call to start.
func (d *dispatcher) offer(q *queue, l *line) {
	if busy := !q.empty() && !q.shut(); busy != q.busy {
		if q.busy = busy; busy {
			d.busyQueues++
		} else {
			d.busyQueues--
		}
	}
	if !q.listed && d.wantsCall(q) {
		q.listed = true
		*l = append(*l, q)
	}
}

func (d *dispatcher) queueOf(n uint32) *queue { return d.in.queues[d.in.at(n).queue] }

func (d *dispatcher) enqueue(n uint32) {
	if q := d.queueOf(n); !d.early(n) {
		q.rows = append(q.rows, n)
		d.offer(q, &d.untried)
	}
}

// requeue puts a row ahead of those that have not had a turn.
func (d *dispatcher) requeue(n uint32) {
	if !d.early(n) {
		d.putBack(d.queueOf(n), n)
	}
}

var errNotYet = errors.New("an accepted job has not ended yet")

// early reports whether row n has a time before which it does not start. It is queued then, or left to a later run.
func (d *dispatcher) early(n uint32) bool {
	e := d.open[n]
	if e == nil || time.Until(e.notBefore) <= 0 {
		return false
	}
	d.waitingSince[n] = cmp.Or(d.waitingSince[n], time.Now())
	switch bound := cmp.Or(d.cfg.MaxFollowUpWait, d.cfg.MaxWait); {
	case bound != 0 && e.notBefore.Sub(d.waitingSince[n]) > bound, !d.cfg.Deadline.IsZero() && e.notBefore.After(d.cfg.Deadline):
		d.putOff = true
		d.meter.halt(d.queueOf(n).scope.name, Outcome{Reason: Deferred, RetryAt: e.notBefore, Err: errNotYet})
	default:
		d.at(e.notBefore, d.queueOf(n), func() { d.requeue(n) })
	}
	return true
}

func (d *dispatcher) putBack(q *queue, n uint32) {
	if d.in.at(n).state() == Uncertain {
		q.checks = append(q.checks, n)
	} else {
		q.first = append(q.first, n)
	}
	d.offer(q, &d.moving)
}

func (d *dispatcher) start(q *queue) {
	q.unadmitted++
	d.launch(newCall(d, q, q.pop()))
}

func (d *dispatcher) launch(c *call) {
	c.queue.scope.calls++
	d.calls[c] = struct{}{}
	d.bytes += c.size
	if n := len(d.idle); n > 0 {
		d.idle[n-1] <- c
		d.idle = d.idle[:n-1]
	} else {
		go d.serve(c)
	}
}

// serve does one call after another. A new goroutine for each would spend much
// of its time growing its stack.
func (d *dispatcher) serve(c *call) {
	for inbox := make(chan *call, 1); c != nil; c = <-inbox {
		c.do(d.ctx)
		d.do(func() {
			d.dismiss(maxIdle)
			d.idle = append(d.idle, inbox)
			d.endTurn(c)
		})
	}
}

// dismiss ends all but keep of the idle goroutines.
func (d *dispatcher) dismiss(keep int) {
	for ; len(d.idle) > keep; d.idle = d.idle[:len(d.idle)-1] {
		close(d.idle[len(d.idle)-1])
	}
}

// admit makes way for the next call of c's queue.
func (d *dispatcher) admit(c *call) {
	if !c.admitted {
		c.admitted = true
		c.queue.unadmitted--
	}
	d.offer(c.queue, &d.moving)
}
