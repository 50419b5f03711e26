package job

import (
	"github.com/heed/heed/internal/sqlitedb"
)

// A bookmark is how far an item has got, by its handler's own measure: see [Task.Since].
// It belongs to the item as it is, so an edit starts it afresh.
type bookmark struct{ since, reached string }

type bookmarkKey struct {
	key     key
	content uint64
}

func (l *ledger) bookmarks() (map[bookmarkKey]bookmark, error) {
	all := map[bookmarkKey]bookmark{}
	err := l.db.Query(`SELECT key, content, since, reached FROM bookmarks`, func(s sqlitedb.Row) {
		at := bookmarkKey{content: uint64(s.ColumnInt64(1))}
		copy(at.key[:], s.ColumnRawBlob(0))
		all[at] = bookmark{s.ColumnText(2), s.ColumnText(3)}
	})
	return all, readError(l.path, err)
}

func (l *ledger) putBookmark(e *entry, reached string) error {
	return l.db.Do(`INSERT INTO bookmarks (key, content, reached) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET reached = ?3`, e.key[:], e.content, reached)
}

// settleBookmarks ends a round. What it reached counts only if it has left nothing out.
func (l *ledger) settleBookmarks() error {
	return l.db.Exec(`
		UPDATE bookmarks SET since = reached WHERE NOT EXISTS (SELECT 1 FROM items WHERE state NOT IN ('done', 'exists') OR marks & 1);
		UPDATE bookmarks SET reached = since`)
}
