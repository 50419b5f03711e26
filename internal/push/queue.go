package push

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/internal/sqlitedb"
	"github.com/heed/heed/job"
)

// queueFormat describes one engine's record of one site. Times are Unix milliseconds.
var queueFormat = sqlitedb.Format{
	ID:      0x68656470, // "hedp"
	Version: 1,
	Schema: `
		CREATE TABLE pages (
			id           INTEGER PRIMARY KEY, -- in the order first seen
			key          TEXT NOT NULL UNIQUE,
			spelling     TEXT,                -- what to send, unless that is key
			state        TEXT NOT NULL,       -- queued, submitted or rejected
			lastmod      INTEGER,             -- the latest seen
			rank         INTEGER NOT NULL,    -- the highest goes first
			submitted_at INTEGER,
			sent_at      INTEGER,             -- of a request that has had no answer
			reason       TEXT                 -- why it was rejected
		);
		CREATE INDEX turn ON pages (rank DESC, lastmod DESC, submitted_at) WHERE state = 'queued';
		CREATE TABLE reported (digest BLOB PRIMARY KEY) WITHOUT ROWID`,
}

// lastRank is the back of the queue.
const lastRank = math.MinInt64

// A queue remembers what is to be submitted, and what has been. Its errors are
// of type [*job.StorageError].
type queue struct {
	path string
	conn *sqlite3.Conn
}

// A page is a URL in the queue.
type page struct {
	id  int64
	url string
}

func openQueue(path string) (*queue, error) {
	conn, err := sqlitedb.Open(path, queueFormat)
	q := &queue{path, conn}
	if errors.Is(err, sqlitedb.ErrNewer) || errors.Is(err, sqlitedb.ErrForeign) {
		return nil, &job.InputError{Err: &fs.PathError{Op: "open", Path: path, Err: err}}
	}
	return q, q.fail(err)
}

func (q *queue) close() error { return q.fail(q.conn.Close()) }

func (q *queue) fail(err error) error {
	if err == nil {
		return nil
	}
	return &job.StorageError{Path: q.path, Err: err}
}

// exec runs one statement, and returns how many rows it changed.
func (q *queue) exec(query string, args ...any) (int, error) {
	err := q.each(query, args, func(*sqlite3.Stmt) {})
	return int(q.conn.Changes()), err
}

func (q *queue) each(query string, args []any, scan func(*sqlite3.Stmt)) error {
	stmt, _, err := q.conn.Prepare(query)
	if err != nil {
		return q.fail(err)
	}
	if err = bind(stmt, args...); err == nil {
		for stmt.Step() {
			scan(stmt)
		}
		err = stmt.Err()
	}
	_ = stmt.Close() // it only repeats Err
	return q.fail(err)
}

// bind sets a statement's parameters. A zero time is NULL, and pages are a JSON array of their ids.
func bind(stmt *sqlite3.Stmt, args ...any) (err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		switch arg := args[i].(type) {
		case string:
			err = stmt.BindText(i+1, arg)
		case []byte:
			err = stmt.BindBlob(i+1, arg)
		case int64:
			err = stmt.BindInt64(i+1, arg)
		case bool:
			err = stmt.BindBool(i+1, arg)
		case time.Time:
			if err = stmt.BindNull(i + 1); !arg.IsZero() {
				err = stmt.BindInt64(i+1, arg.UnixMilli())
			}
		case []page:
			ids := make([]int64, len(arg))
			for j, p := range arg {
				ids[j] = p.id
			}
			err = stmt.BindJSON(i+1, ids)
		default:
			err = fmt.Errorf("cannot store a %T", arg)
		}
	}
	return err
}

func (q *queue) length() (n int, err error) {
	err = q.each(`SELECT count(*) FROM pages WHERE state = 'queued'`, nil, func(s *sqlite3.Stmt) { n = s.ColumnInt(0) })
	return n, err
}

// walk visits the first n queued pages in turn, or all of them if n is negative.
// Where a site stamps every page with the time of its last build, the pages
// that were never submitted go first.
func (q *queue) walk(n int, visit func(page)) error {
	return q.each(`SELECT id, coalesce(spelling, key) FROM pages WHERE state = 'queued'
		ORDER BY rank DESC, lastmod DESC, submitted_at, id LIMIT ?`, []any{int64(n)},
		func(s *sqlite3.Stmt) { visit(page{s.ColumnInt64(0), s.ColumnText(1)}) })
}

func (q *queue) head(n int) (batch []page, err error) {
	err = q.walk(n, func(p page) { batch = append(batch, p) })
	return batch, err
}

func (q *queue) walkRejected(visit func(url, reason string)) error {
	return q.each(`SELECT coalesce(spelling, key), reason FROM pages WHERE state = 'rejected' ORDER BY id`, nil,
		func(s *sqlite3.Stmt) { visit(s.ColumnText(0), s.ColumnText(1)) })
}

// update changes the given pages, which are parameter 1.
func (q *queue) update(batch []page, set string, args ...any) error {
	_, err := q.exec(`UPDATE pages SET `+set+` WHERE id IN (SELECT value FROM json_each(?1))`, append([]any{batch}, args...)...)
	return err
}

func (q *queue) accept(batch []page, now time.Time) error {
	return q.update(batch, `state = 'submitted', submitted_at = ?2, sent_at = NULL`, now)
}

// reject takes the pages out of the queue, whatever their lastmod becomes.
func (q *queue) reject(batch []page, reason string) error {
	return q.update(batch, `state = 'rejected', reason = ?2, sent_at = NULL`, reason)
}

// sending notes a request before it leaves. A note from earlier in the quota's day stands.
func (q *queue) sending(batch []page, now, day time.Time) error {
	return q.update(batch, `sent_at = iif(sent_at >= ?3, sent_at, ?2)`, now, day)
}

// notTaken withdraws the note of the request that left at sent.
func (q *queue) notTaken(batch []page, sent time.Time) error {
	return q.update(batch, `sent_at = nullif(sent_at, ?2)`, sent)
}

// putBack moves pages that have probably arrived behind those that have not.
func (q *queue) putBack(batch []page) error {
	return q.update(batch, `rank = ?2, sent_at = NULL`, int64(lastRank))
}

// putBackUnanswered is putBack for the pages sent since day without an answer.
func (q *queue) putBackUnanswered(day time.Time) (int, error) {
	return q.exec(`UPDATE pages SET rank = ?, sent_at = NULL WHERE state = 'queued' AND sent_at >= ?`, int64(lastRank), day)
}
