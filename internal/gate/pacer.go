package gate

import (
	"cmp"
	"math"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// halfLife is the idle time over which a learned limit comes to be trusted half as much.
const halfLife = 12 * time.Hour

// A pacer cuts traffic into cycles for [learn], and keeps to the estimate.
type pacer struct {
	estimate

	// The cycle in progress.
	Number   uint64
	First    uint64  // less than Number if it has taken in the one before
	Began    Instant // zero until its first request
	Sent     float64
	Rested   bool
	Trial    time.Duration // the shorter period that it is trying, or zero
	Exceeded bool          // and more than the count has gone in one period, so the trial means something
	Refused  Instant       // when its first refused request left; zero while it runs
	ShutTill Instant
	Hinted   bool
	Doubtful bool // it was ended by 503s, which may have been an outage

	// The one before, which goes on if this one is refused from the start.
	Before   estimate
	Prior    cycle
	PriorEnd Instant
	Again    bool // Prior and Before are valid

	Counts float64 // full counts sent since the last trial
	Log    sendlog.Log
	Next   Instant // the next even slot
	Saved  float64 // requests that may go at once after a rest

	// Refuses503 is set once bare 503s have come and gone as a limit's do.
	Refuses503 bool
	Last503    Instant

	Noise noise
}

func (p *pacer) rate() float64 {
	switch p.Mode {
	case paced:
		return p.Rate
	case counted:
		return run{p.Count, p.Period}.rate()
	default:
		return 0
	}
}

func (p *pacer) check(now Instant) (next Instant) {
	if p.Refused != 0 || p.Noise.suspected(now) {
		return 0 // the pause decides when to look again
	}
	switch {
	case p.Mode == paced && p.Saved < 1:
		next = p.Next - together
	case p.Mode == counted:
		period := p.period()
		p.Log.Expire(now - p.Period - sendlog.Margin(p.Period))
		if at := p.Log.Frees(p.Log.Total + 1 - p.Count); at != 0 {
			next = at + period + sendlog.Margin(period)
		}
	}
	return next
}

// period is the one that the next request keeps to.
func (p *pacer) period() time.Duration {
	if p.Sent < p.Count {
		return cmp.Or(p.Trial, p.Period)
	}
	if p.Exceeded {
		return p.Trial
	}
	if period, every := p.trial(); p.Counts+1 >= every {
		return period
	}
	return p.Period
}

// confident reports that what the pacer is about to send has fitted before.
func (p *pacer) confident() bool {
	if p.Noise.Until != 0 {
		return false
	}
	return p.Mode == paced && p.Sample.N > 0 || p.Mode == counted && p.Proven && p.Trial == 0 && p.Changes == 0 && (p.Agreed > 0 || p.Prior.Gap == 0)
}

// spend counts a request that leaves. It reports whether the request begins a
// cycle, so that others should wait to see how it does.
func (p *pacer) spend(t *mark, peers int, now Instant) (first bool) {
	switch {
	case p.Noise.suspected(now):
		p.Began, p.Refused, p.Again = 0, 0, false
		p.Noise.Sent++
		return false
	case p.Noise.Until != 0:
		p.estimate, p.Noise, p.Refuses503, p.Last503 = estimate{}, noise{}, false, 0 // it was no limit
	case p.Refused != 0:
		p.reopen(now)
		first = true
	case p.Mode == counted && p.Sent >= p.Count:
		// Where the count is not what holds traffic back, opening up again each time would be.
		first = now-p.Began < p.Period || now-p.Log.Newest() > p.Period/4
		p.nextCount(now)
	}
	if p.Began == 0 {
		p.begin(now)
		p.Rested = true
	}
	if p.Mode == paced {
		p.keepPace(float64(peers), now)
	}
	p.Sent++
	t.cycle = p.Number

	switch p.Mode {
	case counted:
		p.Log.Add(float64(peers), p.Period, now)
		p.Exceeded = p.Exceeded || p.Trial != 0 && p.Log.Total > p.Count
	case paced:
		// The end of the run is what matters, measured in bursts.
		p.Log.Add(1, seconds(sendlog.Slots*p.Sprint[0].N/8/p.Rate), now)
		p.Log.Thin(sendlog.Slots / 4)
	default:
		// The period is not known yet, but it will be about as long as the cycle.
		p.Log.Add(1, 4*(now-p.Began), now)
		p.Log.Thin(sendlog.Slots / 4)
	}
	return first
}

func (p *pacer) begin(now Instant) {
	p.Number++
	p.First = p.Number
	p.Began, p.Sent, p.Refused, p.ShutTill, p.Trial = now, 0, 0, 0, 0
	p.Rested, p.Hinted, p.Doubtful, p.Exceeded = false, false, false, false
	if p.Mode != counted {
		p.Log = sendlog.Log{Entries: p.Log.Entries[:0]}
	}
}

func (p *pacer) keepPace(share float64, now Instant) {
	speed := p.speed(p.Sent)
	if speed > 1000*p.Rate {
		p.estimate = estimate{} // the limit has gone
		return
	}
	gap := seconds(share / speed)
	if now < p.Next-together {
		p.Saved = max(p.Saved-share, 0)
		return
	}
	// Catch up on slots that were missed while the workers were busy, as far as the burst allows.
	p.Next = max(p.Next, now-min(max(lateness, scale(gap, p.Sprint[0].N/4)), scale(gap, max(p.Sprint[0].N-1, 0)))) + gap
}

// nextCount starts a cycle without a refusal, once a whole count has been sent.
func (p *pacer) nextCount(now Instant) {
	period := p.period()
	if p.Misses = 0; p.Exceeded && !p.Proven {
		p.estimate = estimate{} // twice the count has gone through without a wait, so that refusal was a one-off
	} else if p.Exceeded {
		if p.Period, p.Agreed = p.Trial, 0; p.Short >= p.Period {
			p.Short = p.Period / 2 // the limit has risen
		}
		p.Counts = math.Inf(1) // try again at once
		if p.Period < time.Millisecond {
			p.estimate = estimate{}
		}
	}
	p.Before, p.Prior, p.PriorEnd, p.Again = p.estimate, cycle{run: run{p.Sent, now - p.Began}}, now, true
	early := period < p.Period
	p.begin(now)
	if p.Counts++; early && p.Mode == counted {
		p.Counts, p.Trial = 0, period
	}
}

// rest ages the estimate, and lets the next run start with the burst that the limiter has saved.
func (p *pacer) rest(idle time.Duration, now Instant) {
	if p.Began == 0 || p.Mode == paced && idle.Seconds()*p.Rate < 4 || p.Mode != paced && idle < max(p.Period, 5*time.Second) {
		return
	}
	if p.Refused != 0 {
		p.reopen(now - idle)
	}
	aged := math.Exp2(float64(idle) / float64(halfLife))
	switch {
	case idle > memory, idle > time.Hour && p.Agreed == 0 && p.Sample.N < fewest && !p.Proven:
		*p = pacer{Number: p.Number, First: p.Number}
	case p.Mode == paced:
		p.Rate *= aged
		p.Saved = min(idle.Seconds()*p.Rate, 0.75*p.Sprint[0].N) - 1
	case p.Mode == counted && aged > 1.1:
		p.Agreed, p.Loss, p.Counts = 0, 0, math.Inf(1)
	}
	p.Began, p.Sent, p.Again, p.Trial, p.Next = 0, 0, false, 0, now
}
