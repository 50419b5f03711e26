package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// A dice draws a scenario's settings from a seed.
type dice struct{ *rand.Rand }

// between is even on a log scale.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d dice) count(low, high int) int {
	return int(math.Round(d.between(float64(low), float64(high))))
}

func (d dice) lasting(low, high time.Duration) time.Duration {
	return time.Duration(d.between(float64(low), float64(high)))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// long draws a batch that lasts ten minutes, ten periods or a thousand requests,
// whichever is longest, at rates from four a minute to fastest a second. One in
// ten has a stranger, and one in ten changes its limit half-way.
func long(seed uint64, advertised bool, fastest float64) scenario {
	d := dice{seeded(seed, 1)}
	s := scenario{name: "long", seed: seed, processes: 1 + d.IntN(4), transit: d.lasting(ms/5, 60*ms), service: d.lasting(5*ms, sec)}
	r := rule{kind: pick(d, fixed, anchored, sliding, bucket, bucket)}
	for rate := d.between(4.0/60, fastest); r.count < 2 || r.count > 120_000; {
		r.period = time.Duration(pick(d, 1, 2, 5, 10, 30, 60, 60, 300)) * sec
		r.count = int(math.Round(rate * r.period.Seconds()))
	}
	r.phase, s.skew = time.Duration(d.Int64N(int64(r.period))), time.Duration(d.NormFloat64()*float64(time.Minute))
	switch {
	case !advertised:
		if r.dialect = pick(d, silent, silent503, seconds, seconds, date, millis); r.kind == bucket {
			r.burst = max(int(float64(r.count)*d.between(0.1, 1)), 1)
		}
	case r.kind == bucket:
		r.dialect, r.burst = pick(d, openAI, openAI, ietf, epoch, delta, resetAfter), r.count
	default:
		r.dialect = pick(d, ietf, epoch, delta, resetAfter)
	}

	rate := float64(r.count) / r.period.Seconds()
	s.rules, s.items = []rule{r}, max(int(600*rate), 10*r.count, 1000)
	// Enough workers that the limit, and not they, sets the pace.
	s.workers = max(8, int(rate*(2*s.transit+s.service).Seconds()*d.between(1.5, 6))/s.processes+1)
	switch d.IntN(10) {
	case 0:
		s.strangerEvery = time.Duration(float64(sec) / (rate * d.between(0.02, 0.3)))
	case 1:
		s.changeAt, s.changeTo = time.Duration(float64(s.items)/rate/2)*sec, max(int(float64(r.count)*pick(d, 0.4, 0.7, 1.5)), 1)
	}
	if s.aim = (aim{1.02, 0.1}); !advertised {
		if s.aim = (aim{1.10, 2}); r.kind != bucket {
			s.aim.refused = max(2, 110*s.ideal().Seconds()/r.period.Seconds()/float64(s.items)) // one a window
		}
	}
	return s
}

// A model is a real limiter, set up in one way, with what a short batch through it should come to.
type model struct {
	name string
	aim  aim
	set  func(s *scenario, d dice)
}

// short draws settings for a model, and a batch of twenty seconds or a few periods from one process nearby.
func (m model) short(seed uint64) scenario {
	d := dice{seeded(seed, 4)}
	s := scenario{name: m.name, seed: seed, aim: m.aim, processes: 1, workers: pick(d, 8, 8, 256), offset: time.Duration(d.Int64N(int64(time.Minute)))}
	s.transit, s.service, s.stall = d.lasting(ms/5, 2*ms), d.lasting(ms, 10*ms), d.lasting(ms/2, 4*ms)
	m.set(&s, d)
	return s
}

// window sets a count for each period. The batch ends part of the way through one.
func window(k kind, says dialect, periods ...int) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		r := rule{kind: k, dialect: says, period: time.Duration(pick(d, periods...)) * sec}
		r.count = d.count(min(10*int(r.period/sec), 30), min(40*int(r.period/sec), 150))
		if k == fixed && says != sethvargo {
			r.phase = s.offset % r.period
		}
		if k == weighted {
			r.phase = d.lasting(10*ms, 200*ms) // its windows date from the server's start
		}
		whole := max(int(24*sec/r.period), 3)
		if r.period == time.Minute {
			whole, r.count = 1, d.count(60, 200)
		}
		s.rules, s.items = append(s.rules, r), int((float64(whole)+d.between(0.4, 0.8))*float64(r.count))
	}
}

// steady sets a rate a second, and a bucket of the given size in seconds, or of one request.
func steady(k kind, says dialect, low, high float64) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		r := rule{kind: k, dialect: says, count: d.count(8, 50), period: sec, burst: 1, limitIsBurst: true}
		if high > 0 {
			r.burst = max(int(float64(r.count)*d.between(low, high)), 2)
		}
		s.rules, s.items = append(s.rules, r), 20*r.count+r.burst
	}
}

