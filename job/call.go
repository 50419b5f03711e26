package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/watch"
)

var (
	errLoop   = errors.New("the page before leads back to an earlier one, so it was not fetched again")
	errNoRoom = errors.New("the disk was full, so the reply was not kept")
	errUnseen = errors.New("the handler sent a write that the job did not see, so a kill could apply it twice: send it through a heed client, with the handler's context")
)

// A call is one turn of one row with the handler. It keeps the row's entry in
// the ledger true at every instant.
type call struct {
	d         *dispatcher
	queue     *queue
	row       uint32
	size      int64
	stop      chan struct{}
	isControl bool // see Task.Control

	flags     flags // the row's
	witnesses []uint32
	bookmark  bookmark
	// earlierStatus is that of the rejection with which an earlier run left the row pending, or zero.
	earlierStatus int
	answersBefore uint64 // the roll call's count, when it began

	// These are guarded by the dispatcher's lock.
	admitted, recalled bool
	finishedBefore     int
	host               *host
	busySince          time.Time     // zero unless it has a worker
	sent               uint64        // the dispatcher's count of sends, at its latest
	erredAt            uint64        // and as the first of its attempts failed
	stalls             int           // see noteStall
	silence            string        // the error of the latest stall
	unanswered         string        // the scope of its latest attempt, if that got no answer
	longest            time.Duration // its bound on one wait, once it has waited

	mu      sync.Mutex
	entry   entry  // as the ledger has it, if it has it at all
	content uint64 // the row's, which differs from the entry's after an edit
	traits  traits
	name    string
	line    int
	earlier int // attempts before this call
	sends   int
	syncing time.Duration // how long its latest intent took to store
	writing bool          // the latest attempt is a write that cannot simply be repeated
	onlyOne bool          // and no other attempt at it may have been applied
	replied bool          // and the server has said what became of it
	deletes bool          // the latest attempt is a DELETE
	marked  bool          // and it was this call that set mayBeDeleted
	doubted bool          // an attempt went unanswered

	// These are what the dispatcher gets back.
	outcome      Outcome
	wantsWitness bool
	foundDown    bool
	last         change          // what is to be stored of its outcome, if it has an entry
	trail        map[uint64]bool // digests of the row's follow-ups so far
}

func newCall(d *dispatcher, q *queue, n uint32) *call {
	row := d.in.at(n)
	c := &call{
		d: d, queue: q, row: n, size: d.in.size(n), stop: make(chan struct{}), finishedBefore: q.finished, host: d.workers.hostOf(q.scope),
		entry:   entry{seq: row.seq, key: row.key, content: row.content, state: Pending, page: 1},
		content: row.content, trail: d.trails[n], flags: row.flags, witnesses: d.witnesses, bookmark: d.bookmarks[bookmarkKey{row.key, row.content}],
		answersBefore: d.rollCall.count(),
	}
	if e := d.open[n]; e != nil {
		c.entry, c.earlier = *e, e.attempts
		if e.wasRejected() {
			c.earlierStatus = e.status
		}
	}
	return c
}

// recall ends c's waits. Its row goes back to its queue.
func (c *call) recall() {
	if !c.recalled {
		c.recalled = true
		close(c.stop)
	}
}

func (c *call) do(ctx context.Context) {
	h, data, err := c.d.in.item(c.row)
	if err != nil {
		c.outcome = Outcome{State: Pending, Reason: StorageFailed, Err: cmp.Or(c.d.committer.err(), err)}
		return
	}
	e, cfg := c.entry, c.d.cfg
	c.name, c.line, c.traits = pageName(h.name(), e.page), h.line, h.traits
	task := &Task{ID: c.name, Line: h.line, Data: data, Page: e.page, Root: data, Overtaken: c.flags&overtaken != 0, Control: c.isControl, call: c,
		Alternate: c.d.ledger.round.alternate, Round: c.d.ledger.round.number, Since: c.bookmark.since, Mark: c.bookmark.reached}
	if task.FollowUp = !e.isRoot(); task.FollowUp {
		if task.Data = e.data; c.trail[digest64(e.data)] {
			c.conclude(Outcome{State: Failed, Err: errLoop}, task)
			return
		}
	}
	settings := heed.Call{
		// Events are kept and shown, and an id may be private.
		Job: cfg.Name, Batch: "line " + strconv.Itoa(h.line), MaxWait: cfg.MaxWait, Deadline: cfg.Deadline, Stop: c.stop, Workers: c.host.pool, Patient: true,
		Hook: c.blame, OnEvent: c.d.meter.Observe, Report: &task.Report,
	}
	if c.queue.scope.kept {
		settings.Scope = c.queue.scope.name
	}
	if e.state == Uncertain {
		task.UncertainSince = e.sentAt
	} else {
		settings.Key, settings.FirstSent = e.idempotencyKey, e.sentAt
	}
	if o := cfg.Handle(watch.InJob(heed.WithCall(ctx, settings), c), task); c.isControl {
		c.outcome = o
	} else {
		c.conclude(o, task)
	}
}

