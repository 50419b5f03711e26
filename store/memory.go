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
func NewMemory() Store { return &memory{records: map[string]record{}} }

type memory struct {
	mu      sync.Mutex
	records map[string]record
	sweepAt time.Time
}

type record struct {
	value   []byte
	expires time.Time
}

// at returns the value, or nil if it has been deleted or has expired.
func (r record) at(now time.Time) []byte {
	if len(r.value) == 0 || !now.Before(r.expires) {
		return nil
	}
	return r.value
}

// sweepEvery is how often an update sets off a search for expired records.
const sweepEvery = time.Minute

func (m *memory) Update(ctx context.Context, key string, change Change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	now := time.Now()
	if !now.Before(m.sweepAt) {
		m.sweepAt = now.Add(sweepEvery)
		maps.DeleteFunc(m.records, func(_ string, r record) bool { return r.at(now) == nil })
	}
	r := m.records[key]
	next, keep, err := change(r.at(now), now)
	if err == nil && next != nil {
		m.records[key] = record{append(r.value[:0], next...), now.Add(keep)}
	}
	return err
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
		if strings.HasPrefix(key, prefix) && r.at(now) != nil {
			found[key] = bytes.Clone(r.value)
		}
	}
	return found, nil
}

func (m *memory) Now(context.Context) (time.Time, error) { return time.Now(), nil }

func (m *memory) Close() error { return nil }