// stacked sets a count a second inside a count for a longer period.
func stacked(says dialect) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		inner := rule{kind: anchored, dialect: says, count: d.count(8, 25), period: sec}
		outer := rule{kind: anchored, dialect: says, period: time.Duration(pick(d, 8, 10, 12, 15)) * sec}
		outer.count = int(float64(inner.count)*outer.period.Seconds()*d.between(0.3, 0.6)) / 5 * 5
		s.rules, s.items = []rule{inner, outer}, outer.count*13/5
	}
}

// atOnce sets a limit on requests in flight.
func atOnce(says dialect) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		r := rule{kind: slots, dialect: says, count: d.count(2, 16)}
		if s.service = d.lasting(200*ms, 800*ms); r.count > 6 {
			s.workers = 256
		}
		s.rules, s.items = append(s.rules, r), int(20*sec/s.service)*r.count
	}
}

// random refuses a share of the requests, however slowly they come.
func random(says dialect, low, high float64) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		s.noise, s.noiseDialect, s.workers, s.service = d.between(low, high), says, pick(d, 8, 8, 32), d.lasting(20*ms, 500*ms)
		s.items = min(s.workers*int(time.Minute/s.service), 8000)
	}
}

// badRows has a few rows refused whenever they are sent.
func badRows(says dialect) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		random(says, 1, 1)(s, d)
		s.noise = 0
		for row := d.count(1, 100); len(s.bad) < 3; row += pick(d, 1, 1, 5) {
			s.bad = append(s.bad, row)
		}
	}
}

func all(sets ...func(*scenario, dice)) func(*scenario, dice) {
	return func(s *scenario, d dice) {
		for _, set := range sets {
			set(s, d)
		}
	}
}

func stray(s *scenario, _ dice)     { s.noise, s.noiseDialect = 0.01, silent }
func serial(s *scenario, d dice)    { s.serial = d.lasting(ms, 4*ms) }
func slow(s *scenario, d dice)      { s.service, s.workers = d.lasting(sec, 2*sec), 256 }
func handshake(s *scenario, d dice) { s.handshake = d.lasting(50*ms, 300*ms) }
func ban(s *scenario, _ dice)       { s.rules[0].restarts = true }
func block(s *scenario, d dice)     { s.rules[0].block = time.Duration(pick(d, 2, 3, 4)) * sec }

// endpoint makes the limit a tight one, and adds items to an endpoint that it does not cover.
func endpoint(s *scenario, d dice) {
	r := &s.rules[0]
	r.count, r.burst, s.items, s.free = max(r.count/5, 2), r.burst/5, s.items/5, d.count(2, 5)
}

func roomyEndpoint(s *scenario, _ dice) {
	s.freeRules = []rule{{kind: anchored, count: 1000, period: s.rules[0].period, dialect: s.rules[0].dialect}}
}

var (
	exact   = aim{1.1, 1}
	rounded = aim{1.15, 2}
	hidden  = aim{1.15, 10}
	awkward = aim{1.2, 10}
)

// advertising are the models that give a quota.
var advertising = []model{
	{"express", exact, window(anchored, epoch, 3, 5, 10, 60)},
	{"express-1s", rounded, window(anchored, epoch, 1, 2)},
	{"express-draft7", exact, window(anchored, draft7, 1, 3, 5, 10)},
	{"express-draft8", exact, window(anchored, ietf, 1, 3, 5, 10)},
	{"express-draft8-slow", awkward, all(window(anchored, ietf, 1, 2), slow)},
	{"express-stacked", aim{1.25, 10}, stacked(epoch)},
	{"express-stacked-draft8", exact, stacked(ietf)},
	{"express-endpoint", awkward, all(window(anchored, epoch, 3, 5), endpoint)},
	{"fastify", exact, window(anchored, delta, 1, 3, 5, 10)},
	{"fastify-handshake", exact, all(window(anchored, delta, 3, 5), handshake)},
	{"fastify-ban", exact, all(window(anchored, delta, 3, 5), ban)},
	{"fastify-ban-handshake", exact, all(window(anchored, delta, 3, 5), ban, handshake)},
	{"fastify-endpoint", awkward, all(window(anchored, delta, 3, 5), endpoint, roomyEndpoint)},
	{"koa", exact, window(anchored, koa, 1, 3, 5, 10)},
	{"flask-headers", rounded, window(anchored, flask, 2, 3, 5, 10)},
	{"ulule", exact, window(anchored, ulule, 3, 5, 10)},
	{"ulule-1s", rounded, window(anchored, ulule, 1, 2)},
	{"sethvargo", exact, window(fixed, sethvargo, 2, 3, 5, 10)},
	{"floored", rounded, window(anchored, floored, 2, 3, 5, 10, 60)},
	{"on-the-clock", aim{1.2, 2}, window(fixed, delta, 1, 2, 5, 60)},
	{"httprate", rounded, window(weighted, httprate, 2, 5, 10, 60)},
	{"throttled", rounded, steady(bucket, delta, 0.1, 1)},
	{"tollbooth", hidden, steady(bucket, tollbooth, 1, 1)},
}

