package job

import (
	"errors"
	"io/fs"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/atomicfile"
	"github.com/heed/heed/internal/sqlitedb"
)

// startsRound reports whether this run begins a new round.
func (r *run) startsRound() bool {
	round := &r.ledger.round
	return r.cfg.Again && r.in.len > 0 && (!round.finishedAt.IsZero() || round.stuck && !r.in.writes)
}

// keepLastRound sets the results aside before a new round replaces them, unless
// their round has failed and what was set aside before is worth more.
func (r *run) keepLastRound() error {
	l, done := r.ledger, 0
	err := l.db.Query(`SELECT count(*) FROM items WHERE state IN ('done', 'exists')`, func(s sqlitedb.Row) { done = s.ColumnInt(0) })
	if err != nil || done == 0 || l.round.finishedAt.IsZero() && done < l.round.keptDone {
		return readError(l.path, err)
	}
	// Even if the user has moved the results away, they name this round's files.
	l.round.keptDone, l.round.alternate = done, !l.round.alternate
	last := LastRoundPath(r.cfg.Results)
	if err := atomicfile.Link(r.cfg.Results, last); !errors.Is(err, fs.ErrNotExist) {
		return storageError(last, err)
	}
	return nil
}

// isStuck reports that all the pending rows are ones that waiting will not help.
// A round that is left so by reads alone gives way to the next.
func (r *run) isStuck(s *Summary) bool {
	if r.in.writes || s.Pending == 0 || s.Uncertain > 0 || r.interrupted {
		return false
	}
	for _, row := range r.in.all() {
		sc := r.in.queues[row.queue].scope
		if dead := sc.down && sc.lastGood == 0; row.state() == Pending && !row.is(refused) && !sc.refused && !dead {
			return false
		}
	}
	return true
}

// foundDown reports whether a call that is left pending met only server errors or silence.
func foundDown(o Outcome, report *heed.Report) bool {
	if e, ok := errors.AsType[*heed.DeferredError](o.Err); ok && e.Basis == heed.BasisOutage {
		return true
	}
	return report.Errors > 0 && report.Refusals == 0 && !report.Verdict.HasWait
}
