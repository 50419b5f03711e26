// Package store defines where heed keeps the state that goroutines, processes
// and hosts share. A store holds opaque records and tells the time; it has no
// policy.
package store

import (
	"context"
	"errors"
	"time"
)

// Errors that a store wraps, and that waiting will not cure. Any other error
// from a store may be a passing outage.
var (
	// ErrNewerFormat reports data that a later version of heed wrote.
	ErrNewerFormat = errors.New("written by a newer version of heed: upgrade this one")
	// ErrConfig reports a wrong address, password or certificate.
	ErrConfig = errors.New("the store's settings are wrong")
	// ErrClosed reports an update through a handle after its Close.
	ErrClosed = errors.New("the store is closed")
)

// A Change computes a record's next value from its current one, which is nil
// when the record is absent, expired or damaged. now is the store's time.
//
// It returns the value to keep, and for how long to keep it if nothing changes
// it again. A nil value leaves the record as it is; an empty, non-nil one
// deletes it. An error leaves it as it is and is returned by Update.
//
// A Change may be called more than once for one Update; only the last call
// takes effect. Neither side may keep or modify the other's slice afterwards.
type Change func(current []byte, now time.Time) (next []byte, keep time.Duration, err error)

// A Store is safe for use by many goroutines.
type Store interface {
	// Update applies change to the record under key atomically, waiting out
	// contention until ctx ends. After any error but change's own, the change
	// may or may not have been stored.
	Update(ctx context.Context, key string, change Change) error
	// List returns the records whose keys start with prefix.
	List(ctx context.Context, prefix string) (map[string][]byte, error)
	// Now returns the time by the clock that all users of the store share.
	Now(ctx context.Context) (time.Time, error)
	// Close releases this handle. The records stay.
	Close() error
}
