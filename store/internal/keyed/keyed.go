// Package keyed keeps what a store's handle remembers of its records, and
// lets one goroutine at a time work on each.
package keyed

import (
	"context"
	"sync"

	"github.com/heed/heed/store"
)

// A Table holds a T for each key in use, and for some idle ones.
type Table[T any] struct {
	size int
	drop func(*T)

	mu      sync.Mutex
	entries map[string]*Entry[T] // nil once closed
}

// An Entry is one key's value, which is zero at first.
type Entry[T any] struct {
	Value T

	turn  chan struct{}
	users int // guarded by Table.mu
}

// New returns a table that keeps up to size idle values, and calls drop for each that it forgets.
func New[T any](size int, drop func(*T)) *Table[T] {
	return &Table[T]{size: size, drop: drop, entries: map[string]*Entry[T]{}}
}

// Take waits for the turn at key's entry. The caller gives it back with [Table.Release].
func (t *Table[T]) Take(ctx context.Context, key string) (*Entry[T], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	e := t.enter(key)
	if e == nil {
		return nil, store.ErrClosed
	}
	select {
	case e.turn <- struct{}{}:
		return e, nil
	case <-ctx.Done():
		t.leave(e)
		return nil, ctx.Err()
	}
}

// Release ends the turn.
func (t *Table[T]) Release(e *Entry[T]) {
	<-e.turn
	t.leave(e)
}

// Close drops the idle values, and each of the rest when its last user is done.
func (t *Table[T]) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shrink(0)
	t.entries = nil
}

func (t *Table[T]) enter(key string) *Entry[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		return nil
	}
	e := t.entries[key]
	if e == nil {
		t.shrink(t.size - 1)
		e = &Entry[T]{turn: make(chan struct{}, 1)}
		t.entries[key] = e
	}
	e.users++
	return e
}

func (t *Table[T]) leave(e *Entry[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.users--; e.users == 0 && t.entries == nil {
		t.drop(&e.Value)
	}
}

// shrink forgets idle entries, picked at random.
func (t *Table[T]) shrink(size int) {
	for key, e := range t.entries {
		if len(t.entries) <= size {
			return
		}
		if e.users == 0 {
			t.drop(&e.Value)
			delete(t.entries, key)
		}
	}
}
