package push

import (
	"crypto/sha256"
	"time"

	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/sqlitedb"
)

// An intake gathers what one run's sources list, in temporary tables, and then
// merges it into the queue. It all happens in one transaction, which is lost
// unless commit is called.
type intake struct {
	*queue
	now time.Time
}

func (q *queue) beginIntake(now time.Time) (*intake, error) {
	err := q.db.Exec(`BEGIN;
		CREATE TEMP TABLE listed (key TEXT NOT NULL UNIQUE, spelling TEXT, lastmod INTEGER, listing INTEGER, position INTEGER);
		CREATE TEMP TABLE strays (digest BLOB NOT NULL UNIQUE, message TEXT)`)
	return &intake{q, now}, q.fail(err)
}

// add notes a page. Of the dates that the sources give it, the latest counts.
func (in *intake) add(u site.URL, lastmod time.Time, s standing) error {
	return in.fail(in.db.Do(`INSERT INTO listed VALUES (?1, nullif(?2, ?1), ?3, ?4, ?5)
		ON CONFLICT DO UPDATE SET lastmod = iif(lastmod IS NULL OR lastmod < ?3, ?3, lastmod), listing = max(listing, ?4), position = max(position, ?5)`,
		u.Key(), u.String(), lastmod, s.listing, s.position))
}

// addStray notes an entry that cannot be submitted, unless an earlier run has
// reported it. Only a digest is kept, since such a line may hold anything.
func (in *intake) addStray(text, message string) error {
	digest := sha256.Sum256([]byte(text))
	_, err := in.exec(`INSERT OR IGNORE INTO strays SELECT ?1, ?2 WHERE ?1 NOT IN reported`, digest[:16], message)
	return err
}

// reportStrays passes on the messages given to addStray, and counts them.
func (in *intake) reportStrays(report func(string)) (int, error) {
	if err := in.each(`SELECT message FROM strays ORDER BY rowid`, func(s sqlitedb.Row) { report(s.ColumnText(0)) }); err != nil {
		return 0, err
	}
	return in.exec(`INSERT INTO reported SELECT digest FROM strays`)
}

// merge queues the listed pages that are new or changed, or else all of them,
// and returns how many.
func (in *intake) merge(all bool) (int, error) {
	// A page that was submitted undated has not changed by gaining an older date.
	_, err := in.exec(`UPDATE pages SET lastmod = listed.lastmod FROM listed
		WHERE pages.key = listed.key AND state = 'submitted' AND pages.lastmod IS NULL AND listed.lastmod <= submitted_at`)
	if err != nil {
		return 0, err
	}
	// A page with several others below it, as /news has /news/1.html, lists them.
	_, err = in.exec(`UPDATE listed SET listing = 1 WHERE NOT listing AND position = 0 AND EXISTS (SELECT 1 FROM listed AS below
		WHERE below.key > rtrim(listed.key, '/') || '/' AND below.key < rtrim(listed.key, '/') || '0'
			AND substr(below.key, length(rtrim(listed.key, '/')) + 2, 1) != '?' LIMIT 1 OFFSET 1)`)
	if err != nil {
		return 0, err
	}
	// What is waiting already takes its place by what the sources say now.
	_, err = in.exec(`UPDATE pages SET listing = max(pages.listing, listed.listing), position = max(pages.position, listed.position) FROM listed
		WHERE pages.key = listed.key AND state = 'queued' AND (pages.listing < listed.listing OR pages.position < listed.position)`)
	if err != nil {
		return 0, err
	}
	// A date within the last day ranks as now: taken as midnight, today's date
	// would wait behind undated pages that were first seen this morning.
	//
	// Only a later date is a change, or a feed and a sitemap that disagree would
	// take turns for ever. A date far ahead is a mistake, and may be corrected.
	return in.exec(`INSERT INTO pages (key, spelling, state, lastmod, rank, listing, position)
		SELECT key, spelling, 'queued', lastmod, iif(lastmod < ?2, lastmod, ?1), listing, position FROM listed WHERE true ORDER BY rowid
		ON CONFLICT DO UPDATE SET state = 'queued', lastmod = coalesce(excluded.lastmod, lastmod),
			rank = excluded.rank, listing = excluded.listing, position = excluded.position, sent_at = NULL, unchecked = NULL, reason = NULL
		WHERE ?4 OR state != 'rejected' AND excluded.lastmod IS NOT NULL
			AND (lastmod IS NULL OR excluded.lastmod > lastmod OR lastmod > ?3 AND excluded.lastmod != lastmod)`,
		in.now, in.now.AddDate(0, 0, -1), in.now.AddDate(0, 0, 2), all)
}

// markSubmitted records the listed pages, or else all queued ones, as submitted, and returns how many.
func (in *intake) markSubmitted(all bool) (int, error) {
	return in.exec(`UPDATE pages SET state = 'submitted', submitted_at = ?, sent_at = NULL
		WHERE `+waiting+` AND (? OR key IN (SELECT key FROM listed))`, in.now, all)
}

func (in *intake) commit() error {
	return in.fail(in.db.Exec(`DROP TABLE listed; DROP TABLE strays; COMMIT`))
}
