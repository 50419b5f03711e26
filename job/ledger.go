package job

import (
	"errors"
	"os"
	"slices"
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
	conn  *sqlite3.Conn
	round round

	begin, commit, putItem, getRest, putResult, getResult, putIntents, putReached *sqlite3.Stmt

	lastSeq atomic.Uint32
	synced  bool // commits wait for the disk

	countFile   *os.File // see copyCount
	lostIntents bool
}

func openLedger(path string) (*ledger, error) {
	l := &ledger{path: path, synced: true}
	hadLog := l.hasLog()
	conn, err := sqlitedb.Open(path, ledgerFormat)
	if err != nil {
		return nil, readError(path, err)
	}
	l.conn = conn
	prepare := func(sql string) (stmt *sqlite3.Stmt) {
		if err == nil {
			stmt, _, err = conn.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT)
		}
		return stmt
	}
	l.begin, l.commit = prepare(`BEGIN`), prepare(`COMMIT`)
	l.putItem = prepare(`REPLACE INTO items (seq, key, content, state, page,
		parent, data, name, attempts, status, sent_at, idempotency_key, scope, scope_until, marks, sum, standing, credential, doubts, not_before)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	l.getRest = prepare(`SELECT parent, data, name, attempts, status, sent_at, idempotency_key, scope, scope_until, doubts, not_before FROM items WHERE seq = ?`)
	l.putResult = prepare(`REPLACE INTO results VALUES (?, ?, ?, ?)`)
	l.getResult = prepare(`SELECT parent, fields, sum FROM results WHERE seq = ?`)
	l.putReached = prepare(`INSERT INTO bookmarks (key, content, reached) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET reached = ?3`)
	l.putIntents = prepare(`UPDATE round SET intents = ?`)
	if err == nil {
		err = l.readRound()
	}
	if err == nil {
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
	for _, stmt := range slices.Collect(l.conn.Stmts()) {
		_ = stmt.Close()
	}
	_ = l.conn.Close()
	l.closeCount()
}

func (l *ledger) nextSeq() uint32 { return l.lastSeq.Add(1) }

// scan visits the entries in the order in which they were made, so a page comes
// after its parent. One that is done or exists has nothing set after page.
func (l *ledger) scan(visit func(entry)) error {
	var failure error
	// There may be millions, nearly all done, and each column selected takes time.
	err := sqlitedb.Query(l.conn, `SELECT seq, key, content, state, page, marks, sum, standing, credential FROM items`, func(s *sqlite3.Stmt) {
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
	s := l.getRest
	err := s.BindInt64(1, int64(e.seq))
	if err == nil && s.Step() {
		e.parent, e.data, e.name = uint32(s.ColumnInt64(0)), s.ColumnBlob(1, nil), s.ColumnText(2)
		e.attempts, e.status = s.ColumnInt(3), s.ColumnInt(4)
		e.sentAt, e.idempotencyKey = fromMillis(s.ColumnInt64(5)), s.ColumnText(6)
		e.scope, e.scopeUntil = s.ColumnText(7), fromMillis(s.ColumnInt64(8))
		e.doubts, e.notBefore = string(s.ColumnRawBlob(9)), fromMillis(s.ColumnInt64(10))
	}
	return errors.Join(err, s.Reset())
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
		if err := l.conn.Exec(pragma); err != nil {
			return storageError(l.path, err)
		}
		l.synced = synced
	}
	err := l.begin.Exec()
	if err == nil {
		err = change()
	}
	if err == nil {
		err = l.commit.Exec()
	}
	if err != nil && !l.conn.GetAutocommit() {
		_ = l.conn.Exec(`ROLLBACK`)
	}
	return storageError(l.path, err)
}

// put stores an entry and, unless fields is nil, its result.
func (l *ledger) put(e *entry, fields []byte) error {
	s := l.putItem
	err := errors.Join(s.ClearBindings(),
		s.BindInt64(1, int64(e.seq)), s.BindBlob(2, e.key[:]), s.BindInt64(3, int64(e.content)),
		s.BindText(4, string(e.state)), s.BindInt(5, e.page), s.BindInt(15, int(e.marks)), s.BindInt64(16, e.sum()),
		s.BindInt(17, int(e.standing)), s.BindInt64(18, int64(e.credential)))
	if err == nil && e.doubts != "" {
		err = s.BindBlob(19, []byte(e.doubts))
	}
	if err == nil && !e.state.succeeded() {
		err = errors.Join(
			s.BindInt64(6, int64(e.parent)), s.BindBlob(7, e.data), s.BindText(8, e.name),
			s.BindInt(9, e.attempts), s.BindInt(10, e.status),
			s.BindInt64(11, toMillis(e.sentAt)), s.BindText(12, e.idempotencyKey),
			s.BindText(13, e.scope), s.BindInt64(14, toMillis(e.scopeUntil)), s.BindInt64(20, toMillis(e.notBefore)))
	}
	if err == nil {
		err = s.Exec()
	}
	if err != nil || fields == nil {
		return err
	}
	return l.putFields(e.seq, e.parent, fields)
}

func (l *ledger) putFields(seq, parent uint32, fields []byte) error {
	s := l.putResult
	err := errors.Join(s.BindInt64(1, int64(seq)), s.BindInt64(2, int64(parent)), s.BindBlob(3, fields), s.BindInt64(4, resultSum(seq, parent, fields)))
	if err != nil {
		return err
	}
	return s.Exec()
}

// result returns an entry's parent, and its result appended to buf.
func (l *ledger) result(seq uint32, buf []byte) (parent uint32, fields []byte, err error) {
	s := l.getResult
	if err = s.BindInt64(1, int64(seq)); err == nil && s.Step() {
		if parent, fields = uint32(s.ColumnInt64(0)), s.ColumnBlob(1, buf); !resultIsWhole(s, 2, seq, parent, fields) {
			err = ErrDamaged
		}
	} else if err == nil && s.Err() == nil {
		err = ErrDamaged
	}
	if err = errors.Join(err, s.Reset()); errors.Is(err, sqlite3.CORRUPT) {
		err = ErrDamaged
	}
	return parent, fields, storageError(l.path, err)
}

// roundColumns are in the order in which readRound and putRound take them.
const roundColumns = `number, shard, pending, finished_at, stuck, kept_done, alternate, running, intents, store`

func (l *ledger) readRound() error {
	return sqlitedb.Query(l.conn, `SELECT `+roundColumns+`, (SELECT max(seq) FROM items) FROM round`, func(s *sqlite3.Stmt) {
		l.round = round{s.ColumnInt(0), s.ColumnText(1), s.ColumnBool(2), fromMillis(s.ColumnInt64(3)), s.ColumnBool(4),
			s.ColumnInt(5), s.ColumnBool(6), s.ColumnBool(7), uint64(s.ColumnInt64(8)), s.ColumnText(9)}
		l.lastSeq.Store(uint32(s.ColumnInt64(10)))
	})
}

func (l *ledger) putRound() error {
	s, _, err := l.conn.Prepare(`UPDATE round SET (` + roundColumns + `) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	r := l.round
	return errors.Join(s.BindInt(1, r.number), s.BindText(2, r.shard), s.BindBool(3, r.pending),
		s.BindInt64(4, toMillis(r.finishedAt)), s.BindBool(5, r.stuck), s.BindInt(6, r.keptDone), s.BindBool(7, r.alternate),
		s.BindBool(8, r.running), s.BindInt64(9, int64(r.intents)), s.BindText(10, r.store), s.Exec(), s.Close())
}

// countIntents counts the transaction under way as one that has intents.
func (l *ledger) countIntents() error {
	l.round.intents++
	return errors.Join(l.putIntents.BindInt64(1, int64(l.round.intents)), l.putIntents.Exec())
}

// newRound forgets every item, but for its bookmark.
func (l *ledger) newRound() error {
	l.round.number++
	l.lastSeq.Store(0)
	return errors.Join(l.settleBookmarks(), l.conn.Exec(`DELETE FROM items; DELETE FROM results`))
}

// retryFailed drops the keys too: an API would answer an old one with the old failure.
func (l *ledger) retryFailed() error {
	return l.conn.Exec(`UPDATE items SET state = 'pending', attempts = 0, idempotency_key = '', sum = NULL WHERE state = 'failed'`)
}

// keepLog stops commits from copying a long write-ahead log into the ledger, which takes as much room again.
func (l *ledger) keepLog() { _ = l.conn.WALAutoCheckpoint(0) }

// restartLog lets the write-ahead log be used again from its start, instead of growing.
func (l *ledger) restartLog() { _, _, _ = l.conn.WALCheckpoint("", sqlite3.CHECKPOINT_RESTART) }
