package store

import (
	"bytes"
	"context"
	"maps"
	"strings"
	"sync"
	"time"
)

// NewMemory returns a store for the goroutines of one process. It starts no
// goroutine, and closing it does nothing.
func NewMemory() Store { return &memory{records: map[string]*record{}} }

type memory struct {
	mu      sync.Mutex
	records map[string]*record
	sweepAt time.Time
}

type record struct {
	value   []byte
	expires time.Time
}

// sweepEvery is how often a new key sets off a search for expired records.
const sweepEvery = time.Minute

func (m *memory) Update(ctx context.Context, key string, change Change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	now := time.Now()
	r := m.records[key]
	var current []byte
	if r != nil && now.Before(r.expires) {
		current = r.value
	}
	next, keep, err := change(current, now)
	switch {
	case err != nil || next == nil:
		return err
	case len(next) == 0:
		delete(m.records, key)
		return nil
	case r == nil:
		m.sweep(now)
		r = &record{}
		m.records[key] = r
	}
	r.value, r.expires = append(r.value[:0], next...), now.Add(keep)
	return nil
}

func (m *memory) sweep(now time.Time) {
	if now.Before(m.sweepAt) {
		return
	}
	m.sweepAt = now.Add(sweepEvery)
	maps.DeleteFunc(m.records, func(_ string, r *record) bool { return !now.Before(r.expires) })
}

func (m *memory) List(ctx context.Context, prefix string) (map[string][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	now := time.Now()
	found := map[string][]byte{}
	for key, r := range m.records {
		if strings.HasPrefix(key, prefix) && now.Before(r.expires) {
			found[key] = bytes.Clone(r.value)
		}
	}
	return found, nil
}

func (m *memory) Now(context.Context) (time.Time, error) { return time.Now(), nil }

func (m *memory) Close() error { return nil }
