package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

// A ledger may outlive the store that knew of its waits, as it does where each
// run gets a new state folder. So it notes which store has been told of them. That
// store has the last word, since a person can lift a wait there. Any other is told first.

const (
	storeNameKey  = "name"
	storeNameKept = 400 * 24 * time.Hour
	// shortWait is how long a wait on record is sat through when neither a store nor Config.MaxWait decides.
	shortWait = time.Minute
)

// announcedWait reports whether an outcome was put off by a wait that a server gave for the named scope.
func announcedWait(o Outcome, report *heed.Report, scope string) bool {
	if e, ok := errors.AsType[*heed.DeferredError](o.Err); ok {
		return e.Source != heed.SourceHeed && (e.Scope == scope || e.Source == heed.SourceProxy)
	}
	return o.Reason == Deferred && !foundDown(o, report)
}

// shareWaits tells the store of the waits on record, unless it knows. Those that it
// cannot be told of are left in r.waits, for the dispatcher to keep.
func (r *run) shareWaits(ctx context.Context) {
	r.waits = map[string]time.Time{}
	now := time.Now()
	for _, e := range r.open {
		if e.scope != "" && e.scopeUntil.After(now) && e.scopeUntil.After(r.waits[e.scope]) {
			r.waits[e.scope] = e.scopeUntil
		}
	}
	if r.cfg.Store == nil {
		return
	}
	name, err := storeName(ctx, r.cfg.Store)
	if err == nil && name != r.ledger.round.store && len(r.waits) > 0 {
		err = tell(ctx, r.cfg.Store, r.waits)
	}
	if err == nil {
		r.ledger.round.store, r.waits = name, nil
	}
}

// storeName returns a name that lasts as long as the store's contents do.
func storeName(ctx context.Context, st store.Store) (name string, err error) {
	err = update(ctx, st, storeNameKey, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		name = cmp.Or(string(current), rand.Text())
		return []byte(name), storeNameKept, nil
	})
	return name, err
}

func tell(ctx context.Context, st store.Store, waits map[string]time.Time) error {
	transport := heed.NewTransport(nil, heed.WithStore(st))
	defer transport.Close()
	scopes, err := transport.Status(ctx)
	known := map[string]bool{}
	for _, s := range scopes {
		until := waits[s.Scope].Add(-time.Second)
		known[s.Scope] = s.PausedUntil.After(until) || s.HeldUntil.After(until)
	}
	for scope, until := range waits {
		if wait := time.Until(until); err == nil && wait > 0 && !known[scope] {
			err = transport.Pause(ctx, scope, wait)
		}
	}
	return err
}

// keepWait holds q, if its scope has a wait on record that no store keeps.
func (d *dispatcher) keepWait(q *queue) {
	until := d.waits[q.scope.name]
	switch wait := time.Until(until); {
	case wait <= 0:
	case wait > cmp.Or(d.cfg.MaxWait, shortWait):
		q.closed, d.putOff = true, true
		d.meter.halt(q.scope.name, Outcome{Reason: Deferred, RetryAt: until,
			Err: &heed.DeferredError{Scope: q.scope.name, Until: until, Basis: "wait on record", Source: heed.SourceOrigin}})
	default:
		d.park(q, until)
	}
}
