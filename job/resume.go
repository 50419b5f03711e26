package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var errInFlight = errors.New("the run ended while this write was in flight")

// resume matches the ledger to the input, and records that a run has begun.
// It changes nothing if the two are at odds.
func (r *run) resume(ctx context.Context) (Counts, error) {
	l := r.ledger
	again := r.startsRound()
	var counts Counts
	var amend amendments
	if again {
		if err := r.keepLastRound(); err != nil {
			return counts, err
		}
	} else {
		if shard := r.cfg.Shard.String(); l.lastSeq.Load() > 0 && l.round.shard != shard {
			return counts, badInput(0, "%s holds the results of %s, not of %s: give each its own results file",
				r.cfg.Results, l.round.shard, shard)
		}
		var err error
		if r.cfg.SameRows {
			if err = r.adopt(); err != nil {
				return counts, r.nameLedger(err)
			}
		}
		if counts, amend, err = r.match(); err != nil {
			return counts, r.nameLedger(err)
		}
		if r.resumed {
			if err = r.refuseKnownWrites(); err != nil {
				return counts, err
			}
		}
	}
	cause := errInFlight
	if l.lostIntents && !again {
		r.doubtPendingWrites()
		cause = errLogLost
	}
	doubts, err := r.doubts(cause)
	if err != nil {
		return counts, err
	}
	r.keepScopes(time.Now())
	r.shareWaits(ctx)
	for _, row := range r.in.all() {
		counts.add(row.state(), 1)
	}
	l.round.shard, l.round.stuck, l.round.running = r.cfg.Shard.String(), false, r.in.writes
	if counts.Pending+counts.Uncertain > 0 {
		l.round.pending, l.round.finishedAt = true, time.Time{}
	}
	return counts, l.transact(true, func() (err error) {
		if err = errors.Join(r.relink(amend.relinks, 0), l.setAside(amend.setAside), r.putRoster()); err != nil {
			return err
		}
		if again {
			err = l.newRound()
		} else if r.cfg.RetryFailed {
			err = l.retryFailed()
		}
		for _, ch := range doubts {
			err = errors.Join(err, l.put(ch.entry, ch.fields))
		}
		return errors.Join(err, l.putRound())
	})
}

// amendments are the changes to the ledger that matching it calls for.
type amendments struct {
	relinks  []relink
	setAside []stray
}

// match gives each row its state, and counts the pages before each row's latest.
func (r *run) match() (pages Counts, amend amendments, err error) {
	var edited []editedRow
	var gone []stray // absent items that may have been applied
	err = r.ledger.scan(func(e entry) {
		n, ok := r.in.locate(&e)
		if !ok || r.in.at(n).is(foreign) {
			if e.isRoot() && (e.state != Pending || e.inDoubt()) {
				r.absent++
			}
			if r.in.writes && !ok && (e.state.succeeded() || !e.sentAt.IsZero()) {
				gone = append(gone, stray{e.seq, e.content, e.standing})
			}
			return
		}
		row := r.in.at(n)
		if e.page > 1 && e.marks&replacing == 0 {
			pages.add(Done, 1)
		}
		pages.addMarks(e.marks)
		changed := e.content != row.content
		row.seq = e.seq
		if !changed {
			row.flags |= unchanged
			if e.standing != 0 {
				amend.relinks = append(amend.relinks, r.in.relink(e, n))
			}
		}
		if e.state.succeeded() && e.isRoot() && e.credential != 0 && !r.in.credentials[e.credential] {
			r.elsewhere++
		}
		if e.state == Failed && isError(e.status) {
			row.flags |= erred
		}
		switch {
		case e.state.succeeded():
			if changed && e.isRoot() {
				edited = append(edited, editedRow{n, stray{e.seq, e.content, e.standing}})
			}
		case e.state == Failed && !changed && !r.cfg.RetryFailed:
		case e.state == Failed && e.page == 1 && e.marks == 0:
			e.state = Pending
		default:
			r.open[n] = reopen(e, changed)
			e.state = r.open[n].state
		}
		row.setState(e.state)
	})
	if err == nil && len(edited) > 0 {
		err = r.refuseEdited(edited)
	}
	slices.SortFunc(gone, func(a, b stray) int { return cmp.Compare(a.content, b.content) })
	if err == nil && len(gone) > 0 && !r.cfg.Again {
		err = r.refuseRenamed(gone)
	}
	if r.cfg.NewRows {
		amend.setAside = gone
	} else if err == nil && len(gone) > 0 {
		err = r.refuseReplaced(gone)
	}
	if err == nil && len(amend.relinks) > 0 {
		err = r.refuseAlike(amend.relinks)
	}
	return pages, amend, err
}

