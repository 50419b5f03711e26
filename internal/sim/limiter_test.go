package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A kind is a way of counting requests.
type kind string

const (
	fixed    kind = "fixed"    // windows on the clock: rack-attack, sethvargo/go-limiter
	anchored kind = "anchored" // each window starts with its first request: Express, Fastify, Flask and others
	sliding  kind = "sliding"  // a log of what was accepted: Django REST framework
	weighted kind = "weighted" // this window's count and a fading share of the last's, rounded: httprate
	haproxy  kind = "haproxy"  // the same rounded down, from the first request, and refusals count
	bucket   kind = "bucket"   // throttled, tollbooth, nginx with nodelay
	queue    kind = "queue"    // a bucket whose burst is let through at the rate: nginx
	traefik  kind = "traefik"  // a bucket that holds a request for up to half a turn
	slots    kind = "slots"    // count requests in flight
	slowdown kind = "slowdown" // never refuses: a window's nth request over the count is held n seconds
)

// A rule is one limit: count requests a period.
type rule struct {
	kind    kind
	count   int
	period  time.Duration
	burst   int           // a bucket's size
	phase   time.Duration // how far into a window on the clock the run starts
	dialect dialect

	limitIsBurst bool          // a bucket gives its size as its limit
	block        time.Duration // the first refusal in a window moves its end to this far ahead
	restarts     bool          // every refusal starts the window again, and the third is a 403
}

// A counter keeps one rule. Times never go back.
type counter interface {
	// opens returns the first time from now on at which a request fits.
	opens(now time.Duration) time.Duration
	// spend counts a request that takes so long to serve, and returns how long it is held first.
	spend(now, service time.Duration) (held time.Duration)
	// refuse is told of a request that did not fit.
	refuse(now time.Duration)
	// read returns what is left, and when the window ends, its oldest unit returns, or the bucket is full.
	read(now time.Duration) (left int, resets time.Duration)
}

func newCounter(r *rule) counter {
	switch r.kind {
	case fixed, anchored, slowdown:
		return &windowCounter{rule: r}
	case sliding, slots:
		return &logCounter{rule: r}
	case weighted:
		return &weightedCounter{rule: r, began: -r.phase}
	case haproxy:
		return &weightedCounter{rule: r, began: -2 * r.period}
	default:
		return &bucketCounter{rule: r, level: float64(r.burst)}
	}
}

type windowCounter struct {
	*rule
	ends          time.Duration
	used, refused int
}

func (c *windowCounter) opens(now time.Duration) time.Duration {
	if now < c.ends && c.used >= c.count && c.kind != slowdown {
		return c.ends
	}
	return now
}

func (c *windowCounter) spend(now, _ time.Duration) time.Duration {
	if now >= c.ends {
		c.used, c.refused, c.ends = 0, 0, now+c.period
		if c.kind == fixed {
			c.ends -= (now + c.phase) % c.period
		}
	}
	c.used++
	return time.Duration(max(c.used-c.count, 0)) * time.Second
}

func (c *windowCounter) refuse(now time.Duration) {
	switch c.refused++; {
	case c.restarts:
		c.ends = now + c.period
	case c.block > 0 && c.refused == 1:
		c.ends = now + c.block
	}
}

func (c *windowCounter) read(time.Duration) (int, time.Duration) {
	return max(c.count-c.used, 0), c.ends
}

// A logCounter gives each unit back after a period or, for slots, when its request has been served.
type logCounter struct {
	*rule
	returns []time.Duration
}

func (c *logCounter) opens(now time.Duration) time.Duration {
	if over := len(c.returns) - c.count; over >= 0 {
		return max(now, c.returns[over])
	}
	return now
}

func (c *logCounter) spend(now, service time.Duration) time.Duration {
	for len(c.returns) > 0 && c.returns[0] <= now {
		c.returns = c.returns[1:]
	}
	back := now + c.period
	if c.kind == slots {
		back = now + service
	}
	i, _ := slices.BinarySearch(c.returns, back)
	c.returns = slices.Insert(c.returns, i, back)
	return 0
}

func (c *logCounter) refuse(time.Duration) {}

func (c *logCounter) read(now time.Duration) (int, time.Duration) {
	return max(c.count-len(c.returns), 0), max(c.returns[0], c.opens(now))
}

type weightedCounter struct {
	*rule
	began      time.Duration
	last, used float64
}

// at returns the counter as it will be at now.
func (c weightedCounter) at(now time.Duration) weightedCounter {
	switch passed := int64((now - c.began) / c.period); {
	case passed == 1:
		c.last, c.used, c.began = c.used, 0, c.began+c.period
	case passed > 1 && c.kind == haproxy:
		c.last, c.used, c.began = 0, 0, now
	case passed > 1:
		c.last, c.used, c.began = 0, 0, c.began+time.Duration(passed)*c.period
	}
	return c
}

