package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// A meter is the counting half of a rate limiter. Times never go back.
type meter interface {
	// take spends one unit if there is one.
	take(now time.Duration) reading
	resize(count int)
}

// A reading is a meter's answer to one request.
type reading struct {
	ok      bool
	left    int
	reopens time.Duration // when a refused request would fit
	resets  time.Duration // when the window ends, its oldest unit returns, or the bucket is full
}

func newMeter(l Limiter) meter {
	switch l.Kind {
	case Fixed, Anchored:
		return &windowMeter{Limiter: l}
	case Sliding:
		return &slidingMeter{Limiter: l}
	case Whim:
		return &whimMeter{l.Count, rand.New(rand.NewPCG(1, 3))} //nolint:gosec // it must be repeatable
	default:
		return &bucketMeter{Limiter: l, level: float64(l.Burst)}
	}
}

type windowMeter struct {
	Limiter
	ends time.Duration
	used int
}

func (m *windowMeter) resize(count int) { m.Count = count }

func (m *windowMeter) take(now time.Duration) reading {
	if now >= m.ends {
		m.used, m.ends = 0, now+m.Period
		if m.Kind == Fixed {
			m.ends -= (now + m.Phase) % m.Period
		}
	}
	r := reading{ok: m.used < m.Count, reopens: m.ends, resets: m.ends}
	if r.ok {
		m.used++
		r.left = m.Count - m.used
	}
	return r
}

type slidingMeter struct {
	Limiter
	returns []time.Duration
}

func (m *slidingMeter) resize(count int) { m.Count = count }

func (m *slidingMeter) take(now time.Duration) reading {
	for len(m.returns) > 0 && m.returns[0] <= now {
		m.returns = m.returns[1:]
	}
	if over := len(m.returns) - m.Count; over >= 0 {
		return reading{reopens: m.returns[over], resets: m.returns[over]}
	}
	m.returns = append(m.returns, now+m.Period)
	return reading{ok: true, left: m.Count - len(m.returns), resets: m.returns[0]}
}

type bucketMeter struct {
	Limiter
	level float64
	at    time.Duration
}

func (m *bucketMeter) resize(count int) { m.Count = count }

func (m *bucketMeter) take(now time.Duration) reading {
	each := float64(m.Period) / float64(m.Count)
	m.level, m.at = min(m.level+float64(now-m.at)/each, float64(m.Burst)), now
	r := reading{ok: m.level >= 1}
	if r.ok {
		m.level--
		r.left = int(m.level)
	} else {
		r.reopens = now + time.Duration(math.Ceil((1-m.level)*each))
	}
	r.resets = now + time.Duration((float64(m.Burst)-m.level)*each)
	return r
}

type whimMeter struct {
	oneIn int
	rand  *rand.Rand
}

func (m *whimMeter) resize(count int) { m.oneIn = count }

func (m *whimMeter) take(now time.Duration) reading {
	return reading{ok: m.rand.IntN(m.oneIn) != 0, reopens: now, resets: now}
}

// A server is a limiter with everything else that happens to it: a stranger, and a change of size.
type server struct {
	Limiter
	meter    meter
	stranger time.Duration // the stranger's next request
	changed  bool
}

func newServer(l Limiter) *server { return &server{Limiter: l, meter: newMeter(l)} }

func (s *server) take(now time.Duration) reading {
	for ; s.StrangerEvery > 0 && s.stranger <= now; s.stranger += s.StrangerEvery {
		s.meter.take(s.stranger)
	}
	if s.ChangeAt > 0 && now >= s.ChangeAt && !s.changed {
		s.Count, s.changed = s.ChangeTo, true
		s.meter.resize(s.Count)
	}
	return s.meter.take(now)
}
