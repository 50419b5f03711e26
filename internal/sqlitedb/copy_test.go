package sqlitedb

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/internal/testenv"
)

// Each commit adds one to a count, and to each of several rows all over the file.
func TestCopyOfABusyDatabaseIsWhole(t *testing.T) {
	format := Format{ID: 1, Version: 1, Schema: `CREATE TABLE total (n); INSERT INTO total VALUES (0);
		CREATE TABLE parts (id INTEGER PRIMARY KEY, n, pad); INSERT INTO parts SELECT value, 0, zeroblob(3000) FROM generate_series(0, 1999)`}
	path := filepath.Join(t.TempDir(), "db")
	conn, err := Open(path, format)
	testenv.Must(t, err)
	defer conn.Close()
	readers := Readers{Path: path}
	testenv.Must(t, conn.Exec(`PRAGMA synchronous=OFF`))
	var commits atomic.Int64
	var stop atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; !stop.Load(); commits.Add(1) {
			readers.Allow(conn)
			if err := conn.Exec(`BEGIN; UPDATE parts SET n = n + 1 WHERE id IN (SELECT value + n % 20 FROM total, generate_series(0, 1999, 20));
				UPDATE total SET n = n + 1; COMMIT`); err != nil {
				t.Error(err)
				return
			}
		}
	})
	defer writer.Wait()
	defer stop.Store(true)

	for copies := 0; !t.Failed() && (copies < 10 || commits.Load() < 100); copies++ {
		to, before := filepath.Join(t.TempDir(), "db"), commits.Load()
		testenv.Must(t, Copy(path, to))
		copied, err := Open(to, format)
		testenv.Must(t, err)
		testenv.Must(t, copied.Query(`SELECT n, (SELECT sum(n) FROM parts), (SELECT * FROM pragma_integrity_check) FROM total`, func(s *sqlite3.Stmt) {
			if n := s.ColumnInt64(0); n < before || s.ColumnInt64(1) != 100*n || s.ColumnText(2) != "ok" {
				t.Errorf("after %d commits, the copy has %d, with parts of %d: %s", before, n, s.ColumnInt64(1), s.ColumnText(2))
			}
		}))
		testenv.Must(t, copied.Close())
		testenv.Must(t, os.RemoveAll(filepath.Dir(to)))
	}
	if _, err := os.Stat(holdPath(path)); err == nil {
		t.Error("the writer is still asked to hold")
	}
}
