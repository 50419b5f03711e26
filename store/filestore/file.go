package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// A file is the path of one record, and a descriptor for it once one is needed.
//
// A file is removed only under its lock, and whoever gets a lock checks that
// the path still leads to what it locked. So nobody updates a removed file.
type file struct {
	path string
	f    *os.File
	id   fs.FileInfo // of f
	size int64       // when it was last locked

	in, out []byte // the space for reading and for writing
}

// The pause between tries for a lock. A blocking wait could not be cancelled,
// and the holder may be a process that was stopped with Ctrl-Z.
const (
	firstPause   = 20 * time.Microsecond
	longestPause = 4 * time.Millisecond
)

// lock takes the file's lock, creating the file and its folder if they are gone.
func (f *file) lock(ctx context.Context) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		locked, err := f.tryLock(os.O_CREATE)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(filepath.Dir(f.path), 0o700); err == nil {
				locked, err = f.tryLock(os.O_CREATE)
			}
		}
		if locked || err != nil {
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return fmt.Errorf("another process holds %s: %w", f.path, ctx.Err())
		}
	}
}

// tryLock does not wait. flag is os.O_CREATE or zero.
func (f *file) tryLock(flag int) (bool, error) {
	if f.f == nil {
		if err := f.open(flag); err != nil {
			return false, err
		}
	}
	if locked, err := lockFile(f.f); err != nil {
		return false, &fs.PathError{Op: "lock", Path: f.path, Err: err}
	} else if !locked {
		return false, nil
	}
	size, same := f.stat()
	if !same {
		f.unlock()
		f.close() // the next try opens what is there now, or says why it cannot
		return false, nil
	}
	f.size = size
	return true, nil
}

// statPath reports whether the path still leads to the open file, and that file's size.
func (f *file) statPath() (size int64, same bool) {
	info, err := os.Stat(f.path)
	if err != nil {
		return 0, false
	}
	return info.Size(), os.SameFile(info, f.id)
}

// open goes through os.Root because on Windows that lets an open file be removed.
func (f *file) open(flag int) error {
	dir, name := filepath.Split(f.path)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if f.f, err = root.OpenFile(name, os.O_RDWR|flag, 0o600); err != nil {
		return fmt.Errorf("in %s: %w", dir, err)
	}
	if f.id, err = f.f.Stat(); err != nil {
		f.close()
	}
	return err
}

func (f *file) unlock() {
	if f.f != nil && unlockFile(f.f) != nil {
		f.close() // which releases the lock too
	}
}

// remove removes the locked file, and releases it.
func (f *file) remove() error {
	err := os.Remove(f.path)
	f.unlock()
	f.close()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *file) close() {
	if f.f != nil {
		_ = f.f.Close() // every write has already reported its own error
		f.f = nil
	}
}
