package job

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/heed/heed/internal/sqlitedb"
)

// ErrNoSnapshot reports a job with no ledger, or with one that no run of this version has had.
var ErrNoSnapshot = errors.New("it has no ledger beside it that lists its input")

// A Snapshot is a job as it stood at one moment: the items of its latest run's
// input, numbered from zero, and their results. It is not safe for concurrent use.
type Snapshot struct {
	// Layout is that run's [Config.Layout].
	Layout string

	dir     string // of the ledger's copy
	ledger  *ledger
	roster  []byte
	rows    table            // whose offsets are in roster, and whose seq is that of the last page with a result
	doubted map[uint32]entry // by row: the writes that were in flight
	lines   lineMaker
}

// Unfinished reports whether a job's ledger may have results that its results
// file lacks, as it does during a run and after a kill. It takes no lock.
func Unfinished(results string) bool {
	path, err := resolve(results)
	if err != nil || !hasLedger(path) {
		return false
	}
	l := ledger{path: LedgerPath(path)}
	unfinished := l.hasLog()
	// If the ledger cannot be read, the results file is all that there is.
	_ = sqlitedb.Peek(l.path, `SELECT finished_at FROM round`, func(s sqlitedb.Row) { unfinished = unfinished || s.ColumnInt64(0) == 0 })
	return unfinished
}

// OpenSnapshot reads a job from a private copy of its ledger, in the system's temporary
// folder. It takes no lock, so it neither waits for a run nor keeps one from starting.
func OpenSnapshot(results string) (_ *Snapshot, err error) {
	path, err := resolve(results)
	if err != nil || !hasLedger(path) {
		return nil, ErrNoSnapshot
	}
	s := &Snapshot{doubted: map[uint32]entry{}}
	if s.dir, err = os.MkdirTemp("", "heed-snapshot-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(s.dir) // so that a kill leaves nothing; Windows cannot until Close
	copied := filepath.Join(s.dir, filepath.Base(LedgerPath(path)))
	if err := sqlitedb.Copy(LedgerPath(path), copied); err != nil {
		return nil, err
	}
	if s.ledger, err = openLedger(copied); err != nil {
		return nil, err
	}
	s.ledger.path, s.lines.result = LedgerPath(path), s.ledger.result // messages name the real one
	if err := s.read(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) read() (err error) {
	l, known := s.ledger, false
	if s.Layout, _, known, err = l.rosterHead(); err == nil && !known {
		return ErrNoSnapshot
	}
	// One read transaction spares each look-up its own.
	if err = cmp.Or(err, l.db.Exec(`PRAGMA synchronous=OFF; BEGIN`)); err == nil {
		s.rows, s.roster, err = l.readRoster()
	}
	if err != nil {
		return readError(l.path, err)
	}
	return l.scan(s.note)
}

// note gives a row what an entry says of it. A later page's entry comes later.
func (s *Snapshot) note(e entry) {
	n, ok := s.rows.find(e.key)
	if !ok {
		return
	}
	row := s.rows.at(n)
	if e.state == Failed && e.content != row.content { // it was edited, and is to run again
		e.state = Pending
	}
	if row.seq = e.seq; e.state == Pending {
		row.seq = e.parent
	}
	if row.setState(e.state); e.inDoubt() {
		s.doubted[n] = e
	}
}

// Close removes the copy.
func (s *Snapshot) Close() {
	s.ledger.path = filepath.Join(s.dir, filepath.Base(s.ledger.path))
	s.ledger.close()
	_ = os.RemoveAll(s.dir)
}

// Len returns the number of items.
func (s *Snapshot) Len() int { return int(s.rows.len) }

// Source returns an item's [Item.Source].
func (s *Snapshot) Source(n int) uint64 { return s.heading(n).source }

// Pending reports whether an item, or its next page, has yet to finish.
func (s *Snapshot) Pending(n int) bool { return s.rows.at(uint32(n)).state() == Pending }

func (s *Snapshot) heading(n int) heading {
	_, h, _ := parseListing(s.roster[s.rows.at(uint32(n)).offset:])
	return h
}

// EachLine visits the lines that a results file would have for an item, each valid until
// the next. A write in flight is uncertain, since its run may have been killed.
func (s *Snapshot) EachLine(n int, visit func(line []byte) error) error {
	row, h := s.rows.at(uint32(n)), s.heading(n)
	state := row.state()
	if state == Pending {
		state = Done // that of the page before, if there is one
	}
	e, doubted := s.doubted[uint32(n)]
	if err := s.lines.each(h, row.seq, state, visit); err != nil || !doubted {
		return err
	}
	fields := resultFields(Outcome{Attempts: e.attempts, Err: errors.New("this write is in flight, or was when its run was killed")})
	return visit(append(appendLineStart(nil, pageName(h.name(), e.page), h.numeric, Uncertain), fields...))
}
