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

// A Status is a snapshot of one scope. Times are on this machine's clock.
type Status struct {
	Scope    string    `json:"scope"`
	Origin   string    `json:"origin"`
	LastUsed time.Time `json:"last_used,omitzero"`

	// PausedUntil is zero when no pause is in force.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	Basis       string    `json:"basis,omitempty"`
	Source      Source    `json:"source,omitempty"`
	// HeldUntil is the end of a hold placed with [Transport.Pause].
	HeldUntil time.Time `json:"held_until,omitzero"`
	// OutageSince is set while the scope sends one probe at a time.
	OutageSince time.Time `json:"outage_since,omitzero"`

	Quotas      []QuotaStatus `json:"quotas,omitempty"`
	Rates       []Rate        `json:"configured_rates,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	// Learned is the limit that heed has worked out, in requests a second, or zero.
	Learned float64 `json:"learned_rate,omitempty"`

	Users   []User  `json:"users,omitempty"`
	Sharing Sharing `json:"sharing"`
}

// A QuotaStatus is what is left of one advertised quota.
type QuotaStatus struct {
	Name      string    `json:"name"`
	Limit     float64   `json:"limit,omitempty"`
	Remaining float64   `json:"remaining"`
	ResetsAt  time.Time `json:"resets_at,omitzero"`
}

// A User is one job, in one process, that is using a scope.
type User struct {
	Host     string `json:"host"`
	PID      int    `json:"pid"`
	Job      string `json:"job,omitempty"`
	InFlight int    `json:"in_flight"`
	Waiting  int    `json:"waiting"`
}

// Sharing is what ordinary traffic has shown about whether a scope's limit is
// shared with another credential at the same origin.
type Sharing struct {
	// Limit is "address" (or account: one limit for several credentials),
	// "credential", or "not known".
	Limit    string `json:"limit"`
	Evidence string `json:"evidence,omitempty"`
	Advice   string `json:"advice,omitempty"`
}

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
