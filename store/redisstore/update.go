package redisstore

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/heed/heed/store"
)

// What swap.lua is asked to do.
const (
	opRead  = "read"  // return the record, and give up the turn
	opClaim = "claim" // return the record, and take the turn
	opSwap  = "swap"  // store a value if the record is as last seen, or else claim
)

// What it answers.
const (
	stored  = "stored"
	same    = "same"    // the record is as last seen
	changed = "changed" // here is the record
	busy    = "busy"    // it is another writer's turn
	newer   = "newer"
)

const (
	// guessFor is how long the last value seen is worth a try. Past that, the
	// connection and the estimate of the server's clock may be stale too.
	guessFor = time.Second
	// maxEntries is how many records a handle remembers.
	maxEntries = 256

	// Bounds on the pause while it is another writer's turn. Asking more often
	// costs more than it gains: it breaks up that writer's run of one-trip updates.
	firstPause   = 4 * time.Millisecond
	longestPause = 40 * time.Millisecond
)

// An entry is a record as last seen.
type entry struct {
	stamp  string // empty when the record is absent
	value  string
	seenAt time.Time
}

// Update implements [store.Store].
func (s *Store) Update(ctx context.Context, key string, change store.Change) error {
	e, err := s.seen.Take(ctx, key)
	if err != nil {
		return err
	}
	defer s.seen.Release(e)
	u := update{store: s, entry: &e.Value, key: s.prefix + key, stamp: strconv.FormatUint(rand.Uint64(), 36)}
	return u.run(ctx, change)
}

// An update is one call of Update.
type update struct {
	store *Store
	entry *entry
	key   string
	stamp string // of the value that it writes, and of its turn

	confirmed bool // the entry was read during this update, and is no guess
	hasTurn   bool
}

func (u *update) run(ctx context.Context, change store.Change) error {
	if time.Since(u.entry.seenAt) > guessFor {
		if _, err := u.call(ctx, opRead); err != nil {
			return err
		}
	}
	for {
		now := u.store.clock.now()
		next, keep, changeErr := change(append([]byte(nil), u.entry.value...), now) // nil if it is empty
		if changeErr == nil && next != nil {
			if done, err := u.swap(ctx, next, keep, now); done || err != nil {
				return err
			}
			continue
		}
		// Nothing to store, provided that change was shown the current record and no future time.
		confirmed := u.confirmed
		if confirmed && !u.hasTurn {
			return changeErr
		}
		outcome, err := u.call(ctx, opRead)
		if confirmed || outcome == same && !now.After(u.store.clock.now()) {
			return changeErr
		}
		if err != nil {
			return err
		}
	}
}

// swap stores next, or else gets the turn and the current record.
func (u *update) swap(ctx context.Context, next []byte, keep time.Duration, now time.Time) (done bool, err error) {
	if keep <= 0 {
		next = nil
	}
	value := string(next)
	keepMillis := int64((keep-1)/time.Millisecond) + 1
	outcome, err := u.call(ctx, opSwap, strconv.FormatInt(now.UnixMicro(), 10), value, strconv.FormatInt(keepMillis, 10))
	if outcome == stored {
		u.entry.stamp, u.entry.value = u.stamp, value
		if value == "" {
			u.entry.stamp = ""
		}
		return true, nil
	}
	for pause := firstPause; outcome == busy; pause = min(2*pause, longestPause) {
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
		outcome, err = u.call(ctx, opClaim)
	}
	return false, err
}

// call runs one step on the server, and brings the entry up to date.
func (u *update) call(ctx context.Context, op string, args ...string) (outcome string, err error) {
	e := u.entry
	r, err := u.store.call(ctx, u.key, op, append([]string{e.stamp, u.stamp}, args...)...)
	if err != nil {
		e.seenAt = time.Time{}
		return "", err
	}
	if r.outcome == changed {
		e.stamp, e.value = r.stamp, r.value
	}
	if r.outcome != busy {
		e.seenAt, u.confirmed, u.hasTurn = time.Now(), true, op != opRead
	}
	return r.outcome, nil
}

// A reply is what swap.lua returns.
type reply struct {
	outcome      string
	now          time.Time
	stamp, value string
}

func (s *Store) call(ctx context.Context, key, op string, args ...string) (reply, error) {
	run := s.server.run
	if op == opRead {
		run = s.server.read
	}
	sent := time.Now()
	result, err := run(ctx, swapScript, key, append([]string{op}, args...)...)
	if err != nil {
		return reply{}, err
	}
	fields, err := result.ToArray()
	if err != nil || len(fields) < 2 {
		return reply{}, s.server.unexpectedReply()
	}
	// The script's reply has these types; any other reads as a zero value.
	var r reply
	r.outcome, _ = fields[0].ToString()
	micros, _ := fields[1].AsInt64()
	r.now = time.UnixMicro(micros)
	if len(fields) == 4 {
		r.stamp, _ = fields[2].ToString()
		r.value, _ = fields[3].ToString()
	}
	if r.outcome == newer {
		return reply{}, s.newerFormat()
	}
	s.clock.observe(r.now, sent, time.Now())
	return r, nil
}
