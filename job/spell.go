package job

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A rejection does not say whether the row or the account is at fault, so its
// row is a suspect, and is pending in the ledger. A request that leaves later and
// succeeds shows that the account works, and the suspect fails. When suspects that
// are alike pile up instead, their scope sends only a sample from all over its
// queues. If none of that succeeds either, the scope stops with all of them pending.

// A reply that names the credential or the balance leaves its row pending even when others
// succeed. A bare 402 does not, nor does a 403 over plain HTTP through a proxy, which either may have sent.
// The next run begins with one suspect and goes on to new rows, so it gets further if the rows were at fault.

// The evidence that it takes to stop a scope.
type evidence struct {
	trigger int // suspects alike, after which a sample is drawn
	sample  int // rows in it
	enough  int // suspects alike once it is done
}

var (
	// A reply that names the credential or the balance takes less, and more of them could get the account locked.
	whenNamed   = evidence{trigger: 3, sample: 4, enough: 3}
	whenUnnamed = evidence{trigger: 8, sample: 24, enough: 20}
)

const (
	// stretchEnds is how many successes in a row show that a stretch of bad rows is over.
	stretchEnds = 32
	// maxLikenesses is how many different rejections show that they are the rows' own.
	maxLikenesses = 256
)

// A spell is what one scope has had of rejections since its account was last seen to work.
type spell struct {
	suspects []suspect // as they came in
	alike    map[string]int
	trial    *trial

	// excused are the rejections that a trial has put down to the rows.
	excused   map[string]bool
	successes int // in a row
	// confirmed is a rejection that a row has met in two runs, with a success after it.
	confirmed string
}

type suspect struct {
	row      uint32
	line     int
	likeness string
	outcome  Outcome // without its fields
	// sent and heard are the dispatcher's count of sends as its request left, and as its outcome came in.
	sent, heard uint64
	again       bool // an earlier run had it rejected so too
}

// A trial finds out whether one kind of rejection is the account's.
type trial struct {
	of     suspect // the one that began it
	sample *queue  // nil until the scope's other calls have returned
	drawn  int
}

// likeness is what an outcome shares with others of the same cause, or "" if that cannot be the account.
func (o *Outcome) likeness() string {
	switch {
	case o.State == Failed:
		return o.rejection
	case o.State == Pending && (o.Reason == BadCredential || o.Reason == Exhausted || o.Reason == Rejected):
		return string(o.Reason)
	}
	return ""
}

// describeRejection leaves out words with digits, such as a request's id.
func describeRejection(status int, code, message string) string {
	words := slices.DeleteFunc(strings.Fields(message), func(word string) bool { return strings.ContainsAny(word, "0123456789") })
	return fmt.Sprint(status, code, words)
}

func (s *suspect) evidence() evidence {
	if s.outcome.State == Pending {
		return whenNamed
	}
	return whenUnnamed
}

// holds reports whether a trial keeps q from starting calls.
func (sp *spell) holds(q *queue) bool { return sp != nil && sp.trial != nil && sp.trial.sample != q }

// suspect takes in a call that was rejected.
func (d *dispatcher) suspect(c *call) {
	sc := c.queue.scope
	s := suspect{row: c.row, line: c.line, likeness: c.outcome.likeness(), outcome: c.outcome, sent: c.sent, heard: d.sends}
	s.outcome.Fields, s.again = nil, c.earlierStatus == c.outcome.Status
	if sc.spell == nil {
		sc.spell = &spell{alike: map[string]int{}, excused: map[string]bool{}}
		d.spells = append(d.spells, sc.spell)
	}
	sp := sc.spell
	sp.successes = 0
	if s.outcome.State == Failed && (d.cfg.KeepGoing || sp.excused[s.likeness] || s.again && s.likeness == sp.confirmed) {
		d.fail(s)
		return
	}
	sp.suspects = append(sp.suspects, s)
	switch sp.alike[s.likeness]++; {
	case sp.trial != nil || sc.closed:
	case sp.alike[s.likeness] >= s.evidence().trigger:
		sp.trial = &trial{of: s}
		d.recall(func(c *call) bool { return c.queue.scope == sc })
	case len(sp.alike) > maxLikenesses:
		d.blameRows(sp)
	}
}

// vouch takes in a call that succeeded, and so clears the account of what was heard before it left.
func (d *dispatcher) vouch(c *call) {
	sc := c.queue.scope
	d.noteSuccess(c.row)
	d.workers.noteSuccess()
	sc.lastGood = max(sc.lastGood, c.sent)
	sp := sc.spell
	if sp == nil {
		return
	}
	if sp.successes++; sp.successes == stretchEnds {
		clear(sp.excused)
	}
	for len(sp.suspects) > 0 && sp.suspects[0].heard < c.sent {
		s := sp.pop()
		if s.again {
			sp.excused[s.likeness], sp.confirmed, sp.successes = true, s.likeness, 0
		}
		if s.outcome.State == Failed || s.outcome.mayBeOwn {
			d.fail(s)
		} else {
			d.spare(s)
		}
	}
	if t := sp.trial; t != nil && (t.of.heard < c.sent || sp.alike[t.of.likeness] < t.of.evidence().trigger) {
		sp.excused[t.of.likeness] = sp.excused[t.of.likeness] || t.of.heard < c.sent
		d.endTrial(sc)
	}
}

