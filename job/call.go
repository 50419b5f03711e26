package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

var (
	errLoop   = errors.New("the page before leads back to an earlier one, so it was not fetched again")
	errNoRoom = errors.New("the disk was full, so the reply was not kept")
)

// A call is one turn of one row with the handler. It keeps the row's entry in
// the ledger true at every instant.
type call struct {
	d     *dispatcher
	queue *queue
	row   uint32
	size  int64
	stop  chan struct{}

	flags     flags // the row's
	witnesses []uint32
	// earlierStatus is that of the rejection with which an earlier run left the row pending, or zero.
	earlierStatus int

	// These are the dispatcher's.
	inbox              chan *call // of the goroutine that does it
	admitted, recalled bool
	finishedBefore     int

	waitingSince atomic.Int64 // in Unix nanoseconds; zero while a request is in flight
	backingOff   atomic.Bool
	stalls       atomic.Int32 // see noteStall
	blamed       atomic.Bool  // it was recalled to fail for them

	mu      sync.Mutex
	entry   entry  // as the ledger has it, if it has it at all
	content uint64 // the row's, which differs from the entry's after an edit
	traits  traits
	name    string
	line    int
	earlier int // attempts before this call
	sends   int
	sent    uint64 // the dispatcher's count of sends, at its latest
	silence string // the error of the latest stall
	writing bool   // the latest attempt is a write that cannot simply be repeated
	onlyOne bool   // and no other attempt at it may have been applied
	deletes bool   // the latest attempt is a DELETE
	marked  bool   // and it was this call that set mayBeDeleted
	replied bool   // and the server has said what became of it

	// These are what the dispatcher gets back.
	outcome      Outcome
	wantsWitness bool
	foundDown    bool
	next         *entry
	trail        map[uint64]bool // digests of the row's follow-ups so far
}

func newCall(d *dispatcher, q *queue, n uint32) *call {
	row := d.in.at(n)
	c := &call{
		d: d, queue: q, row: n, size: d.in.size(n), stop: make(chan struct{}), finishedBefore: q.finished,
		entry:   entry{seq: row.seq, key: row.key, content: row.content, state: Pending, page: 1},
		content: row.content, trail: d.trails[n], flags: row.flags, witnesses: d.witnesses,
	}
	if e := d.open[n]; e != nil {
		c.entry, c.earlier = *e, e.attempts
		if e.wasRejected() {
			c.earlierStatus = e.status
		}
	}
	c.waitingSince.Store(time.Now().UnixNano())
	return c
}

func (c *call) do(ctx context.Context) {
	h, data, err := c.d.in.item(c.row)
	if err != nil {
		c.outcome = Outcome{State: Pending, Reason: StorageFailed, Err: cmp.Or(c.d.committer.err(), err)}
		return
	}
	e, cfg := c.entry, c.d.cfg
	c.name, c.line, c.traits = pageName(h.name(), e.page), h.line, h.traits
	task := &Task{ID: c.name, Line: h.line, Data: data, Page: e.page, Root: data, Overtaken: c.flags&overtaken != 0, call: c,
		Alternate: c.d.ledger.round.alternate}
	if e.page > 1 {
		task.Data = e.data
		if c.trail[digest64(e.data)] {
			c.conclude(Outcome{State: Failed, Err: errLoop}, task)
			return
		}
	}
	settings := heed.Call{
		// Events are kept and shown, and an id may be private.
		Job: cfg.Name, Batch: "line " + strconv.Itoa(h.line), MaxWait: cfg.MaxWait, Deadline: cfg.Deadline, Stop: c.stop, Workers: c.d.workers, Patient: true,
		BeforeSend: c.beforeSend, Unapplied: c.unapplied, Hook: c.blame, OnEvent: c.observe, Report: &task.Report,
	}
	if c.queue.scope.kept {
		settings.Scope = c.queue.scope.name
	}
	if e.state == Uncertain {
		task.UncertainSince = e.sentAt
	} else {
		settings.Key, settings.FirstSent = e.idempotencyKey, e.sentAt
	}
	c.conclude(cfg.Handle(heed.WithCall(ctx, settings), task), task)
}

// save stores e, and takes it for the call's entry if that works. c.mu is held.
func (c *call) save(e entry, ch change) error {
	if e.content == c.content {
		e.traits, e.standing = c.traits, 0
	}
	e.name, ch.entry = c.name, &e
	err := c.d.committer.save(&ch)
	if c.entry.seq = e.seq; err == nil {
		c.entry = e
	}
	return err
}

