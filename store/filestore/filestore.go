// Package filestore is the store that one user's processes share, with no
// server: a folder with one file for each record.
//
// Records survive any crash of a process. They are not flushed to the disk, so
// a power cut may lose the latest. The folder may be deleted at any time.
// A process that is suspended while it holds a lock is, after 3 s, an outage to the others.
package filestore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/heed/heed/store"
	"github.com/heed/heed/store/internal/keyed"
)

const (
	suffix = ".rec"
	// maxOpen is how many files stay open between updates.
	maxOpen = 64
)

// A Store is a handle on a folder of records. It implements [store.Store].
type Store struct {
	dir string
	// A file's lock keeps out other descriptors only, so the goroutines that share one take turns.
	files *keyed.Table[file]

	mu      sync.Mutex
	unswept []string // paths still to visit in this round of sweeping
}

// Open returns a handle on the records in dir, which it creates if need be.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("the store needs a folder that it can write to: %w", err)
	}
	return &Store{dir: dir, files: keyed.New(maxOpen, (*file).close)}, nil
}

// Update implements [store.Store]. A key and its value may take up to 16 MB.
func (s *Store) Update(ctx context.Context, key string, change store.Change) error {
	e, err := s.files.Take(ctx, key)
	if err != nil {
		return err
	}
	defer s.files.Release(e)
	if e.Value.path == "" {
		e.Value.path = s.path(key)
	}
	created, err := e.Value.update(ctx, key, change)
	if created {
		s.sweep()
	}
	return err
}

func (f *file) update(ctx context.Context, key string, change store.Change) (created bool, err error) {
	if err := f.lock(ctx); err != nil {
		return false, err
	}
	defer f.unlock()

	old, err := f.read()
	if err != nil {
		return false, err
	}
	now := time.Now()
	var current []byte
	if old.liveAt(now) && string(old.key) == key {
		current = old.value
	}
	next, keep, err := change(current, now)
	switch {
	case err == nil && len(next) > 0:
		created = f.size == 0
		return created, f.write(old, record{key: []byte(key), value: next, expires: now.Add(keep).UnixMicro()})
	case err == nil && next != nil:
		return false, f.remove()
	case current == nil:
		_ = f.remove() // it holds nothing; failing that, a sweep will take it
	}
	return false, err
}

// path hashes the key, which may be long, hold any bytes, or differ from another only in case.
func (s *Store) path(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(s.dir, hex.EncodeToString(sum[:16])+suffix)
}

// Now returns this machine's time.
func (s *Store) Now(context.Context) (time.Time, error) { return time.Now(), nil }

// Close closes the handle's files. Updates under way finish first on their own.
func (s *Store) Close() error {
	s.files.Close()
	return nil
}