func (sp *spell) pop() suspect {
	s := sp.suspects[0]
	sp.suspects = sp.suspects[1:]
	if sp.alike[s.likeness]--; sp.alike[s.likeness] == 0 {
		delete(sp.alike, s.likeness)
	}
	return s
}

// advanceSpell takes the next step in a scope's spell, once it has no calls under way.
func (d *dispatcher) advanceSpell(sc *scope) {
	switch sp := sc.spell; {
	case sp == nil, sc.calls > 0, sc.closed, d.stopping:
	case sp.trial != nil:
		d.advanceTrial(sc)
	case len(sp.suspects) > 0 && sc.waiting() == 0:
		d.blameRows(sp)
	}
}

func (d *dispatcher) advanceTrial(sc *scope) {
	t := sc.spell.trial
	if t.sample == nil {
		t.sample = &queue{scope: sc, rows: sc.draw(t.of.evidence().sample)}
		t.drawn = len(t.sample.rows)
		d.offer(t.sample, &d.moving)
	}
	switch {
	case t.sample.shut(): // it was put off, which shows nothing
	case !t.sample.empty():
		return
	case sc.accountAtFault(t):
		d.putOff, sc.closed, sc.refused = true, true, t.of.outcome.Reason != Exhausted
		if why := t.of.outcome; why.State == Failed {
			d.meter.halt(sc.name, Outcome{Reason: Rejected, Err: why.Err})
		}
	default:
		sc.spell.excused[t.of.likeness] = t.drawn == t.of.evidence().sample
		d.blameRows(sc.spell)
	}
	d.endTrial(sc)
}

// accountAtFault judges a trial in which nothing succeeded.
func (sc *scope) accountAtFault(t *trial) bool {
	alike := 0
	for _, s := range sc.spell.suspects {
		if s.likeness == t.of.likeness && s.sent >= sc.lastGood {
			alike++
		}
	}
	switch o := t.of.outcome; {
	case alike < t.of.evidence().enough:
		return false
	case o.State == Pending:
		return true
	default:
		return !namesContent(o.Status) || sc.done < alike+sc.waiting()
	}
}

// namesContent reports a status that speaks of what a request holds. A few APIs answer
// so for the account too, so it is believed only where most rows have succeeded.
func namesContent(status int) bool {
	return status == http.StatusConflict || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

func (d *dispatcher) endTrial(sc *scope) {
	sc.spell.trial = nil
	for _, q := range sc.queues {
		d.offer(q, &d.moving)
	}
}

// draw takes up to n rows at even steps from the scope's queues, the last first.
func (sc *scope) draw(n int) (rows []uint32) {
	total := sc.waiting()
	n = min(n, total)
	start := total // of the list in hand, among all the rows
	for _, q := range slices.Backward(sc.queues) {
		for _, list := range []*[]uint32{&q.rows, &q.first} {
			for start -= len(*list); len(rows) < n; {
				i := (n-len(rows))*total/n - 1 - start
				if i < 0 {
					break
				}
				rows = append(rows, (*list)[i])
				*list = slices.Delete(*list, i, i+1)
			}
		}
	}
	return rows
}

// waiting counts the scope's rows that have yet to start.
func (sc *scope) waiting() (n int) {
	for _, q := range sc.queues {
		n += len(q.first) + len(q.rows)
	}
	return n
}

// endSpells leaves pending the suspects that the run has not got to the bottom of.
func (d *dispatcher) endSpells() {
	for _, sp := range d.spells {
		for len(sp.suspects) > 0 {
			d.spare(sp.pop())
		}
	}
}

// blameRows ends a spell for want of evidence against the account.
func (d *dispatcher) blameRows(sp *spell) {
	for len(sp.suspects) > 0 {
		if s := sp.pop(); s.outcome.State == Failed {
			d.fail(s)
		} else {
			d.spare(s)
		}
	}
}

// fail makes a suspect's rejection its result, which the ledger has already.
func (d *dispatcher) fail(s suspect) {
	e := d.open[s.row]
	delete(d.open, s.row)
	delete(d.trails, s.row)
	e.state = Failed
	d.committer.post(&change{entry: e})
	d.in.at(s.row).setState(Failed)
	d.meter.Record(Outcome{State: Failed}, 1)
	d.reportFailure(s.line, s.outcome)
	d.release(s.row)
}

// spare leaves a suspect pending for a later run.
func (d *dispatcher) spare(s suspect) {
	d.putOff = true
	if s.outcome.State == Pending {
		d.in.at(s.row).flags |= refused
		d.meter.halt("", s.outcome)
	}
}

// wasRejected reports a pending entry whose last reply was neither a limit nor a server error.
func (e *entry) wasRejected() bool {
	return e.state == Pending && !isError(e.status) && e.status != http.StatusTooManyRequests
}
