// Package sqlitedb opens heed's SQLite files: private, durable and versioned.
package sqlitedb

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// The errors for a file that must be left as it is.
var (
	ErrNewer   = errors.New("it was written by a newer version of heed: upgrade heed")
	ErrForeign = errors.New("it is damaged, or is not heed's")
)

// A Format describes one kind of file.
type Format struct {
	ID      int32 // SQLite's application_id
	Version int   // SQLite's user_version, from 1
	// Schema makes a file of version 1, and each of Upgrades takes it to the next.
	Schema   string
	Upgrades []string
}

// A DB is an open file. It is not safe for concurrent use.
type DB struct {
	*sqlite3.Conn
	prepared map[string]*sqlite3.Stmt
}

// A Row is one of a query's, for as long as it is being scanned.
type Row = *sqlite3.Stmt

// Open opens the database at path, and creates or upgrades it if need be. The
// caller must hold a lock that keeps other processes away for as long as it is
// open. Commits are synced to disk.
func Open(path string, format Format) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	conn, err := sqlite3.Open(uri(path))
	if err != nil {
		return nil, err
	}
	db := &DB{conn, map[string]*sqlite3.Stmt{}}
	if err := db.prepare(format); err != nil {
		_ = db.Close()
		if errors.Is(err, sqlite3.NOTADB) || errors.Is(err, sqlite3.CORRUPT) {
			err = ErrForeign
		}
		return nil, err
	}
	return db, nil
}

// uri names the file so that its write-ahead log gets the same private mode.
func uri(path string) string {
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	// SQLite does not read "+" as a space.
	u.RawQuery = "modeof=" + strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
	return u.String()
}

func (db *DB) prepare(format Format) error {
	// Exclusive locking needs no shared memory, so the file may be on a network
	// disk. Without fullfsync, macOS does not flush the drive's cache.
	if err := db.Exec(`PRAGMA locking_mode=EXCLUSIVE; PRAGMA fullfsync=ON`); err != nil {
		return err
	}
	var id, version, tables int
	err := db.Query(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`, func(s Row) {
		id, version, tables = s.ColumnInt(0), s.ColumnInt(1), s.ColumnInt(2)
	})
	switch {
	case err != nil:
		return err
	case tables > 0 && (id != int(format.ID) || version < 1):
		return ErrForeign
	case version > format.Version:
		return ErrNewer
	}
	if err := db.Exec(`PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL`); err != nil {
		return err
	}
	steps := append([]string{format.Schema}, format.Upgrades...)
	if tables > 0 {
		steps = steps[version:]
	}
	if len(steps) == 0 {
		return nil
	}
	return db.Exec(fmt.Sprintf(`BEGIN; %s; PRAGMA application_id=%d; PRAGMA user_version=%d; COMMIT`,
		strings.Join(steps, ";"), format.ID, format.Version))
}

// Close closes the file.
func (db *DB) Close() error {
	for _, stmt := range db.prepared {
		_ = stmt.Close() // it only repeats its last error
	}
	return db.Conn.Close()
}

// Do runs one statement that returns no rows. Its arguments are as for [DB.Query].
func (db *DB) Do(statement string, args ...any) error { return db.Query(statement, nil, args...) }

// Query runs one statement, and calls scan for each of its rows. An argument is a string, bytes,
// a bool, an integer or a time. Times are stored as Unix milliseconds, and a zero time and nil bytes as NULL.
func (db *DB) Query(query string, scan func(Row), args ...any) (err error) {
	stmt := db.prepared[query]
	if stmt == nil {
		if stmt, _, err = db.PrepareFlags(query, sqlite3.PREPARE_PERSISTENT); err != nil {
			return err
		}
		db.prepared[query] = stmt
	}
	for i, arg := range args {
		if err := bind(stmt, i+1, arg); err != nil {
			return err
		}
	}
	if scan == nil {
		return stmt.Exec()
	}
	for stmt.Step() {
		scan(stmt)
	}
	return cmp.Or(stmt.Err(), stmt.Reset())
}

func bind(stmt *sqlite3.Stmt, n int, arg any) error {
	switch arg := arg.(type) {
	case string:
		return stmt.BindText(n, arg)
	case bool:
		return stmt.BindBool(n, arg)
	case int:
		return stmt.BindInt(n, arg)
	case int64:
		return stmt.BindInt64(n, arg)
	case uint32:
		return stmt.BindInt64(n, int64(arg))
	case uint64:
		return stmt.BindInt64(n, int64(arg))
	case []byte:
		if arg != nil {
			return stmt.BindBlob(n, arg)
		}
	case time.Time:
		if !arg.IsZero() {
			return stmt.BindInt64(n, arg.UnixMilli())
		}
	default:
		return errors.New("an argument is of a type that cannot be stored")
	}
	return stmt.BindNull(n)
}
