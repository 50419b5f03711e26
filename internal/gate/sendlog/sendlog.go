// Package sendlog keeps count of what was sent in the last period.
package sendlog

import (
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/codec"
)

// Slots bounds a Log's length, and so its error: a unit counts for up
// to this fraction of a period too long, never too short.
const Slots = 128

// A Log is what was sent in the last period, oldest first. Keeping to a
// count in every period keeps within a fixed window, a sliding one and a bucket
// of that size alike.
type Log struct {
	Entries []Entry
	Total   float64
	Opened  time.Duration // when the newest entry began
}

// An Entry is some units that were sent close together.
type Entry struct {
	At    time.Duration // of the last unit in it
	Units float64
}

// Add counts units as sent now. A short log is kept in finer slots.
func (l *Log) Add(units float64, period time.Duration, now time.Duration) {
	l.Total += units
	now = max(now, l.Newest())
	if n := len(l.Entries); n > 0 && now-l.Opened < period/Slots/Slots*time.Duration(min(n, Slots)) {
		l.Entries[n-1].At = now
		l.Entries[n-1].Units += units
		return
	}
	l.Entries, l.Opened = append(l.Entries, Entry{now, units}), now
}

// Thin merges neighbouring entries, but for the newest, once there are more than n.
func (l *Log) Thin(n int) {
	if len(l.Entries) <= n {
		return
	}
	kept, newest := l.Entries[:0], l.Entries[n*3/4:]
	for pair := range slices.Chunk(l.Entries[:n*3/4], 2) {
		merged := pair[len(pair)-1]
		if len(pair) == 2 {
			merged.Units += pair[0].Units
		}
		kept = append(kept, merged)
	}
	kept = append(kept, newest...)
	l.Entries = kept
}

// Amend changes the units counted for something sent at the given time.
func (l *Log) Amend(sent time.Duration, by float64) {
	for i := range l.Entries {
		if e := &l.Entries[i]; e.At >= sent {
			by = max(by, -e.Units)
			e.Units += by
			l.Total += by
			return
		}
	}
}

// Expire drops what was sent at or before t, and returns how much that was.
func (l *Log) Expire(t time.Duration) (units float64) {
	for len(l.Entries) > 0 && l.Entries[0].At <= t {
		units += l.Entries[0].Units
		l.Entries = l.Entries[1:]
	}
	if l.Total -= units; len(l.Entries) == 0 {
		l.Total = 0
	}
	return units
}

// Since returns how much was sent after t.
func (l *Log) Since(t time.Duration) (units float64) {
	for i := len(l.Entries) - 1; i >= 0 && l.Entries[i].At > t; i-- {
		units += l.Entries[i].Units
	}
	return units
}

// Drop takes units off the old end.
func (l *Log) Drop(units float64) {
	for len(l.Entries) > 0 && units > Tiny {
		e := &l.Entries[0]
		taken := min(units, e.Units)
		e.Units, l.Total, units = e.Units-taken, l.Total-taken, units-taken
		if e.Units <= Tiny {
			l.Entries = l.Entries[1:]
		}
	}
}

// Frees returns the time of the entry whose expiry brings the units freed up to
// need. It is zero if none need be, or if the whole log holds too few.
func (l *Log) Frees(need float64) time.Duration {
	if need <= Tiny {
		return 0
	}
	for _, e := range l.Entries {
		if need -= e.Units; need <= Tiny {
			return e.At
		}
	}
	return 0
}

// Postpone dates what was sent between from and to as sent at to.
func (l *Log) Postpone(from, to time.Duration) {
	for i := len(l.Entries) - 1; i >= 0 && l.Entries[i].At >= from; i-- {
		l.Entries[i].At = max(l.Entries[i].At, to)
	}
}

// Code reads or writes the log.
func (l *Log) Code(c *codec.Codec) {
	c.Floats(&l.Total)
	c.Times(&l.Opened)
	var last time.Duration
	for i := range codec.List(c, &l.Entries) {
		e := &l.Entries[i]
		step := e.At - last
		c.Times(&step)
		c.Floats(&e.Units)
		if last += step; c.Reading() {
			e.At = last
		}
	}
}

// Newest returns the time of the latest entry, or zero.
func (l *Log) Newest() time.Duration {
	if len(l.Entries) == 0 {
		return 0
	}
	return l.Entries[len(l.Entries)-1].At
}

// Tiny absorbs rounding in sums of units.
const Tiny = 1e-6

// Margin allows for a request reaching the server sooner after leaving than one a period before it did.
func Margin(period time.Duration) time.Duration {
	return min(max(period/200, min(10*time.Millisecond, period/50)), 500*time.Millisecond)
}
