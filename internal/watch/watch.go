// Package watch is the seam between a call and whoever follows it: a job, the
// cache, the caller's own callbacks, the listeners to events.
package watch

import (
	"context"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/wire"
)

// An Observer is told of each step of a call, on the call's own goroutine.
type Observer interface {
	// Waiting comes before the call sleeps, perhaps several times for one wait. An error ends the call.
	Waiting(Wait) error
	// Sending comes after admission. An error ends the call, with nothing sent.
	Sending(Attempt) error
	// Settled follows each Sending.
	Settled(*Outcome)
}

// A Wait is why a call cannot go yet.
type Wait struct {
	gate.Decision
	Scope string
	Until time.Time
	// Longest is the call's bound on one wait.
	Longest time.Duration
	// Own marks a wait that holds this call alone.
	Own bool
	// News is set for one of the calls that a wait holds, when it begins.
	News bool
}

// An Attempt is a request that is about to leave.
type Attempt struct {
	Number     int
	Method     string
	Key        string
	Repeatable bool
}

// An Outcome is how an attempt ended.
type Outcome struct {
	// Result is nil if it was not sent after all.
	*wire.Result
	Scope   string
	Finding gate.Finding
	// SoFar is the effect of all the call's attempts together.
	SoFar wire.Effect
}

type jobKey struct{}

// InJob returns a context whose calls are the job's, whatever settings are added to it.
func InJob(ctx context.Context, job Observer) context.Context {
	return context.WithValue(ctx, jobKey{}, job)
}

// Job returns the observer given to [InJob], or nil.
func Job(ctx context.Context) Observer {
	job, _ := ctx.Value(jobKey{}).(Observer)
	return job
}

// All tells several observers, in order.
type All []Observer

// Waiting implements [Observer].
func (all All) Waiting(w Wait) error {
	for _, o := range all {
		if err := o.Waiting(w); err != nil {
			return err
		}
	}
	return nil
}

// Sending implements [Observer].
func (all All) Sending(a Attempt) error {
	for _, o := range all {
		if err := o.Sending(a); err != nil {
			return err
		}
	}
	return nil
}

// Settled implements [Observer].
func (all All) Settled(outcome *Outcome) {
	for _, o := range all {
		o.Settled(outcome)
	}
}

// Nobody is an observer that does nothing, for others to embed.
type Nobody = All
