package job

import (
	"errors"
	"time"

	"github.com/heed/heed"
)

// endTurn follows a call's handler. After a success, its queue goes on while the outcome is being stored.
// Any other outcome may stop the queue, and is taken in first.
func (d *dispatcher) endTurn(c *call) {
	c.host.step.syncing += c.syncing
	c.host.end(&c.busySince, false, true)
	if c.outcome.wrote && c.sends == 0 && c.flags&write != 0 {
		d.stop(Outcome{Reason: Review, Err: errUnseen})
	}
	if c.outcome.State.succeeded() {
		d.admit(c)
	}
	if c.last.entry == nil {
		d.finish(c)
	} else {
		d.unsaved++
		d.committer.post(&c.last)
	}
}

// finishSaved finishes the calls whose outcomes were in a commit.
func (d *dispatcher) finishSaved(batch []*change) {
	d.do(func() {
		for _, ch := range batch {
			if ch.call != nil {
				d.unsaved--
				ch.call.saved()
				d.finish(ch.call)
			}
		}
	})
}

// finish takes in the outcome of a call, which is in the ledger by now.
func (d *dispatcher) finish(c *call) {
	delete(d.calls, c)
	d.bytes -= c.size
	d.admit(c)
	sc := c.queue.scope
	defer d.advanceSpell(sc)
	if sc.calls--; c.isControl {
		d.endControl(c)
		return
	} else if sc.calls == 1 && sc.control != nil {
		sc.control.recall() // nothing hangs on it
	}

	row, o := d.in.at(c.row), c.outcome
	e, next := c.entry, c.last.next
	replaced := next != nil && next.page == e.page
	if !replaced {
		delete(d.waitingSince, c.row)
		d.meter.change(func(p *Progress) { c.count(p, row.state()) })
	}
	if e.state == Done && o.Mark != "" {
		d.bookmarks[bookmarkKey{row.key, row.content}] = bookmark{c.bookmark.since, o.Mark}
	}
	if next != nil {
		e = *next
		row.flags |= known // a write was applied, whatever becomes of its follow-ups
	}
	row.seq = e.seq
	row.setState(e.state)
	delete(d.open, c.row)
	if e.seq != 0 && (e.state == Pending || e.state == Uncertain) {
		d.open[c.row] = new(e)
	}

	switch {
	case d.setAside(c):
	case e.state == Pending && o.likeness() != "":
		c.queue.finished++
		c.queue.scope.answered()
		d.suspect(c)
	case o.State == Pending:
		d.leave(c)
	case e.state == Uncertain:
		if d.cfg.CheckUncertain && !o.RetryAt.IsZero() {
			d.at(o.RetryAt, c.queue, func() { d.requeue(c.row) })
		} else if c.wantsWitness {
			d.awaitWitness(c)
		}
	default:
		c.queue.finished++
		if e.state.succeeded() || !isError(e.status) {
			c.queue.scope.answered()
		}
		if o.State.succeeded() {
			d.vouch(c)
		} else {
			d.reportFailure(c.line, o)
		}
		d.noteWitness(c.row)
		if next == nil {
			delete(d.trails, c.row)
			d.release(c.row)
		} else if d.wants(Pending) && (replaced || d.withinLimit()) {
			d.trails[c.row] = c.trail
			d.requeue(c.row)
		}
	}
}

// count counts the entry that c has left, and its next page if it has one.
func (c *call) count(p *Progress, from State) {
	p.move(from, c.entry.state, 1)
	p.addMarks(c.entry.marks)
	if c.last.next != nil {
		p.add(Pending, 1)
	}
	if c.entry.state == Done && c.outcome.Records > 0 {
		p.Pages, p.Records = p.Pages+1, p.Records+c.outcome.Records
	}
}

func (d *dispatcher) reportFailure(line int, o Outcome) {
	if d.cfg.OnFailure != nil {
		d.cfg.OnFailure(line, o.Err)
	}
}

// leave works out how much an item that was left pending takes with it.
func (d *dispatcher) leave(c *call) {
	o, q := c.outcome, c.queue
	q.scope.down = q.scope.down || c.foundDown
	if o.Reason == Stopped && c.recalled {
		d.putBack(q, c.row)
		return
	}
	if d.awaitsVerdict(c) {
		d.at(time.Now().Add(deadGap), q, func() { d.requeue(c.row) })
		return
	}
	if o.Reason == Deferred && d.pastDeadline() && time.Until(o.RetryAt) <= time.Second {
		o = Outcome{Reason: DeadlinePast} // it was only waiting its turn
	}
	d.putOff = true
	d.meter.halt(q.scope.name, o)
	switch o.Reason {
	case Deferred:
		q.closed = q.closed || defersQueue(c)
	case BadCredential, Exhausted, Rejected: // met by the check of an uncertain write
		d.closeScope(q.scope)
	case Review:
		if e, ok := errors.AsType[*heed.ReviewError](o.Err); ok && e.Reason != heed.UnreadableWait {
			d.closeScope(q.scope)
		} else {
			d.stop(o)
		}
	case StorageFailed:
		d.in.spool.surrender()
		d.stop(o)
	case Stopped, LockLost:
		d.stop(o)
	}
}

// defersQueue reports whether what put c off would put off the rest of its queue too.
func defersQueue(c *call) bool {
	if e, ok := errors.AsType[*heed.DeferredError](c.outcome.Err); ok {
		return e.Basis != heed.BasisError
	}
	// Its attempts ran out, which an item's can while its queue moves on.
	return c.queue.finished == c.finishedBefore
}

func (d *dispatcher) closeScope(sc *scope) {
	if !sc.closed {
		sc.closed = true
		d.recall(func(c *call) bool { return c.queue.scope == sc })
	}
}