// beforeSend puts a write's intent on disk.
func (c *call) beforeSend(a heed.Attempt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sends++; c.sends == 1 {
		c.d.admitted <- c
	}
	c.sent = c.d.sends.Add(1)
	c.waitingSince.Store(0)
	c.backingOff.Store(false)
	c.writing = false
	if err := cmp.Or(c.d.committer.err(), c.d.lock.check(!a.Repeatable)); err != nil {
		return err
	}
	if c.deletes = a.Method == http.MethodDelete; c.deletes {
		return c.markDelete()
	} else if a.Repeatable {
		return nil
	}
	e := c.entry
	c.onlyOne = e.sentAt.IsZero()
	// A key's lifetime counts from its first sending, so that intent stands.
	if c.onlyOne || a.Key == "" || a.Key != e.idempotencyKey {
		e.sentAt, e.idempotencyKey, e.content, e.attempts = time.Now(), a.Key, c.content, c.earlier+c.sends
		if err := c.save(e, change{urgent: true, intent: true}); err != nil {
			return err
		}
	}
	c.writing, c.replied = true, false
	return nil
}

// unapplied withdraws the intent, so that a kill during the wait that follows leaves no doubt.
func (c *call) unapplied() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deletes {
		c.unmarkDelete()
	} else if c.writing && c.onlyOne {
		c.replied = true
		e := c.entry
		e.sentAt = time.Time{}
		_ = c.save(e, change{urgent: true}) // a failure stops the run by itself
	}
}

// clearDoubt is [Task.Unapplied].
func (c *call) clearDoubt() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry
	e.state, e.sentAt, e.idempotencyKey = Pending, time.Time{}, ""
	return c.save(e, change{urgent: true})
}

func (c *call) observe(e heed.Event) {
	c.d.meter.Observe(e)
	switch e.Kind {
	case heed.EventResponse:
		if e.Verdict != verdict.OK {
			c.waitingSince.Store(time.Now().UnixNano())
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.noteStall(e)
		if c.writing && e.Status != 0 && e.Status < http.StatusInternalServerError && e.Verdict != verdict.Limited {
			c.replied = true
		}
	case heed.EventWait:
		c.observeWait(e)
	}
}

func (c *call) observeWait(e heed.Event) {
	c.waitingSince.CompareAndSwap(0, time.Now().UnixNano())
	c.backingOff.Store(e.Basis == heed.BasisError)
	until := e.Time.Add(e.Wait)
	switch e.Basis {
	case heed.BasisError, heed.BasisBudget:
		return
	case heed.BasisOutage:
		c.queue.scope.outage.Store(true)
		c.queue.scope.wasDown.Store(true)
		return
	}
	c.queue.opensAt.Store(until.UnixNano())
	if e.Level >= slog.LevelInfo && e.Wait >= time.Second && e.Source != heed.SourceHeed {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.outcome.State == "" {
			waiting := c.entry
			waiting.scope, waiting.scopeUntil = c.queue.scope.name, until
			_ = c.save(waiting, change{urgent: true}) // a failure stops the run by itself
		}
	}
}

// conclude records the handler's outcome, as far as the intent bears it out.
func (c *call) conclude(o Outcome, task *Task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(states, o.State) {
		o = Outcome{State: Failed, Err: fmt.Errorf("the handler returned the state %q", o.State)}
	}
	if o.Reason == Stopped && c.blamed.Load() {
		o = Outcome{State: Failed, Attempts: o.Attempts, Err: errors.New(c.silence)}
	}
	if c.deletes {
		o = c.concludeDelete(o, &task.Report)
	}
	c.foundDown = foundDown(o, &task.Report)
	e := c.entry
	sent := !e.sentAt.IsZero()
	neverLeft := c.onlyOne && c.writing && task.Report.Unsent
	unanswered := sent && !c.replied && !neverLeft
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
	ch := change{urgent: o.Next != nil}
	if o.State != Pending || o.mayBeOwn {
		ch.fields = resultFields(o)
	}
	if sent && o.State != Pending {
		ch.brief = func() []byte {
			return resultFields(Outcome{State: o.State, Status: o.Status, Attempts: o.Attempts, Partial: o.Partial, Err: errNoRoom})
		}
	}
	if o.State == Done && o.Next != nil {
		ch.next = &entry{key: e.key, content: c.content, traits: c.traits, state: Pending, page: e.page + 1, data: bytes.Clone(o.Next.Data)}
	}
	if err := c.save(c.after(o, &task.Report), ch); err != nil {
		c.outcome = Outcome{State: Pending, Reason: StorageFailed, Err: err}
		if c.entry.inDoubt() {
			c.entry.state = Uncertain // as the next run will find it
		}
		return
	}
	if c.next = ch.next; c.next != nil && e.page > 1 {
		if c.trail == nil {
			c.trail = map[uint64]bool{}
		}
		c.trail[digest64(e.data)] = true
	}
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
		if e.marks = partial; c.flags&write != 0 && !o.onlyAsks {
			e.marks |= partialWrite
		}
	}
	e.state, e.attempts, e.status = o.State, o.Attempts, o.Status
	if o.State == Failed && o.likeness() != "" {
		// It is a suspect. An API would answer its key with the same rejection.
		e.state, e.idempotencyKey = Pending, ""
	}
	return e
}
