package push

import (
	"errors"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed/internal/sqlitedb"
	"github.com/heed/heed/job"
)

// queueFormat describes one engine's record of one site. Times are Unix milliseconds.
var queueFormat = sqlitedb.Format{
	ID:      0x68656470, // "hedp"
	Version: 2,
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
	Upgrades: []string{`
		ALTER TABLE pages ADD listing   INTEGER NOT NULL DEFAULT 0; -- 1 waits behind all that have 0
		ALTER TABLE pages ADD position  INTEGER NOT NULL DEFAULT 0; -- within one date, the highest goes first
		ALTER TABLE pages ADD unchecked BLOB;                       -- marks the key that it was taken with, until that is known to be good
		UPDATE pages SET listing = 1 WHERE rank = -9223372036854775808;
		DROP INDEX turn;
		CREATE INDEX turn ON pages (listing, rank DESC, lastmod DESC, submitted_at, position DESC) WHERE state = 'queued';
		CREATE INDEX unchecked ON pages (unchecked) WHERE unchecked IS NOT NULL`,
	},
}

// lastRank, among the listings, is the back of the queue.
const lastRank = math.MinInt64

// waiting picks the pages that this run may send.
const waiting = `state = 'queued' AND id NOT IN temp.excluded`

// A queue remembers what is to be submitted, and what has been. Its errors are
// of type [*job.StorageError].
type queue struct {
	path string
	db   *sqlitedb.DB
}

// A page is a URL in the queue.
type page struct {
	id  int64
	url string
}

func openQueue(path string) (*queue, error) {
	db, err := sqlitedb.Open(path, queueFormat)
	q := &queue{path, db}
	if errors.Is(err, sqlitedb.ErrNewer) || errors.Is(err, sqlitedb.ErrForeign) {
		return nil, &job.InputError{Err: &fs.PathError{Op: "open", Path: path, Err: err}}
	}
	if err == nil {
		if err = db.Exec(`CREATE TEMP TABLE excluded (id INTEGER PRIMARY KEY)`); err != nil {
			_ = db.Close()
		}
	}
	return q, q.fail(err)
}

func (q *queue) close() error { return q.fail(q.db.Close()) }

func (q *queue) fail(err error) error {
	if err == nil {
		return nil
	}
	return &job.StorageError{Path: q.path, Err: err}
}

// exec runs one statement, and returns how many rows it changed.
func (q *queue) exec(statement string, args ...any) (int, error) {
	err := q.db.Do(statement, args...)
	return int(q.db.Changes()), q.fail(err)
}

func (q *queue) each(query string, scan func(sqlitedb.Row), args ...any) error {
	return q.fail(q.db.Query(query, scan, args...))
}

// ids returns those of the pages, as a JSON array.
func ids(pages []page) string {
	list := make([]string, len(pages))
	for i, p := range pages {
		list[i] = strconv.FormatInt(p.id, 10)
	}
	return "[" + strings.Join(list, ",") + "]"
}

func (q *queue) length() (n int, err error) {
	err = q.each(`SELECT count(*) FROM pages WHERE `+waiting, func(s sqlitedb.Row) { n = s.ColumnInt(0) })
	return n, err
}

// walk visits the first n queued pages in turn, or all of them if n is negative.
// Where a site stamps every page with the time of its last build, the pages
// that were never submitted go first.
func (q *queue) walk(n int, visit func(page)) error {
	return q.each(`SELECT id, coalesce(spelling, key) FROM pages WHERE `+waiting+`
		ORDER BY listing, rank DESC, lastmod DESC, submitted_at, position DESC, id LIMIT ?`,
		func(s sqlitedb.Row) { visit(page{s.ColumnInt64(0), s.ColumnText(1)}) }, n)
}

func (q *queue) head(n int) (batch []page, err error) {
	err = q.walk(n, func(p page) { batch = append(batch, p) })
	return batch, err
}

func (q *queue) walkRejected(visit func(url, reason string)) error {
	return q.each(`SELECT coalesce(spelling, key), reason FROM pages WHERE state = 'rejected' ORDER BY id`,
		func(s sqlitedb.Row) { visit(s.ColumnText(0), s.ColumnText(1)) })
}

// update changes the given pages, which are parameter 1.
func (q *queue) update(batch []page, set string, args ...any) error {
	_, err := q.exec(`UPDATE pages SET `+set+` WHERE id IN (SELECT value FROM json_each(?1))`, append([]any{ids(batch)}, args...)...)
	return err
}

// accept records pages as submitted. Unless nil, unchecked marks the key on which that still depends.
func (q *queue) accept(batch []page, now time.Time, unchecked []byte) error {
	return q.update(batch, `state = 'submitted', submitted_at = ?2, sent_at = NULL, unchecked = ?3`, now, unchecked)
}

// confirmKey settles the pages that were taken while the key was being checked.
func (q *queue) confirmKey() error {
	_, err := q.exec(`UPDATE pages SET unchecked = NULL WHERE unchecked IS NOT NULL`)
	return err
}

// requeueUnchecked puts such pages back, but for those of the key to keep, and returns how many.
func (q *queue) requeueUnchecked(keep []byte) (int, error) {
	return q.exec(`UPDATE pages SET state = 'queued', unchecked = NULL WHERE unchecked IS NOT NULL AND unchecked IS NOT ? AND state = 'submitted'`, keep)
}

// exclude keeps pages from this run. They stay in the queue for one that does not exclude them.
func (q *queue) exclude(match func(url string) bool) error {
	var pages []page
	err := q.each(`SELECT id, key FROM pages WHERE state = 'queued' OR unchecked IS NOT NULL`, func(s sqlitedb.Row) {
		if match(s.ColumnText(1)) {
			pages = append(pages, page{id: s.ColumnInt64(0)})
		}
	})
	if err == nil {
		_, err = q.exec(`INSERT INTO excluded SELECT value FROM json_each(?)`, ids(pages))
	}
	return err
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
	return q.update(batch, `listing = 1, rank = ?2, sent_at = NULL`, int64(lastRank))
}

// putBackUnanswered is putBack for the pages sent since day without an answer.
func (q *queue) putBackUnanswered(day time.Time) (int, error) {
	return q.exec(`UPDATE pages SET listing = 1, rank = ?, sent_at = NULL WHERE state = 'queued' AND sent_at >= ?`, int64(lastRank), day)
}
