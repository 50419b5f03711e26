package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/verdict"
)

// start is the client's clock when a run begins.
const start = 1_800_000_000 * time.Second

// A Result is how a scenario went.
type Result struct {
	Scenario
	Time     float64 // as a multiple of the ideal
	Refused  float64 // for each 100 items
	Early    int     // requests that left after a wait was known and arrived inside it
	Finished []time.Duration
}

func (r Result) String() string {
	return fmt.Sprintf("%.3f of the ideal time, %.2f refused in 100, %d early (%v)", r.Time, r.Refused, r.Early, r.Scenario)
}

// InTime reports whether the run was as quick as is aimed for with its kind of limiter.
func (r Result) InTime() bool { return r.Time <= 1.02 || !r.Dialect.Advertises() && r.Time <= 1.10 }

// Holds reports whether the run met all the targets for its kind of limiter.
func (r Result) Holds() bool {
	allowed := 0.1
	if !r.Dialect.Advertises() {
		if allowed = 2; r.Kind != Bucket {
			allowed = max(allowed, 100*r.Time*r.Ideal().Seconds()/r.Period.Seconds()/float64(r.Items)) // one a window
		}
	}
	return r.Early == 0 && r.InTime() && r.Refused <= allowed
}

// Options change how a scenario is run.
type Options struct {
	// Stored passes the state through its stored form at every step, as a store would.
	Stored bool
	// Trace, unless nil, gets a line for each reply.
	Trace io.Writer
	// Shares gives each process its part of the items. Nil is equal parts.
	Shares []int
}

type world struct {
	Scenario
	Options
	rand   *rand.Rand
	server *server
	now    time.Duration
	events events

	refused, early int
	finished       []time.Duration
}

// A scope is the gate of one credential.
type scope struct {
	gate.State
	closedUntil time.Duration // by the waits that have reached it
}

// A process asks the gate as the transport does: one request at a time, and again when told to.
type process struct {
	gate.Identity
	scope              *scope
	unsent, unfinished int
	retries            []*request
	inFlight           int
	alarm              uint64 // only the latest alarm counts
	soft               bool
	asleep             bool
}

type request struct {
	ticket       gate.Ticket
	failures     int
	firstFailure uint64
	lastFailure  uint64
}

// Run plays a scenario to its end.
func Run(s Scenario, opts Options) Result {
	w := &world{Scenario: s, Options: opts, rand: rand.New(rand.NewPCG(s.Seed, 2)), server: newServer(s.Limiter)} //nolint:gosec // it must be repeatable
	w.finished = make([]time.Duration, s.Processes)
	scopes := make([]scope, max(s.Credentials, 1))
	for i := range s.Processes {
		share := s.Items*(i+1)/s.Processes - s.Items*i/s.Processes
		if opts.Shares != nil {
			share = opts.Shares[i]
		}
		p := &process{Identity: gate.Identity{ID: uint64(i + 1), PID: i}, scope: &scopes[i%len(scopes)], unsent: share, unfinished: share}
		w.after(0, func() { w.ask(p) })
	}
	ideal := s.Ideal()
	// A gate that has stalled or is hammering shows as a very bad time.
	for steps := 0; len(w.events) > 0 && w.now < 20*ideal; steps++ {
		if steps > 2000*s.Items {
			w.now = 20 * ideal
			break
		}
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.do()
	}
	return Result{s, float64(w.now) / float64(ideal), 100 * float64(w.refused) / float64(s.Items), w.early, w.finished}
}

func (w *world) ask(p *process) {
	p.alarm++
	for p.asleep = false; p.inFlight < w.Workers && p.unsent+len(p.retries) > 0; {
		r := &request{}
		if len(p.retries) > 0 && (p.unsent == 0 || w.rand.IntN(w.Workers) == 0) {
			r = p.retries[0]
		}
		ask := gate.Request{Member: p.Identity, Repeatable: true, Behind: min(p.unsent+len(p.retries), w.Workers) - 1}
		w.reload(p.scope)
		p.scope.Attend(&p.Identity, p.inFlight, start+w.now)
		if d := p.scope.Admit(&ask, &r.ticket, start+w.now); !d.Go() {
			alarm := p.alarm
			p.asleep, p.soft = true, d.Soft
			// Timers fire late, and a long wait is checked on now and then.
			w.after(min(max(d.Wait, time.Microsecond), 3*time.Second)+w.vary(300*time.Microsecond, 1), func() {
				if p.alarm == alarm {
					w.ask(p)
				}
			})
			return
		}
		if len(p.retries) > 0 && r == p.retries[0] {
			p.retries = p.retries[1:]
		} else {
			p.unsent--
		}
		p.inFlight++
		known := p.scope.closedUntil
		w.after(w.transit(), func() { w.arrive(p, r, known) })
	}
}

func (w *world) arrive(p *process, r *request, knownClosed time.Duration) {
	if w.now < knownClosed {
		w.early++
	}
	reading := w.server.take(w.now)
	resp, announced := w.server.respond(reading, w.now)
	back := w.transit()
	if reading.ok {
		back += w.vary(w.Service, 0.5)
	} else {
		w.refused++
	}
	arrived := w.now
	w.after(back, func() {
		p.scope.closedUntil = max(p.scope.closedUntil, announced)
		w.receive(p, r, resp)
		if w.Trace != nil {
			fmt.Fprintf(w.Trace, "%.3f (arrived %.3f) p%d %d %v\n", w.now.Seconds(), arrived.Seconds(), p.PID, resp.StatusCode, resp.Header)
		}
	})
}

func (w *world) receive(p *process, r *request, resp *http.Response) {
	v := verdict.Read(resp, nil, time.Unix(0, int64(start+w.now)))
	o := gate.Outcome{Verdict: &v, Source: "origin", Failures: r.failures, FirstFailure: r.firstFailure, LastFailure: r.lastFailure}
	o.Bare = resp.StatusCode == http.StatusServiceUnavailable
	w.reload(p.scope)
	p.scope.Attend(&p.Identity, p.inFlight, start+w.now)
	p.scope.Observe(&r.ticket, &o, start+w.now)
	if p.inFlight--; v.Kind == verdict.OK {
		if p.unfinished--; p.unfinished == 0 {
			w.finished[p.PID] = w.now
		}
	} else {
		if o.Bare {
			r.lastFailure = r.ticket.Number()
			if r.failures++; r.failures == 1 {
				r.firstFailure = r.lastFailure
			}
		}
		p.retries = append(p.retries, r)
	}
	if !p.asleep || p.soft {
		w.ask(p)
	}
}

func (w *world) reload(s *scope) {
	if !w.Stored {
		return
	}
	record := s.Encode(nil)
	if s.State = (gate.State{}); s.Decode(record) != nil {
		panic("sim: the state does not survive its stored form")
	}
}

func (w *world) transit() time.Duration {
	if w.Stall > 0 && w.rand.IntN(10) == 0 {
		return w.Transit + w.vary(w.Stall/2, 1)
	}
	return w.vary(w.Transit, 0.2)
}

// vary returns d, give or take the given fraction.
func (w *world) vary(d time.Duration, by float64) time.Duration {
	return time.Duration(float64(d) * (1 + by*(2*w.rand.Float64()-1)))
}

func (w *world) after(d time.Duration, do func()) { heap.Push(&w.events, event{w.now + d, do}) }

type event struct {
	at time.Duration
	do func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
