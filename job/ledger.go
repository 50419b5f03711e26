package job

import (
	"errors"
	"os"
	"sync/atomic"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/internal/sqlitedb"
)

// Entries are numbered as they are first written, and found through the table
// in memory, so the file grows at its end and has no index to keep up. Results
// lie apart so that a resumed run need not read them.
var ledgerFormat = sqlitedb.Format{ID: 0x68656564, Version: 2, Schema: `
	CREATE TABLE round (number INTEGER NOT NULL, shard TEXT NOT NULL, pending INTEGER NOT NULL, finished_at INTEGER NOT NULL);
	INSERT INTO round VALUES (1, '', 1, 0);
	CREATE TABLE items (
		seq INTEGER PRIMARY KEY, key BLOB NOT NULL, content INTEGER NOT NULL, state TEXT NOT NULL, page INTEGER NOT NULL,
		parent INTEGER, data BLOB, name TEXT, attempts INTEGER, status INTEGER,
		sent_at INTEGER, idempotency_key TEXT, scope TEXT, scope_until INTEGER);
	CREATE TABLE results (seq INTEGER PRIMARY KEY, parent INTEGER NOT NULL, fields BLOB NOT NULL)`,
	Upgrades: []string{`
	ALTER TABLE items ADD COLUMN standing INTEGER NOT NULL DEFAULT 1;
	ALTER TABLE items ADD COLUMN credential INTEGER;
	ALTER TABLE items ADD COLUMN doubts BLOB;
	ALTER TABLE items ADD COLUMN marks INTEGER;
	ALTER TABLE items ADD COLUMN not_before INTEGER;
	ALTER TABLE items ADD COLUMN sum INTEGER;
	ALTER TABLE results ADD COLUMN sum INTEGER;
	CREATE TABLE bookmarks (key BLOB, content INTEGER, since TEXT NOT NULL DEFAULT '', reached TEXT NOT NULL, PRIMARY KEY (key, content));
	CREATE TABLE input (layout TEXT NOT NULL, sum INTEGER NOT NULL);
	CREATE TABLE roster (rows BLOB NOT NULL);
	ALTER TABLE round ADD COLUMN stuck INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE round ADD COLUMN kept_done INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE round ADD COLUMN alternate INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE round ADD COLUMN running INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE round ADD COLUMN intents INTEGER NOT NULL DEFAULT 0;
	ALTER TABLE round ADD COLUMN store TEXT NOT NULL DEFAULT ''`}}

// A ledger is the job's SQLite file. Only nextSeq is safe for concurrent use.
type ledger struct {
	path  string
	db    *sqlitedb.DB
	round round

	lastSeq atomic.Uint32
	synced  bool // commits wait for the disk

	countFile   *os.File // see copyCount
	lostIntents bool
}

func openLedger(path string) (_ *ledger, err error) {
	l := &ledger{path: path, synced: true}
	hadLog := l.hasLog()
	if l.db, err = sqlitedb.Open(path, ledgerFormat); err != nil {
		return nil, readError(path, err)
	}
	if err = l.readRound(); err == nil {
		err = l.checkLog(hadLog)
	}
	if err != nil {
		l.close()
		return nil, readError(path, err)
	}
	return l, nil
}

// readError tells a ledger that cannot be used from a disk that can be mended.
func readError(path string, err error) error {
	switch {
	case errors.Is(err, sqlitedb.ErrNewer):
		return badInput(0, "cannot use the ledger %s: %w", path, err)
	case errors.Is(err, sqlitedb.ErrForeign), errors.Is(err, sqlite3.CORRUPT):
		return badInput(0, "cannot use the ledger %s: %w: restore it, or name another results file", path, sqlitedb.ErrForeign)
	}
	return storageError(path, err)
}

// close loses nothing if it fails: the next run reads the write-ahead log.
func (l *ledger) close() {
	_ = l.db.Close()
	l.closeCount()
}

func (l *ledger) nextSeq() uint32 { return l.lastSeq.Add(1) }

// Every entry has the first of these, and one that has not succeeded has the rest too.
const (
	firstColumns = `seq, key, content, state, page, marks, sum, standing, credential`
	restColumns  = `parent, data, name, attempts, status, sent_at, idempotency_key, scope, scope_until, not_before`
)

// scan visits the entries in the order in which they were made, so a page comes
// after its parent. One that is done or exists has nothing set after page.
func (l *ledger) scan(visit func(entry)) error {
	var failure error
	// There may be millions, nearly all done, and each column selected takes time.
	err := l.db.Query(`SELECT `+firstColumns+` FROM items`, func(s sqlitedb.Row) {
		e := entry{seq: uint32(s.ColumnInt64(0)), content: uint64(s.ColumnInt64(2)), page: s.ColumnInt(4), marks: marks(s.ColumnInt(5))}
		e.standing, e.credential = standing(s.ColumnInt(7)), uint32(s.ColumnInt64(8))
		copy(e.key[:], s.ColumnRawBlob(1))
		if e.state = parseState(s.ColumnRawText(3)); !e.state.succeeded() && failure == nil {
			failure = l.readRest(&e)
		}
		if failure == nil && s.ColumnType(6) != sqlite3.NULL && s.ColumnInt64(6) != e.sum() {
			failure = sqlitedb.ErrForeign
		}
		visit(e)
	})
	return readError(l.path, errors.Join(err, failure))
}

