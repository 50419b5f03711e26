package job

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heed/heed"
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
type dispatcher struct {
	*run
	workers   *heed.Workers
	committer *committer

	// A call passes through these in turn. Each has room for all the calls.
	admitted, returned chan *call
	// idle has the inboxes of the goroutines with no call. The latest is used
	// first, since its stack is still in the processor's cache.
	idle []chan *call

	calls    map[*call]struct{}
	maxCalls int
	bytes    int64
	sends    atomic.Uint64 // attempts so far
	spells   []*spell

	// Queues that have just had a call admitted go before those that may be paused.
	moving, untried line
	busyQueues      int
	alarms          []alarm

	successor []uint32 // by row: the next with the same Order, or zero
	last      []uint32 // see Item.Last
	witnesses []uint32 // see Task.Applied
	unproven  []uint32 // uncertain rows that wait for one more of those
	chosen    int
	putOff    bool // some item was left pending
	stopping  bool
}

// An alarm puts a queue, or an uncertain row, back to work.
type alarm struct {
	at    time.Time
	queue *queue
	ring  func()
}

// dispatch runs the items, and returns when no more can go on.
func (r *run) dispatch(ctx context.Context) {
	d := &dispatcher{
		run: r, workers: heed.NewWorkers(r.cfg.Workers), committer: startCommitter(r.ledger, r.in.spool.surrender),
		calls: map[*call]struct{}{}, maxCalls: max(baseCalls, 4*r.cfg.Workers),
	}
	d.admitted, d.returned = make(chan *call, d.maxCalls), make(chan *call, d.maxCalls)
	defer d.dismiss(0)
	d.plan()

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	interrupt, cancelled := r.cfg.Stop, ctx.Done()
	for d.heedSignals(ctx); d.fill(ctx); d.heedSignals(ctx) {
		select {
		case c := <-d.admitted:
			d.admit(c)
		case c := <-d.returned:
			d.idle = append(d.idle, c.inbox)
			d.dismiss(maxIdle)
			d.finish(c)
		case now := <-ticker.C:
			d.review(now)
		case <-interrupt:
			interrupt = nil
		case <-cancelled:
			cancelled = nil
		}
	}
	d.endSpells()
	if err := d.committer.stop(); err != nil {
		r.meter.halt("", Outcome{Reason: StorageFailed, Err: err})
	}
	if r.cfg.Limit > 0 && d.chosen > r.cfg.Limit {
		r.meter.halt("", Outcome{Reason: LimitReached})
	}
}

// heedSignals stops the run if anything asks for that.
func (d *dispatcher) heedSignals(ctx context.Context) {
	if err := d.committer.err(); err != nil {
		d.stop(Outcome{Reason: StorageFailed, Err: err})
	}
	select {
	case <-d.cfg.Stop:
		d.interrupted = true
		d.stop(Outcome{Reason: Stopped})
	case <-ctx.Done():
		d.interrupted = true
		d.stop(Outcome{Reason: Stopped, Err: context.Cause(ctx)})
	default:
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

// fill starts as many calls as are wanted, and reports whether the run goes on.
func (d *dispatcher) fill(ctx context.Context) bool {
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
			if len(d.calls) > 0 && !d.hasRoom(d.in.size(q.peek())) {
				return true
			}
			l.pop()
			d.start(ctx, q)
			d.offer(q, l)
		}
	}
	if len(d.calls) > 0 || slices.ContainsFunc(d.alarms, func(a alarm) bool { return !a.queue.shut() }) {
		return true
	}
	if len(d.last) == 0 || d.putOff {
		return false
	}
	for _, n := range d.last {
		d.enqueue(n)
	}
	d.last = nil
	return d.fill(ctx)
}

// hasRoom reports whether a call for an item of this size may join those outstanding.
func (d *dispatcher) hasRoom(size int64) bool {
	return len(d.calls) < d.maxCalls && d.bytes+size <= maxBytes && d.committer.unsaved.Load() < int64(max(maxUnsaved, d.cfg.Workers))
}

// wantsCall reports whether q has too few calls waiting to be admitted. One is
// enough to keep a queue moving; more let the transport admit several at once.
func (d *dispatcher) wantsCall(q *queue) bool {
	ahead := min(d.cfg.Workers, d.maxCalls/2/max(d.busyQueues, 1))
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

func (d *dispatcher) enqueue(n uint32) {
	q := d.in.queues[d.in.at(n).queue]
	q.rows = append(q.rows, n)
	d.offer(q, &d.untried)
}

// requeue puts a row ahead of those that have not had a turn.
func (d *dispatcher) requeue(n uint32) { d.putBack(d.in.queues[d.in.at(n).queue], n) }

func (d *dispatcher) putBack(q *queue, n uint32) {
	if d.in.at(n).state() == Uncertain {
		q.checks = append(q.checks, n)
	} else {
		q.first = append(q.first, n)
	}
	d.offer(q, &d.moving)
}

func (d *dispatcher) start(ctx context.Context, q *queue) {
	c := newCall(d, q, q.pop())
	q.unadmitted++
	q.scope.calls++
	d.calls[c] = struct{}{}
	d.bytes += c.size
	if n := len(d.idle); n > 0 {
		c.inbox, d.idle = d.idle[n-1], d.idle[:n-1]
	} else {
		c.inbox = make(chan *call, 1)
		go d.serve(ctx, c.inbox)
	}
	c.inbox <- c
}

// serve does one call after another. A new goroutine for each would spend much
// of its time growing its stack.
func (d *dispatcher) serve(ctx context.Context, inbox <-chan *call) {
	for c := range inbox {
		c.do(ctx)
		d.returned <- c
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
		d.offer(c.queue, &d.moving)
	}
}
