package job

import (
	"errors"

	"github.com/ncruces/go-sqlite3"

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
	err := sqlitedb.Query(l.conn, `SELECT key, content, since, reached FROM bookmarks`, func(s *sqlite3.Stmt) {
		at := bookmarkKey{content: uint64(s.ColumnInt64(1))}
		copy(at.key[:], s.ColumnRawBlob(0))
		all[at] = bookmark{s.ColumnText(2), s.ColumnText(3)}
	})
	return all, readError(l.path, err)
}

func (l *ledger) putBookmark(e *entry, reached string) error {
	s := l.putReached
	return errors.Join(s.BindBlob(1, e.key[:]), s.BindInt64(2, int64(e.content)), s.BindText(3, reached), s.Exec())
}

// settleBookmarks ends a round. What it reached counts only if it has left nothing out.
func (l *ledger) settleBookmarks() error {
	return l.conn.Exec(`
		UPDATE bookmarks SET since = reached WHERE NOT EXISTS (SELECT 1 FROM items WHERE state NOT IN ('done', 'exists') OR marks & 1);
		UPDATE bookmarks SET reached = since`)
}
