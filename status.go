package heed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/store"
)

// Status returns a snapshot of every scope in the store, by name.
func (t *Transport) Status(ctx context.Context) ([]Status, error) {
	h, err := t.hub()
	if err != nil {
		return nil, err
	}
	states, now, err := h.states(ctx, "")
	if err != nil {
		return nil, err
	}
	byOrigin := map[string]map[string]*gate.State{}
	for name, state := range states {
		if byOrigin[state.Origin] == nil {
			byOrigin[state.Origin] = map[string]*gate.State{}
		}
		byOrigin[state.Origin][name] = state
	}
	all := make([]Status, 0, len(states))
	for _, name := range slices.Sorted(maps.Keys(states)) {
		state := states[name]
		status := describe(state.Describe(now), time.Now())
		status.Scope, status.Origin, status.Sharing = name, state.Origin, weighSharing(name, byOrigin[state.Origin])
		all = append(all, status)
	}
	return all, nil
}

// states returns a copy of each scope whose name starts with prefix, and the store's time.
func (h *hub) states(ctx context.Context, prefix string) (map[string]*gate.State, gate.Instant, error) {
	records, now, err := h.records(ctx, prefix)
	if err != nil {
		return nil, 0, fmt.Errorf("heed: reading the store: %w", err)
	}
	states := make(map[string]*gate.State, len(records))
	for key, record := range records {
		name, state := strings.TrimPrefix(key, scopeKeyPrefix), new(gate.State)
		if err := state.Decode(record); errors.Is(err, gate.ErrNewer) {
			return nil, 0, fmt.Errorf("heed: the state of %s: %w", name, store.ErrNewerFormat)
		} else if err == nil {
			states[name] = state
		}
	}
	return states, now, nil
}

func (h *hub) records(ctx context.Context, prefix string) (map[string][]byte, gate.Instant, error) {
	if h.store != nil {
		records, err := h.store.List(ctx, scopeKeyPrefix+prefix)
		if err != nil {
			return nil, 0, err
		}
		now, err := h.store.Now(ctx)
		return records, gate.Instant(now.UnixNano()), err
	}
	records := map[string][]byte{}
	for _, s := range h.all() {
		s.mu.Lock()
		if s.state != nil && strings.HasPrefix(s.name, prefix) {
			records[scopeKeyPrefix+s.name] = s.state.Encode(nil)
		}
		s.mu.Unlock()
	}
	return records, localNow(), nil
}

func describe(snap gate.Snapshot, now time.Time) Status {
	in := func(d time.Duration) time.Time {
		if d == 0 {
			return time.Time{}
		}
		return now.Add(d)
	}
	s := Status{
		LastUsed: now.Add(-snap.Idle), HeldUntil: in(snap.Hold), OutageSince: in(-snap.Outage),
		Concurrency: snap.Concurrency, Learned: snap.Learned,
	}
	if d := snap.Pause; d.Wait > 0 {
		s.PausedUntil, s.Basis, s.Source = in(d.Wait), d.Basis, sourceOf(d)
	}
	for _, q := range snap.Quotas {
		name := strings.TrimSpace(q.Lane + " " + q.Name)
		if q.Model != 0 {
			name += fmt.Sprintf(" (model %04x)", q.Model&0xffff) // its name is part of a body, so it is not kept
		}
		s.Quotas = append(s.Quotas, QuotaStatus{Name: cmp.Or(name, "default"), Limit: q.Limit, Remaining: float64(int64(q.Left)), ResetsAt: in(q.Reset)})
	}
	for _, r := range snap.Rates {
		s.Rates = append(s.Rates, Rate(r))
	}
	for _, u := range snap.Users {
		s.Users = append(s.Users, User{Host: u.Host, PID: u.PID, Job: u.Job, InFlight: u.InFlight, Waiting: u.Waiting})
	}
	return s
}