// hiding are the models that give none.
var hiding = []model{
	{"express-bare", hidden, window(anchored, silent, 3, 5, 10)},
	{"express-bare-odd", hidden, window(anchored, silent, 4, 6, 7, 8, 12)},
	{"express-slow-down", aim{1.8, 0}, all(window(slowdown, silent, 5), func(s *scenario, _ dice) { s.workers = 8 })},
	{"flask", hidden, all(window(anchored, silent, 3, 5, 10), serial)},
	{"flask-60s", aim{1.15, 15}, all(window(anchored, silent, 60), serial)},
	{"flask-stacked", aim{1.4, 20}, all(stacked(silent), serial)},
	{"flexible", hidden, window(anchored, silent, 1, 2)},
	{"flexible-block", aim{1.5, 10}, all(window(anchored, silent, 1, 1, 2), block)},
	{"flexible-block-told", aim{1.5, 10}, all(window(anchored, seconds, 1, 1, 2), block)},
	{"drf", hidden, all(window(sliding, seconds, 1, 60), serial)},
	{"rack-attack", hidden, all(window(fixed, silent, 3, 5, 10), serial)},
	{"rack-attack-told", hidden, window(fixed, seconds, 3, 5, 10)},
	{"haproxy", aim{1.3, 8}, window(haproxy, silent, 1, 2, 5, 10)},
	{"haproxy-small", aim{1.4, 25}, all(window(haproxy, silent, 10), func(s *scenario, d dice) {
		s.rules[0].count = d.count(15, 30)
		s.items = 3 * s.rules[0].count
	})},
	{"weighted", aim{1.3, 8}, all(window(weighted, silent, 2, 5, 10), func(s *scenario, _ dice) { s.rules[0].phase = s.offset % s.rules[0].period })},
	{"haproxy-403", aim{1.4, 25}, window(haproxy, silent403, 5, 10, 60)},
	{"traefik", aim{1.3, 8}, steady(traefik, seconds, 0, 0)},
	{"traefik-burst", hidden, steady(traefik, seconds, 0.3, 2)},
	{"two-credentials", aim{1.2, 8}, func(s *scenario, _ dice) {
		s.rules = []rule{{kind: fixed, count: 50, period: 2 * sec, dialect: seconds, phase: 50 * ms}}
		s.items, s.processes, s.credentials, s.workers, s.service = 500, 4, 2, 8, 20*ms
	}},
	{"nginx", awkward, steady(bucket, silent, 0, 0)},
	{"nginx-503", hidden, steady(bucket, silent503, 0.5, 3)},
	{"nginx-444", hidden, steady(bucket, hangUp, 0.5, 3)},
	{"nginx-slow", awkward, all(steady(bucket, silent, 0.5, 3), slow)},
	{"nginx-endpoint", awkward, all(steady(bucket, silent, 2, 3), endpoint)},
	{"nginx-delayed", hidden, steady(queue, silent503, 0.2, 1)},
	{"nginx-conn", awkward, atOnce(silent503)},
	{"traefik-inflight", awkward, atOnce(silent)},
	{"inflight-told", awkward, atOnce(seconds)},
	{"inflight-and-window", aim{1.4, 20}, all(atOnce(silent), func(s *scenario, d dice) {
		count := int(float64(s.items) / 4 * d.between(0.4, 0.7))
		s.rules, s.items = append([]rule{{kind: anchored, count: count, period: 5 * sec, dialect: silent}}, s.rules...), count*23/5
	})},
}

// noisy are the models whose refusals are chance.
var noisy = []model{
	{"rare", aim{1.1, 100}, random(silent, 0.001, 0.01)},
	{"rare-told", aim{1.1, 100}, random(seconds, 0.001, 0.01)},
	{"rare-503", aim{1.1, 100}, random(silent503, 0.001, 0.01)},
	{"rare-closed", aim{1.1, 100}, random(hangUp, 0.001, 0.01)},
	{"frequent", aim{1.3, 100}, random(silent, 0.02, 0.2)},
	{"frequent-told", aim{1.3, 100}, random(seconds, 0.02, 0.2)},
	{"overloaded-told", aim{1.3, 200}, random(seconds, 0.2, 0.5)},
	{"bad-rows", aim{1.15, 100}, badRows(silent)},
	{"bad-rows-told", aim{1.15, 100}, badRows(seconds)},
	{"beside-a-window", aim{1.25, 12}, all(window(anchored, silent, 1, 5), stray)},
	{"beside-a-bucket", aim{1.2, 12}, all(steady(bucket, silent, 0.5, 3), stray)},
}
