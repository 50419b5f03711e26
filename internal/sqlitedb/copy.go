package sqlitedb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// A database that is open is locked against readers, but it can be copied. Until its
// write-ahead log starts over, which changes the log's header, the file changes only
// in pages that the log has too. So the file and then the log, copied under one header,
// are a whole database as of some commit.
//
// A busy writer starts its log over too often for that. A reader then makes a file that
// asks it to let the log grow for a while. The copy is right whether or not it does.

const (
	logHeaderSize = 32
	// The pages in a log at which it is copied into the database: as SQLite would, and at the most for a reader.
	checkpointAt, holdUpTo = 1000, 64_000
	lookEvery, longestHold = 50 * time.Millisecond, time.Minute
	copyAttempts           = 20
)

func holdPath(path string) string { return path + "-hold" }

// Readers are those who call [Copy], as the writer of the database at Path sees them.
type Readers struct {
	Path              string
	looked, heldSince time.Time
}

// Allow lets the log grow while a reader asks for that. The writer calls it between commits.
func (r *Readers) Allow(db *DB) {
	if time.Since(r.looked) < lookEvery {
		return
	}
	r.looked = time.Now()
	switch _, err := os.Stat(holdPath(r.Path)); {
	case r.heldSince.IsZero() && err == nil:
		r.heldSince = r.looked
		_ = db.WALAutoCheckpoint(holdUpTo)
	case r.heldSince.IsZero():
	case err != nil:
		r.heldSince = time.Time{}
		_ = db.WALAutoCheckpoint(checkpointAt)
	case time.Since(r.heldSince) > longestHold: // its reader was killed
		_ = os.Remove(holdPath(r.Path))
	}
}

// Copy copies the database at from, which another process may be writing, to a private file.
func Copy(from, to string) error {
	for attempt := range copyAttempts {
		if attempt == 1 {
			defer os.Remove(holdPath(from))
		}
		if attempt > 0 {
			_ = os.WriteFile(holdPath(from), nil, 0o600) // without it, this may only take more attempts
			time.Sleep(time.Duration(attempt) * lookEvery)
		}
		before, err := generation(from)
		if err != nil {
			return err
		}
		if err := errors.Join(copyFile(from, to), copyFile(from+"-wal", to+"-wal")); err != nil {
			return err
		}
		if after, err := generation(from); err != nil || after == before {
			return err
		}
	}
	return fmt.Errorf("%s changes too fast to be read: try again, as a user who may write to its folder", from)
}

// generation returns the log's header or, if there is no log, what tells whether the database has been written.
func generation(path string) (string, error) {
	if log, err := os.Open(path + "-wal"); err == nil {
		defer log.Close()
		header := make([]byte, logHeaderSize)
		if _, err := io.ReadFull(log, header); err == nil {
			return string(header), nil
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Size(), info.ModTime()), nil
}

// copyFile leaves to empty if from does not exist.
func copyFile(from, to string) error {
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	src, err := os.Open(from)
	if err == nil {
		defer src.Close()
		_, err = io.Copy(dst, src)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, dst.Close())
}

// Peek runs a query on the database's file alone, with no lock and no regard for its log.
func Peek(path, query string, scan func(Row)) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	conn, err := sqlite3.OpenFlags(uri(path)+"&immutable=1", sqlite3.OPEN_READONLY|sqlite3.OPEN_URI)
	if err != nil {
		return err
	}
	db := &DB{conn, map[string]*sqlite3.Stmt{}}
	return errors.Join(db.Query(query, scan), db.Close())
}
