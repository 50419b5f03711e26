// Package sqlitedb opens heed's SQLite files: private, durable and versioned.
package sqlitedb

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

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

// Open opens the database at path, and creates or upgrades it if need be. The
// caller must hold a lock that keeps other processes away for as long as it is
// open. Commits are synced to disk.
func Open(path string, format Format) (*sqlite3.Conn, error) {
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
	if err := prepare(conn, format); err != nil {
		_ = conn.Close()
		if errors.Is(err, sqlite3.NOTADB) || errors.Is(err, sqlite3.CORRUPT) {
			err = ErrForeign
		}
		return nil, err
	}
	return conn, nil
}

// uri names the file so that its write-ahead log gets the same private mode.
func uri(path string) string {
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	// SQLite does not read "+" as a space.
	u.RawQuery = "modeof=" + strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
	return u.String()
}

func prepare(conn *sqlite3.Conn, format Format) error {
	// Exclusive locking needs no shared memory, so the file may be on a network
	// disk. Without fullfsync, macOS does not flush the drive's cache.
	if err := conn.Exec(`PRAGMA locking_mode=EXCLUSIVE; PRAGMA fullfsync=ON`); err != nil {
		return err
	}
	var id, version, tables int
	err := Query(conn, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`, func(s *sqlite3.Stmt) {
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
	if err := conn.Exec(`PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL`); err != nil {
		return err
	}
	steps := append([]string{format.Schema}, format.Upgrades...)
	if tables > 0 {
		steps = steps[version:]
	}
	if len(steps) == 0 {
		return nil
	}
	return conn.Exec(fmt.Sprintf(`BEGIN; %s; PRAGMA application_id=%d; PRAGMA user_version=%d; COMMIT`,
		strings.Join(steps, ";"), format.ID, format.Version))
}

// Query runs a query and calls scan for each of its rows.
func Query(conn *sqlite3.Conn, query string, scan func(*sqlite3.Stmt)) error {
	stmt, _, err := conn.Prepare(query)
	if err != nil {
		return err
	}
	for stmt.Step() {
		scan(stmt)
	}
	return errors.Join(stmt.Err(), stmt.Close())
}