func (l *ledger) readRest(e *entry) error {
	return l.db.Query(`SELECT `+restColumns+`, doubts FROM items WHERE seq = ?`, func(s sqlitedb.Row) {
		e.parent, e.data, e.name = uint32(s.ColumnInt64(0)), s.ColumnBlob(1, nil), s.ColumnText(2)
		e.attempts, e.status = s.ColumnInt(3), s.ColumnInt(4)
		e.sentAt, e.idempotencyKey = fromMillis(s.ColumnInt64(5)), s.ColumnText(6)
		e.scope, e.scopeUntil = s.ColumnText(7), fromMillis(s.ColumnInt64(8))
		e.notBefore, e.doubts = fromMillis(s.ColumnInt64(9)), string(s.ColumnRawBlob(10))
	}, e.seq)
}

// parseState takes what it does not know for uncertain, which is never sent again.
func parseState(text []byte) State {
	for _, s := range states {
		if string(text) == string(s) {
			return s
		}
	}
	return Uncertain
}

// transact runs change in a transaction. Every commit survives the process; a
// synced one survives the machine too, along with all before it.
func (l *ledger) transact(synced bool, change func() error) error {
	if synced != l.synced {
		pragma := `PRAGMA synchronous=NORMAL`
		if synced {
			pragma = `PRAGMA synchronous=FULL`
		}
		if err := l.db.Exec(pragma); err != nil {
			return storageError(l.path, err)
		}
		l.synced = synced
	}
	err := l.db.Do(`BEGIN`)
	if err == nil {
		err = change()
	}
	if err == nil {
		err = l.db.Do(`COMMIT`)
	}
	if err != nil && !l.db.GetAutocommit() {
		_ = l.db.Exec(`ROLLBACK`)
	}
	return storageError(l.path, err)
}

// put stores an entry and, unless fields is nil, its result.
func (l *ledger) put(e *entry, fields []byte) (err error) {
	const replace = `REPLACE INTO items (` + firstColumns + `, doubts`
	doubts := append([]byte(nil), e.doubts...) // or NULL
	if e.state.succeeded() {
		err = l.db.Do(replace+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			e.seq, e.key[:], e.content, string(e.state), e.page, int(e.marks), e.sum(), int(e.standing), e.credential, doubts)
	} else {
		err = l.db.Do(replace+`, `+restColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			e.seq, e.key[:], e.content, string(e.state), e.page, int(e.marks), e.sum(), int(e.standing), e.credential, doubts,
			e.parent, e.data, e.name, e.attempts, e.status, toMillis(e.sentAt), e.idempotencyKey, e.scope, toMillis(e.scopeUntil), toMillis(e.notBefore))
	}
	if err != nil || fields == nil {
		return err
	}
	return l.putFields(e.seq, e.parent, fields)
}

func (l *ledger) putFields(seq, parent uint32, fields []byte) error {
	return l.db.Do(`REPLACE INTO results VALUES (?, ?, ?, ?)`, seq, parent, fields, resultSum(seq, parent, fields))
}

// result returns an entry's parent, and its result appended to buf.
func (l *ledger) result(seq uint32, buf []byte) (parent uint32, fields []byte, err error) {
	whole := false
	err = l.db.Query(`SELECT parent, fields, sum FROM results WHERE seq = ?`, func(s sqlitedb.Row) {
		parent, fields = uint32(s.ColumnInt64(0)), s.ColumnBlob(1, buf)
		whole = resultIsWhole(s, 2, seq, parent, fields)
	}, seq)
	if err == nil && !whole || errors.Is(err, sqlite3.CORRUPT) {
		err = ErrDamaged
	}
	return parent, fields, storageError(l.path, err)
}

// roundColumns are in the order in which readRound and putRound take them.
const roundColumns = `number, shard, pending, finished_at, stuck, kept_done, alternate, running, intents, store`

func (l *ledger) readRound() error {
	return l.db.Query(`SELECT `+roundColumns+`, (SELECT max(seq) FROM items) FROM round`, func(s sqlitedb.Row) {
		l.round = round{s.ColumnInt(0), s.ColumnText(1), s.ColumnBool(2), fromMillis(s.ColumnInt64(3)), s.ColumnBool(4),
			s.ColumnInt(5), s.ColumnBool(6), s.ColumnBool(7), uint64(s.ColumnInt64(8)), s.ColumnText(9)}
		l.lastSeq.Store(uint32(s.ColumnInt64(10)))
	})
}

func (l *ledger) putRound() error {
	r := l.round
	return l.db.Do(`UPDATE round SET (`+roundColumns+`) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		r.number, r.shard, r.pending, toMillis(r.finishedAt), r.stuck, r.keptDone, r.alternate, r.running, r.intents, r.store)
}

// countIntents counts the transaction under way as one that has intents.
func (l *ledger) countIntents() error {
	l.round.intents++
	return l.db.Do(`UPDATE round SET intents = ?`, l.round.intents)
}

// newRound forgets every item, but for its bookmark.
func (l *ledger) newRound() error {
	l.round.number++
	l.lastSeq.Store(0)
	return errors.Join(l.settleBookmarks(), l.db.Exec(`DELETE FROM items; DELETE FROM results`))
}

// retryFailed drops the keys too: an API would answer an old one with the old failure.
func (l *ledger) retryFailed() error {
	return l.db.Exec(`UPDATE items SET state = 'pending', attempts = 0, idempotency_key = '', sum = NULL WHERE state = 'failed'`)
}

// keepLog stops commits from copying a long write-ahead log into the ledger, which takes as much room again.
func (l *ledger) keepLog() { _ = l.db.WALAutoCheckpoint(0) }

// restartLog lets the write-ahead log be used again from its start, instead of growing.
func (l *ledger) restartLog() { _, _, _ = l.db.WALCheckpoint("", sqlite3.CHECKPOINT_RESTART) }
