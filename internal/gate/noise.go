package gate

import "time"

// Some servers refuse a share of requests however slowly they come. Each such
// refusal looks like a limit slightly lower than the pace, so the estimate
// would sink without end. When it has sunk far, pacing is suspended to see
// whether much more gets through without it. Under a real limit it does not.

const (
	// sunk is the fall in the estimate that calls for the test. Where the pace is slow the
	// test is dear, and takes sunkFar. Where refusals bring announced waits it is never worth it.
	sunk, sunkFar = 1.8, 4
	slow          = 3 // requests a second
	// gain is how much more must get through unpaced.
	gain = 1.4
	// mostRefused is the share of refusals beyond which they are a limit's, or no better than one.
	mostRefused = 0.45
	// noiseSpell is how long pacing stays off, and 503s count as plain errors, if the result holds.
	noiseSpell = 2 * time.Minute
	// longRun is a cycle long enough to show that the pace is doing its job.
	longRun = 100
)

type noise struct {
	Cycles int     // short ones in a row
	Peak   float64 // the highest estimate in them, once it had settled

	Until Instant // pacing is off until then
	// What has happened since the test's first refusal, when a limiter would have been empty.
	Since         Instant
	Sent, Refused float64
}

func (n *noise) suspected(now Instant) bool { return now < n.Until }

// confirmed reports that the test has been passed several times over.
func (n *noise) confirmed(now Instant) bool { return n.suspected(now) && n.Refused >= 8 }

// follow is told the estimate after each cycle.
func (n *noise) follow(rate float64, c cycle, now Instant) {
	fall := sunk
	if n.Peak < slow {
		fall = sunkFar
	}
	switch n.Cycles++; {
	case c.N >= longRun:
		*n = noise{}
	case n.Cycles > 2 && rate > 0 && rate < n.Peak/fall && c.Shut == 0 && !c.Hinted:
		*n = noise{Until: now + noiseSpell, Peak: rate}
	case n.Cycles > 1:
		n.Peak = max(n.Peak, rate)
	}
}

// refuse counts a refusal during the test, and ends it if going unpaced has gained little.
func (n *noise) refuse(now Instant) {
	switch {
	case !n.suspected(now):
	case n.Since == 0:
		n.Since, n.Sent = now, 0
	default:
		n.Refused++
		little := (run{n.Sent - n.Refused, now - n.Since}).rate() < gain*n.Peak
		if n.Refused >= 3 && little || n.Refused >= 12 && n.Refused > mostRefused*n.Sent {
			*n = noise{Peak: n.Peak * 0.8}
		}
	}
}
