package heed

import "time"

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
