package job

import (
	"context"
	"errors"
	"time"

	"github.com/heed/heed/store"
)

// Run runs or resumes a job. An error is a [*LockedError], an [*InputError], a
// [*StorageError], OnStart's or the context's, and means that nothing was sent.
// Whatever stops the run later is in the summary.
func Run(ctx context.Context, cfg Config) (Summary, error) { return Summary{}, errors.ErrUnsupported }

// An UncertainItem is a write whose outcome is unknown.
type UncertainItem struct {
	ID    string    `json:"id"`
	Since time.Time `json:"since"`
}

// ListUncertain returns the uncertain items of the job with the given results file.
func ListUncertain(results string) ([]UncertainItem, error) { return nil, errors.ErrUnsupported }

// Settle records what a person found out about uncertain items: they are Done,
// Failed, or Pending, which lets the next run send them again. It updates the
// results file too. If an id is not that of an uncertain item, nothing changes.
func Settle(results string, state State, ids ...string) error { return errors.ErrUnsupported }

// A Status is what a job last published about itself.
type Status struct {
	Name    string `json:"name"`
	Results string `json:"results,omitempty"`
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	// Running is false for a run that has ended, and for one that was killed,
	// which has no EndedAt.
	Running   bool      `json:"running"`
	UpdatedAt time.Time `json:"updated_at"`
	Summary
}

// List returns the jobs that have used st in the last week, the latest first.
func List(ctx context.Context, st store.Store) ([]Status, error) { return nil, nil }

// Publish shows the meter's progress to [List], under a job's name and results
// file (which may be empty), until end is called with the run's summary.
func (m *Meter) Publish(st store.Store, name, results string) (end func(Summary)) { return func(Summary) {} }

// A Lock keeps a job from running twice at once. A killed holder needs no cleaning up after.
type Lock struct{}

// Acquire takes the lock file at path for the named job, or returns a [*LockedError].
func Acquire(path, name string) (*Lock, error) { return &Lock{}, nil }

// Extend makes the lock fleet-wide, as a lease on identity in st, or returns a
// [*LockedError]. A store that cannot be reached is no error.
func (l *Lock) Extend(ctx context.Context, st store.Store, identity string) error { return nil }

// Check returns [ErrLockLost] if it is no longer safe to send. It suits [heed.Call.BeforeSend].
func (l *Lock) Check() error { return nil }

// Release gives up the lock.
func (l *Lock) Release() {}