// save stores e, and takes it for the call's entry if that works. c.mu is held.
func (c *call) save(e entry, ch change) error {
	ch.entry = c.named(e)
	err := c.d.committer.save(&ch)
	if c.entry.seq = ch.entry.seq; err == nil {
		c.entry = *ch.entry
	}
	return err
}

// named returns e with what the input says of its item.
func (c *call) named(e entry) *entry {
	if e.name = c.name; e.content == c.content {
		e.traits, e.standing = c.traits, 0
	}
	return &e
}

// clearDoubt is [Task.Unapplied].
func (c *call) clearDoubt() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry
	e.state, e.sentAt, e.idempotencyKey = Pending, time.Time{}, ""
	return c.save(e, change{urgent: true})
}

// conclude takes the handler's outcome, as far as the intent bears it out, and makes the change that records it.
func (c *call) conclude(o Outcome, task *Task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(states, o.State) {
		o = Outcome{State: Failed, Err: fmt.Errorf("the handler returned the state %q", o.State)}
	}
	if c.deletes {
		o = c.concludeDelete(o)
	}
	if c.foundDown = foundDown(o, &task.Report); c.foundDown && o.Reason == Deferred {
		if err := c.blameHost(c.unanswered); err != nil {
			o = Outcome{State: Failed, Attempts: o.Attempts, Err: err}
		}
	}
	if _, alone := c.distrusts(o); alone {
		o.State, o.Reason = Failed, ""
	}
	e := c.entry
	sent := !e.sentAt.IsZero()
	unanswered := sent && !c.replied
	switch {
	case e.state == Uncertain && (o.State == Pending || o.State == Failed):
		c.outcome = o // a check that failed proves nothing
		return
	case unanswered && (o.State == Failed || o.State == Pending && e.idempotencyKey == ""):
		o.State, o.RetryAt = Uncertain, time.Time{}
	}
	c.outcome = o
	if o.State == Pending && c.sends == 0 && o.Reason != Deferred && !o.mayBeOwn {
		return
	}
	o.Attempts += c.earlier
	ch := &c.last
	ch.call, ch.entry, ch.urgent = c, c.named(c.after(o, &task.Report)), o.Next != nil
	if o.State != Pending || o.mayBeOwn {
		ch.fields = resultFields(o)
	}
	if sent && o.State != Pending {
		state, status, attempts, partial := o.State, o.Status, o.Attempts, o.Partial
		ch.brief = func() []byte {
			return resultFields(Outcome{State: state, Status: status, Attempts: attempts, Partial: partial, Err: errNoRoom})
		}
	}
	if o.State == Done && o.Mark != c.bookmark.reached {
		ch.reached = o.Mark
	}
	if o.State == Done && o.Next != nil {
		ch.next = c.child(o.Next, o.Attempts)
	}
}

// saved takes in the fate of the call's last change.
func (c *call) saved() {
	ch, was := &c.last, &c.entry
	if was.seq = ch.entry.seq; ch.err != nil {
		c.outcome, ch.next = Outcome{State: Pending, Reason: StorageFailed, Err: ch.err}, nil
		if was.inDoubt() {
			was.state = Uncertain // as the next run will find it
		}
		return
	}
	if ch.next != nil && ch.next.page > was.page && !was.isRoot() {
		if c.trail == nil {
			c.trail = map[uint64]bool{}
		}
		c.trail[digest64(was.data)] = true
	}
	c.entry = *ch.entry
}

// child returns the entry for a follow-up of the call's.
func (c *call) child(f *FollowUp, attempts int) *entry {
	e := c.entry
	next := &entry{key: e.key, content: c.content, traits: c.traits, state: Pending, page: e.page + 1, data: bytes.Clone(f.Data), notBefore: f.NotBefore}
	if f.Replaces {
		next.page, next.parent, next.marks, next.attempts = e.page, e.parent, replacing, attempts
	}
	if f.Replaces && e.marks&replacing != 0 {
		next.seq = e.seq // so that polling does not fill the ledger
	}
	return next
}

// after returns the entry as an outcome leaves it.
func (c *call) after(o Outcome, report *heed.Report) entry {
	e := c.entry
	switch {
	case o.State == Uncertain:
		if e.state != Uncertain {
			e.sentAt = time.Now()
		}
	case o.State == Pending && e.idempotencyKey != "" && (!c.onlyOne || !c.replied):
		// The next run repeats it under the same key, if the key still lasts.
	default:
		e.sentAt = time.Time{}
	}
	if o.State != Pending && o.State != Uncertain && e.state != Uncertain {
		e.content = c.content // what a check finds is the content that was sent
	}
	if o.State == Pending && announcedWait(o, report, c.queue.scope.name) {
		e.scope, e.scopeUntil = c.queue.scope.name, o.RetryAt
	}
	if o.State == Done && o.Partial {
		if e.marks |= partial; c.flags&write != 0 && !o.onlyAsks {
			e.marks |= partialWrite
		}
	}
	if o.State == Done && o.CutShort {
		e.marks |= cutShort
	}
	e.state, e.attempts, e.status = o.State, o.Attempts, o.Status
	if o.State == Failed && o.likeness() != "" {
		// It is a suspect. An API would answer its key with the same rejection.
		e.state, e.idempotencyKey = Pending, ""
	}
	return e
}
