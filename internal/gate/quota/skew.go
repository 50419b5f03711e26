package quota

import "time"

// skew brackets how far the server's clock is ahead of the caller's. Date is cut
// to whole seconds, so one reply leaves a second of doubt and many leave little.
type skew struct {
	Least, Most time.Duration
	At          Instant
}

// observe returns the least and the most by which date lagged the server's clock on arrival and on leaving.
func (k *skew) observe(date time.Duration, sent, now Instant) (least, most time.Duration) {
	low, high := date-now, date+time.Second-sent
	drift := (now - k.At) / 10000 // clocks run apart by up to 100 parts in a million
	k.Least, k.Most = k.Least-drift, k.Most+drift
	if k.At == 0 || low > k.Most || high < k.Least {
		k.Least, k.Most = low, high // another server, or a clock that was set
	}
	k.Least, k.Most, k.At = max(k.Least, low), min(k.Most, high), now
	return k.Least - low, k.Most - (date - sent)
}
