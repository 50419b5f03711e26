package main

import "time"

// A limit is the arithmetic of a limiter's algorithm.
type limit struct {
	// earliest is how soon after the first request the nth can be admitted.
	earliest func(n int) time.Duration
	// burst is how many requests may be sent at once on top of the long-run rate.
	burst int
}

// ideal is the least time in which any client could have so many items served.
func (l limit) ideal(items int) time.Duration { return l.earliest(items) + latency }

func bucket(rate, size int) limit {
	return limit{burst: size, earliest: func(n int) time.Duration {
		return time.Duration(max(n-size, 0)) * time.Second / time.Duration(rate)
	}}
}

func window() limit {
	return limit{earliest: func(n int) time.Duration { return time.Duration((n-1)/perPeriod) * period }}
}

// pacedWindow is a window behind a bucket so fast that it is full again before each window opens.
func pacedWindow(pace limit) limit {
	return limit{earliest: func(n int) time.Duration { return window().earliest(n) + pace.earliest((n-1)%perPeriod+1) }}
}

// slidingCounter counts this window and a fading share of the last. The first
// window can be spent at once, but room comes back only from its end, and evenly.
func slidingCounter() limit {
	return limit{earliest: func(n int) time.Duration {
		if n <= perPeriod {
			return 0
		}
		return period + bucket(perSecond, perPeriod).earliest(n)
	}}
}

func slots(count int) limit {
	return limit{earliest: func(n int) time.Duration { return time.Duration((n-1)/count) * latency }}
}