func (c *weightedCounter) opens(now time.Duration) time.Duration {
	room := float64(c.count) // what the weighted sum must be under
	if c.kind == weighted {
		room -= 0.5
	}
	w := c.at(now)
	if w.used >= room {
		w = w.at(w.began + w.period)
	}
	if w.last == 0 {
		return max(now, w.began)
	}
	return max(now, w.began+time.Duration(float64(w.period)*(1-(room-w.used)/w.last))+1)
}

func (c *weightedCounter) spend(now, _ time.Duration) time.Duration {
	*c = c.at(now)
	c.used++
	return 0
}

func (c *weightedCounter) refuse(now time.Duration) {
	if *c = c.at(now); c.kind == haproxy {
		c.used++
	}
}

func (c *weightedCounter) read(now time.Duration) (int, time.Duration) {
	sum := c.last*(1-float64(now-c.began)/float64(c.period)) + c.used
	return max(c.count-int(math.Round(sum)), 0), c.began + c.period
}

type bucketCounter struct {
	*rule
	level float64
	at    time.Duration
}

func (c *bucketCounter) turns(n float64) time.Duration {
	return time.Duration(math.Ceil(n * float64(c.period) / float64(c.count)))
}

func (c *bucketCounter) opens(now time.Duration) time.Duration {
	if c.kind == traefik {
		return max(now, c.at+c.turns(1-c.level)-min(c.turns(0.5), time.Second/2))
	}
	return max(now, c.at+c.turns(1-c.level))
}

func (c *bucketCounter) refuse(now time.Duration) {
	c.level, c.at = min(c.level+float64(now-c.at)*float64(c.count)/float64(c.period), float64(c.burst)), now
}

func (c *bucketCounter) spend(now, _ time.Duration) time.Duration {
	c.refuse(now)
	if c.level--; c.kind == queue {
		return c.turns(float64(c.burst-1) - c.level)
	}
	return max(c.turns(-c.level), 0)
}

func (c *bucketCounter) read(now time.Duration) (int, time.Duration) {
	return max(int(c.level), 0), now + c.turns(float64(c.burst)-c.level)
}

// A reading is one rule's answer to a request.
type reading struct {
	rule
	ok      bool
	banned  bool
	left    int
	reopens time.Duration // when a refused request would fit
	resets  time.Duration
}

// A server is a scenario's rules, with all else that happens to them.
type server struct {
	*scenario
	rules    []rule
	counters []counter
	rand     *rand.Rand
	stranger time.Duration // the stranger's next request
	readings []reading
}

func newServer(sc *scenario) *server {
	s := &server{scenario: sc, rules: slices.Clone(sc.rules), rand: seeded(sc.seed, 3)}
	for i := range s.rules {
		s.counters = append(s.counters, newCounter(&s.rules[i]))
	}
	return s
}

// catchUp plays what happened before now without the client.
func (s *server) catchUp(now time.Duration) {
	for ; s.strangerEvery > 0 && s.stranger <= now; s.stranger += s.strangerEvery {
		s.pass(s.stranger, 0)
	}
	if s.changeAt > 0 && now >= s.changeAt {
		s.rules[0].count = s.changeTo
	}
}

// opens returns the first time from now on at which a request fits every rule.
func (s *server) opens(now time.Duration) time.Duration {
	for {
		s.catchUp(now)
		next := now
		for _, c := range s.counters {
			next = c.opens(next)
		}
		if next == now {
			return now
		}
		now = next
	}
}

// pass takes a request through the rules in turn, as far as the first that
// refuses it: those before have counted it. The readings last until the next call.
func (s *server) pass(now, service time.Duration) (readings []reading, ok bool, held time.Duration) {
	s.readings = s.readings[:0]
	for i, c := range s.counters {
		r := reading{rule: s.rules[i], ok: c.opens(now) == now}
		if r.ok {
			held += c.spend(now, service)
		} else {
			c.refuse(now)
			r.reopens, r.banned = c.opens(now), r.restarts && c.(*windowCounter).refused > 2
		}
		r.left, r.resets = c.read(now)
		if s.readings = append(s.readings, r); !r.ok {
			return s.readings, false, 0
		}
	}
	return s.readings, true, held
}

// take is pass for a request of the client's, which may also be refused for no reason.
func (s *server) take(now, service time.Duration, bad bool) (readings []reading, ok bool, held time.Duration) {
	if s.catchUp(now); bad || s.noise > 0 && now >= s.noiseFrom && s.rand.Float64() < s.noise {
		return []reading{{rule: rule{dialect: s.noiseDialect}, reopens: now + time.Second}}, false, 0
	}
	return s.pass(now, service)
}
