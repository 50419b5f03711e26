package gate

import (
	"time"

	"github.com/heed/heed/internal/gate/codec"
	"github.com/heed/heed/internal/gate/sendlog"
)

const learnerVersion = 1 << 10

type learner struct {
	pacer
	Episode uint64
	Steps   int
	Since   int // requests sent since the last episode
	Last    time.Duration
}

type mark struct {
	cycle, episode uint64
	sent           Instant
	follows        bool
}

type refusal struct {
	Wait, Rounding time.Duration
	Doubtful       bool
	Count          float64
}

func startLearner(rate float64, _ Instant) learner {
	return learner{pacer: pacer{estimate: estimate{Mode: paced, Rate: rate, Stride: 100, Sample: run{N: rate, T: time.Second}}}}
}

func (l *learner) Check(now Instant) (at Instant, full bool) { return l.check(now), false }
func (l *learner) Rate() float64                             { return l.rate() }

func (l *learner) Rest(idle time.Duration, now Instant) {
	if l.rest(idle, now); idle > coldAfter {
		l.Steps = 0
	}
}

func (l *learner) Send(share float64, now Instant) (m mark, test bool) {
	m = mark{episode: l.Episode, sent: now, follows: l.Since > 0}
	l.Since++
	test = l.spend(&m, int(share), now)
	return m, test
}

func (l *learner) Accept(m mark, _ Instant) { l.Steps = min(l.Steps, int(l.Episode-m.episode)) }

func (l *learner) Cancel(m mark, counted bool, _ Instant) {
	if !counted {
		l.discount(&m)
	}
}

func (l *learner) Refuse(m mark, r refusal, now Instant) (limit bool, wait time.Duration) {
	if r.Doubtful && l.Noise.confirmed(now) {
		l.discount(&m)
		return false, 0
	}
	l.refuse(&m, &r, r.Doubtful, now)
	if limit = !r.Doubtful || l.Refuses503 && l.plausible(now); m.episode != l.Episode {
		return limit, 0
	}
	if l.Since = 0; m.follows {
		l.Steps = 0
	}
	switch l.Episode++; {
	case r.Wait > 0:
		return limit, 0
	case !limit:
		return false, max(probeGap(l.shutFor(now)), firstBackoff)
	}
	second := l.secondBackoff(now)
	switch l.Steps++; {
	case l.Steps == 1:
		l.Last = l.firstBackoff(&r, now)
	case l.Steps == 2 && second > 0:
		l.Last = min(2*l.Last, 2*second)
	case l.Steps == 4:
		l.Last = max(2*l.Last, firstBackoff)
	default:
		l.Last = min(2*l.Last, max(maxBackoff, l.Last, 4*second))
	}
	return true, l.Last
}

func (l *learner) Code(c *codec.Codec) {
	l.code(c)
	c.Uints(&l.Episode)
	c.Ints(&l.Steps, &l.Since)
	c.Times(&l.Last)
}

func scale(d time.Duration, by float64) time.Duration { return seconds(d.Seconds() * by) }

// tail returns the shortest end of the log that holds n units, or nothing if the whole does not.
func tail(l *sendlog.Log, n float64) (r run) {
	var last Instant
	for i := len(l.Entries) - 1; i > 0; i-- {
		if r.N += l.Entries[i].Units; last == 0 && r.N > 0 {
			last = l.Entries[i].At
		}
		if r.N+1 >= n && r.N > 0 {
			return run{r.N + 1, last - l.Entries[i-1].At}
		}
	}
	return run{}
}

func (p *pacer) code(c *codec.Codec) {
	p.estimate.code(c)
	p.Before.code(c)
	p.Prior.code(c)
	p.Log.Code(c)
	c.Uints(&p.Number, &p.First)
	c.Times(&p.Began, &p.Trial, &p.Refused, &p.ShutTill, &p.PriorEnd, &p.Next, &p.Last503, &p.Noise.Until, &p.Noise.Since)
	c.Ints(&p.Noise.Cycles)
	c.Floats(&p.Sent, &p.Counts, &p.Saved, &p.Noise.Peak, &p.Noise.Sent, &p.Noise.Refused)
	c.Bools(&p.Rested, &p.Hinted, &p.Doubtful, &p.Again, &p.Exceeded, &p.Refuses503)
}

func (e *estimate) code(c *codec.Codec) {
	codec.Signed(c, &e.Mode)
	c.Floats(&e.Count, &e.Rate, &e.Stride, &e.Best)
	codeRuns(c, &e.Sample, &e.Sprint[0], &e.Sprint[1], &e.Sprint[2])
	c.Times(&e.Period, &e.Short, &e.Loss)
	c.Ints(&e.Agreed, &e.Changes, &e.Misses, &e.Slide)
	c.Bools(&e.Hinted, &e.Proven, &e.Interrupted)
}

func (y *cycle) code(c *codec.Codec) {
	codeRuns(c, &y.run, &y.Tails[0], &y.Tails[1], &y.Tails[2])
	c.Floats(&y.Pace, &y.InPeriod)
	c.Times(&y.Gap, &y.Shut)
	c.Bools(&y.Hinted, &y.Rested, &y.Trial, &y.Tested)
}

func codeRuns(c *codec.Codec, rs ...*run) {
	for _, r := range rs {
		c.Floats(&r.N)
		c.Times(&r.T)
	}
}
