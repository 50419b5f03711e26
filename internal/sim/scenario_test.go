// Package sim runs the real gate, the real reading of responses and the real
// retry logic against simulated limiters on a fake clock, so that hours of
// traffic take a moment. It has only tests.
package sim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

const ms, sec = time.Millisecond, time.Second

// A scenario is a server and a batch to get through it.
type scenario struct {
	name string
	seed uint64
	aim  aim

	rules         []rule
	freeRules     []rule        // those of the second endpoint
	offset        time.Duration // how far past a whole minute the run starts
	skew          time.Duration // how far the server's clock is ahead
	strangerEvery time.Duration // someone else spends a request this often
	changeAt      time.Duration // when the first rule's count becomes changeTo
	changeTo      int
	noise         float64 // the share of requests that are refused however slowly they come
	noiseDialect  dialect
	noiseFrom     time.Duration

	bad []int // rows that are always refused, as noise is

	items       int
	free        int // items to a second endpoint after each of those
	processes   int
	shares      []int // of the items, for each process; nil is equal parts
	credentials int   // how many scopes the processes are in; the server counts them all together
	workers     int   // in each process

	transit   time.Duration // each way, give or take a fifth
	service   time.Duration // for a success, give or take a third
	handshake time.Duration // for each new connection
	serial    time.Duration // for each request, on a server that takes them one at a time
	stall     time.Duration // the most by which one message in ten is held up, as on a busy machine
	// lag is how much longer than usual a success takes, for reasons that have nothing to do with a limit.
	lag func(row int, now time.Duration) time.Duration
}

// An aim is the most that a run should take, as a multiple of the ideal time, and have refused in 100.
type aim struct{ time, refused float64 }

// start is the client's clock when the run begins.
func (s *scenario) start() time.Duration { return 1_800_000_000*sec + s.offset }

func (s *scenario) String() string {
	var b strings.Builder
	add := func(when bool, format string, args ...any) {
		if when {
			fmt.Fprintf(&b, format, args...)
		}
	}
	add(true, "%s seed %d:", s.name, s.seed)
	for _, r := range s.rules {
		add(true, " %s %d/%v", r.kind, r.count, r.period)
		add(r.burst > 0, " burst %d", r.burst)
		add(r.block > 0, " block %v", r.block)
		add(true, " %s,", r.dialect)
	}
	add(s.strangerEvery > 0, " stranger every %v,", s.strangerEvery.Round(ms))
	add(s.changeAt > 0, " then %d,", s.changeTo)
	add(s.noise > 0, " noise %.3f %s,", s.noise, s.noiseDialect)
	add(s.handshake > 0, " handshake %v,", s.handshake.Round(ms))
	add(true, " transit %v, service %v, %dx%d workers, %d items", s.transit.Round(ms/10), s.service.Round(ms), s.processes, s.workers, s.items)
	return b.String()
}

// ideal is the time taken by a client that knows the limiter's state and is never
// refused. Where units come back one by one, such a client could snatch each
// before the stranger does; this one leaves the stranger its share.
func (s scenario) ideal() time.Duration {
	if s.strangerEvery > 0 && s.rules[0].kind != fixed && s.rules[0].kind != anchored {
		spare := 1 - s.rules[0].period.Seconds()/s.strangerEvery.Seconds()/float64(s.rules[0].count)
		s.strangerEvery = 0
		return time.Duration(float64(s.ideal()) / spare)
	}
	server, free := newServer(&s), make(events, s.processes*s.workers)
	var now, end time.Duration
	for row := range s.items {
		now = server.opens(max(now, free[0].at))
		_, _, held := server.pass(now, s.service+2*s.transit)
		if held > 0 && s.rules[0].kind == slowdown {
			_, now = server.counters[0].read(now)
			_, _, held = server.pass(now, 0)
		}
		if s.lag != nil {
			held += s.lag(row, now)
		}
		free[0].at = now + held + 2*s.transit + s.service
		end = max(end, free[0].at)
		heap.Fix(&free, 0)
	}
	return end + s.handshake
}

func seeded(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // it must be repeatable
}
