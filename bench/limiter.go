package main

import "time"

// A trueLimit is what a server enforces. It allows Burst requests at once, and
// gives them back all together at the end of each Window or, without one, steadily.
type trueLimit struct {
	PerSecond float64
	Burst     int
	Window    time.Duration
}

func window(count int, period time.Duration) trueLimit {
	return trueLimit{PerSecond: float64(count) / period.Seconds(), Burst: count, Window: period}
}

// timeToEarn is how long a bucket takes to gain so many requests.
func (l trueLimit) timeToEarn(requests float64) time.Duration {
	return time.Duration(max(requests, 0) * float64(time.Second) / l.PerSecond)
}

// lastAdmission is the earliest time, after the first request, at which the last one can be admitted.
func (l trueLimit) lastAdmission(items int) time.Duration {
	if l.Window > 0 {
		return time.Duration((items-1)/l.Burst) * l.Window
	}
	return l.timeToEarn(float64(items - l.Burst))
}

// A limiter enforces a trueLimit. It shares no code with any contestant. Its
// times count from the first request, where the first window opens.
type limiter struct {
	trueLimit
	ban time.Duration // as in benchCase

	spent       float64
	last        time.Duration
	bannedUntil time.Duration
}

// A decision is a limiter's answer to one request.
type decision struct {
	admitted         bool
	limit, remaining int
	reset            time.Duration // until the whole limit is back
	retry            time.Duration // until a refused request could be admitted
}

func (l *limiter) take(now time.Duration) decision {
	l.refill(now)
	d := decision{limit: l.Burst, admitted: now >= l.bannedUntil && l.spent+1 <= float64(l.Burst)}
	if d.admitted {
		l.spent++
	}
	d.remaining = int(float64(l.Burst) - l.spent)
	if l.Window > 0 {
		d.reset = l.Window - now%l.Window
		d.retry = d.reset
	} else {
		d.reset, d.retry = l.timeToEarn(l.spent), l.timeToEarn(l.spent+1-float64(l.Burst))
	}
	if !d.admitted {
		l.bannedUntil, d.retry = now+l.ban, max(d.retry, l.ban)
	}
	return d
}

func (l *limiter) refill(now time.Duration) {
	switch {
	case l.Window == 0:
		l.spent = max(0, l.spent-(now-l.last).Seconds()*l.PerSecond)
	case now/l.Window != l.last/l.Window:
		l.spent = 0
	}
	l.last = now
}