// reopen returns what an unfinished entry brings to this run.
func reopen(e entry, changed bool) *entry {
	if e.state == Failed {
		e.state, e.attempts, e.idempotencyKey = Pending, 0, ""
	}
	if changed {
		// The key stands for the old content, so it no longer makes a repeat safe.
		e.idempotencyKey, e.marks = "", e.marks&replacing
	}
	return &e
}

type editedRow struct {
	n   uint32
	was stray
}

func (r *run) refuseEdited(rows []editedRow) error {
	h, _, err := r.in.item(rows[0].n)
	if err != nil {
		return err
	}
	was, err := r.ledger.traits(rows[0].was.seq)
	if err != nil {
		return err
	}
	others := ""
	if len(rows) > 1 {
		others = fmt.Sprintf(" (and so have %d more)", len(rows)-1)
	}
	if was.outline(rows[0].was.content) == h.outline(r.in.at(rows[0].n).content) {
		return badInput(h.line, "%q is done and has been changed since%s, in a value that may be a credential: if you replaced a token, "+
			"add --same-rows to go on without repeating anything; if not, give the row a new id to send it as a new item", h.name(), others)
	}
	return badInput(h.line, "%q is done and has been changed since%s: undo the change, give it a new id to send it as a new item, "+
		"or start over, as with a new prompt, by naming another results file with -o",
		h.name(), others)
}

// refuseRenamed keeps a change of ids from sending writes a second time.
func (r *run) refuseRenamed(gone []stray) error {
	for n, row := range r.in.all() {
		if !row.is(write) || row.seq != 0 || !r.in.isAmong(n, gone) {
			continue
		}
		h, _, err := r.in.item(n)
		if err != nil {
			return err
		}
		return badInput(h.line, "%q is new, but this job has sent the same write under an id that the input no longer has: "+
			"put the ids back as they were, or %s", h.name(), r.againAdvice())
	}
	return nil
}

// againAdvice says what Config.Again would do about writes that are refused for having been sent.
func (r *run) againAdvice() string {
	if r.ledger != nil && !r.ledger.round.finishedAt.IsZero() {
		return "add --again, which starts a new round and sends every item once more"
	}
	return "add --again to send what was sent before once more"
}

// doubts makes uncertain the writes that were in flight when a run ended. It
// returns them, and the uncertain items that an edit has moved to another name.
func (r *run) doubts(cause error) ([]change, error) {
	var changes []change
	for n, e := range r.open {
		if !e.inDoubt() && e.state != Uncertain {
			continue
		}
		h, _, err := r.in.item(n)
		if err != nil {
			return nil, err
		}
		if e.content == r.in.at(n).content {
			e.doubts, e.standing = h.doubts, 0
		}
		name := pageName(h.name(), e.page)
		if e.inDoubt() {
			// The server may have gone on with it for as long as the run did.
			e.state, e.sentAt = Uncertain, time.Now()
			r.in.at(n).setState(Uncertain)
			changes = append(changes, change{entry: e, fields: resultFields(Outcome{Attempts: e.attempts, Err: cause})})
		} else if e.name != name {
			changes = append(changes, change{entry: e})
		}
		e.name = name
	}
	return changes, nil
}

// keepScopes keeps items in a scope that is still waiting, although their
// credential has changed: a refreshed token is no way round a limit.
func (r *run) keepScopes(now time.Time) {
	moved := map[uint32]string{}
	for n, e := range r.open {
		if !e.scopeUntil.After(now) {
			continue
		}
		if _, stillUsed := r.in.scopes[e.scope]; stillUsed {
			moved[n] = e.scope
		} else {
			// The token was replaced throughout, so items not yet sent wait too.
			sc := r.in.queues[r.in.at(n).queue].scope
			sc.name, sc.kept = e.scope, true
		}
	}
	for n, name := range moved {
		row := r.in.at(n)
		if q := r.in.queues[row.queue]; q.scope.name != name {
			row.queue = r.in.queueFor(route{name, q.route})
			r.in.queues[row.queue].scope.kept = true
		}
	}
}

// nameLedger adds to the refusal of a row which file remembers otherwise.
func (r *run) nameLedger(err error) error {
	if refusal, ok := errors.AsType[*InputError](err); ok && refusal.Line > 0 {
		return badInput(refusal.Line, "%w (what was sent is on record in %s)", refusal.Err, LedgerPath(r.cfg.Results))
	}
	return err
}
