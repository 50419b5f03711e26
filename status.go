package heed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/internal/gate"
)

// Status returns a snapshot of every scope in the store, by name.
func (t *Transport) Status(ctx context.Context) ([]Status, error) {
	scopes, err := t.scopes()
	if err != nil {
		return nil, err
	}
	states, now, err := scopes.States(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("heed: reading the store: %w", err)
	}
	kin := groupByStem(states)
	all := make([]Status, 0, len(states))
	for _, name := range slices.Sorted(maps.Keys(states)) {
		state := states[name]
		status := describe(state.Describe(now), time.Now())
		status.Scope, status.Origin, status.Sharing = name, state.Origin, weighSharing(state, kin[stem(name)])
		all = append(all, status)
	}
	return all, nil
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
		s.PausedUntil, s.Basis, s.Source = in(d.Wait), d.Basis, sourceOf(d.Source)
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
