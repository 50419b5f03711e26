// Package filestore is the store that one user's processes share, with no
// server: a folder with one file for each record.
//
// Records survive any crash of a process. They are not flushed to the disk, so
// a power cut may lose the latest. The folder may be deleted at any time.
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
)

const (
	suffix = ".rec"
	// maxOpen is how many files stay open between updates.
	maxOpen = 64
)

// A Store is a handle on a folder of records. It implements [store.Store].
type Store struct {
	dir string

	mu      sync.Mutex
	entries map[string]*entry // by key; nil once closed
	unswept []string          // paths still to visit in this round of sweeping
}

// An entry is a record's file, and the queue for it within this handle. A file
// lock keeps out other descriptors only, not goroutines that share one.
type entry struct {
	file
	turn  chan struct{}
	users int // guarded by Store.mu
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
	return &Store{dir: dir, entries: map[string]*entry{}}, nil
}

// Update implements [store.Store]. A key and its value may take up to 16 MB.
func (s *Store) Update(ctx context.Context, key string, change store.Change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e, err := s.enter(key)
	if err != nil {
		return err
	}
	defer s.leave(e)
	created, err := e.update(ctx, key, change)
	if created {
		s.sweep()
	}
	return err
}

func (e *entry) update(ctx context.Context, key string, change store.Change) (created bool, err error) {
	if err := e.takeTurn(ctx); err != nil {
		return false, err
	}
	defer func() { <-e.turn }()
	if err := e.lock(ctx); err != nil {
		return false, err
	}
	defer e.unlock()

	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	old, err := e.read(buf)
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
		created = e.size == 0
		return created, e.write(buf, old, record{key: []byte(key), value: next, expires: now.Add(keep).UnixMicro()})
	case err == nil && next != nil:
		return false, e.remove()
	case current == nil:
		_ = e.remove() // it holds nothing; failing that, a sweep will take it
	}
	return false, err
}

// takeTurn looks at ctx only if it has to wait, since that may set a timer.
func (e *entry) takeTurn(ctx context.Context) error {
	select {
	case e.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case e.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// enter returns key's entry, which stays open at least until leave.
func (s *Store) enter(key string) (*entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		return nil, store.ErrClosed
	}
	e := s.entries[key]
	if e == nil {
		s.makeRoom()
		e = &entry{file: file{path: s.path(key)}, turn: make(chan struct{}, 1)}
		s.entries[key] = e
	}
	e.users++
	return e, nil
}

func (s *Store) leave(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.users--; e.users == 0 && s.entries == nil {
		e.close()
	}
}

// makeRoom closes idle files, picked at random, until one more may be opened.
func (s *Store) makeRoom() {
	for key, e := range s.entries {
		if len(s.entries) < maxOpen {
			return
		}
		if e.users == 0 {
			e.close()
			delete(s.entries, key)
		}
	}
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
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if e.users == 0 {
			e.close()
		}
	}
	s.entries = nil
	return nil
}
