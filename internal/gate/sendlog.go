package gate

import (
	"slices"
	"time"
)

// logSlots bounds a sendLog's length, and so its error: a unit counts for up
// to this fraction of a period too long, never too short.
const logSlots = 128

// A sendLog is what was sent in the last period, oldest first. Keeping to a
// count in every period keeps within a fixed window, a sliding one and a bucket
// of that size alike.
type sendLog struct {
	Entries []logEntry
	Total   float64
	Opened  Instant // when the newest entry began
}

type logEntry struct {
	At    Instant // of the last unit in it
	Units float64
}

func (l *sendLog) add(units float64, period time.Duration, now Instant) {
	l.Total += units
	if n := len(l.Entries); n > 0 && now-l.Opened < period/logSlots {
		l.Entries[n-1].At = now
		l.Entries[n-1].Units += units
		return
	}
	l.Entries, l.Opened = append(l.Entries, logEntry{now, units}), now
}

// thin merges neighbouring entries, but for the newest, once there are more than n.
func (l *sendLog) thin(n int) {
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

// amend changes the units counted for something sent at the given time.
func (l *sendLog) amend(sent Instant, by float64) {
	for i := range l.Entries {
		if e := &l.Entries[i]; e.At >= sent {
			by = max(by, -e.Units)
			e.Units += by
			l.Total += by
			return
		}
	}
}

// expire drops what was sent at or before t, and returns how much that was.
func (l *sendLog) expire(t Instant) (units float64) {
	for len(l.Entries) > 0 && l.Entries[0].At <= t {
		units += l.Entries[0].Units
		l.Entries = l.Entries[1:]
	}
	if l.Total -= units; len(l.Entries) == 0 {
		l.Total = 0
	}
	return units
}

// drop takes units off the old end.
func (l *sendLog) drop(units float64) {
	for i := 0; i < len(l.Entries) && units > 0; i++ {
		taken := min(units, l.Entries[i].Units)
		l.Entries[i].Units -= taken
		l.Total -= taken
		units -= taken
	}
}

// frees returns the time of the entry whose expiry brings the units freed up to
// need. It is zero if none need be, or if the whole log holds too few.
func (l *sendLog) frees(need float64) Instant {
	if need <= tiny {
		return 0
	}
	for _, e := range l.Entries {
		if need -= e.Units; need <= tiny {
			return e.At
		}
	}
	return 0
}

// tail returns the shortest end of the log that holds n units, or nothing if the whole does not.
func (l *sendLog) tail(n float64) (r run) {
	var last Instant
	for i := len(l.Entries) - 1; i > 0; i-- {
		if r.N += l.Entries[i].Units; last == 0 && r.N > 0 {
			last = l.Entries[i].At
		}
		// The unit that ends the entry before marks where the stretch starts.
		if r.N+1 >= n && r.N > 0 {
			return run{r.N + 1, last - l.Entries[i-1].At}
		}
	}
	return run{}
}

// between sums the entries from after to until.
func (l *sendLog) between(after, until Instant) (units float64) {
	for _, e := range l.Entries {
		if e.At > after && e.At <= until {
			units += e.Units
		}
	}
	return units
}

func (l *sendLog) newest() Instant {
	if len(l.Entries) == 0 {
		return 0
	}
	return l.Entries[len(l.Entries)-1].At
}

// tiny absorbs rounding in sums of units.
const tiny = 1e-6

// margin allows for a request reaching the server sooner after leaving than one a period before it did.
func margin(period time.Duration) time.Duration {
	return clamp(period/200, min(10*time.Millisecond, period/50), 500*time.Millisecond)
}
