package replica

import (
	"context"
	"sync"
	"time"
)

// A lazyDeadline is a context with a deadline that sets no timer until someone
// waits on it. Most updates of a file wait for nothing.
type lazyDeadline struct {
	context.Context // the parent
	at              time.Time

	mu     sync.Mutex
	timed  context.Context // nil until it is needed
	cancel context.CancelFunc
}

func (d *lazyDeadline) start() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timed == nil {
		d.timed, d.cancel = context.WithDeadline(d.Context, d.at)
	}
	return d.timed
}

func (d *lazyDeadline) Deadline() (time.Time, bool) { return d.start().Deadline() }
func (d *lazyDeadline) Done() <-chan struct{}       { return d.start().Done() }

func (d *lazyDeadline) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timed == nil {
		return d.Context.Err()
	}
	return d.timed.Err()
}

// stop releases the timer, if there is one.
func (d *lazyDeadline) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cancel != nil {
		d.cancel()
	}
}
