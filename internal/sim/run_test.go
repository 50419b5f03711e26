package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/retry"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// A result is how a scenario went.
type result struct {
	scenario *scenario
	time     float64 // as a multiple of the ideal
	refused  float64 // for each 100 items
	early    int     // requests that left after a wait was known and arrived inside it
	failed   int     // items that were given up
	finished []time.Duration
	freeTook time.Duration // until the last item to the second endpoint was done
}

// freeWithin is the time in which the items to the second endpoint should be done.
const freeWithin = 6 * sec

func (r result) String() string {
	text := fmt.Sprintf("%.3f of the ideal time, %.2f refused in 100", r.time, r.refused)
	if r.early+r.failed > 0 {
		text += fmt.Sprintf(", %d early, %d failed", r.early, r.failed)
	}
	if r.freeTook > 0 {
		text += fmt.Sprintf(", the free ones in %v", r.freeTook.Round(ms))
	}
	return fmt.Sprintf("%s (aim %v; %v)", text, r.scenario.aim, r.scenario)
}

func (r result) holds() bool {
	return r.early == 0 && r.failed == 0 && r.time <= r.scenario.aim.time && r.refused <= r.scenario.aim.refused && r.freeTook <= freeWithin
}

// options change how a scenario is run.
type options struct {
	stored bool      // the state goes through its stored form at every step
	trace  io.Writer // gets a line for each reply
}

type world struct {
	*scenario
	options
	result
	rand    *rand.Rand
	servers [endpoints]*server
	now     time.Duration
	busy    time.Duration // until when a server that takes one request at a time is
	told    time.Duration // the time spent in announced waits
	events  events
}

// The endpoints.
const (
	limited = iota
	free
	endpoints
)

var routes = [endpoints]gate.Route{gate.RouteOf("GET", "/items", ""), gate.RouteOf("GET", "/free", "")}

// A scope is the gate of one credential.
type scope struct {
	gate.State
	closedUntil [endpoints]time.Duration // by the waits that have reached it
}

// A process asks the gate as the transport does: for the head of each endpoint's line, and again when told to.
type process struct {
	gate.Identity
	scope        *scope
	lines        [endpoints]line
	unfinished   int
	inFlight     int
	idle         int    // connections
	alarm        uint64 // only the latest alarm counts
	asleep, soft bool
}

// A line is the rows to one endpoint. The calls that have been started wait in order, as many as there are workers.
type line struct {
	sent, unsent int
	waiting      []*request
}

type request struct {
	retry.History
	row      int
	endpoint int
	ticket   gate.Ticket
}

// run plays a scenario to its end.
func run(s scenario, opts options) result {
	w := &world{scenario: &s, options: opts, rand: seeded(s.seed, 2)}
	w.servers = [endpoints]*server{newServer(&s), newServer(&scenario{rules: s.freeRules, offset: s.offset, skew: s.skew})}
	w.result = result{scenario: &s, finished: make([]time.Duration, s.processes)}
	scopes := make([]scope, max(s.credentials, 1))
	for i := range s.processes {
		share := s.items*(i+1)/s.processes - s.items*i/s.processes
		if s.shares != nil {
			share = s.shares[i]
		}
		p := &process{Identity: gate.Identity{ID: uint64(i + 1), PID: i}, scope: &scopes[i%len(scopes)], unfinished: share*(1+s.free) - len(s.bad)}
		p.lines[limited].unsent, p.lines[free].unsent = share, share*s.free
		w.after(0, func() { w.ask(p) })
	}
	ideal, all := s.ideal(), s.items*(1+s.free)
	// A gate that has stalled or is hammering shows as a very bad time.
	var end time.Duration
	for steps := 0; len(w.events) > 0 && w.now < 20*ideal+w.told+time.Minute && steps < 2000*all; steps++ {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.do()
	}
	for _, at := range w.finished {
		if end = max(end, at); at == 0 {
			end = max(w.now, 20*ideal)
		}
	}
	if len(s.rules) == 0 {
		ideal += w.told // with no limit to learn, the best client only obeys
	}
	w.time, w.refused = float64(end)/float64(ideal), 100*w.refused/float64(all)
	return w.result
}

func (w *world) ask(p *process) {
	p.alarm++
	for p.asleep = false; p.inFlight < w.workers; {
		var wait time.Duration
		sent, soft := false, false
		first := limited // in the order of the rows
		if p.lines[free].sent < p.lines[limited].sent*w.free {
			first = free
		}
		for _, endpoint := range [...]int{first, free - first} {
			l := &p.lines[endpoint]
			for ; l.unsent > 0 && len(l.waiting)+p.inFlight < max(w.workers, p.inFlight+1); l.unsent-- {
				l.waiting = append(l.waiting, w.newRequest(endpoint, w.items-l.unsent))
			}
			if len(l.waiting) == 0 {
				continue
			}
			d := w.admit(p, endpoint)
			if sent = d.Go(); sent {
				break
			}
			if soft = soft || d.Soft; wait == 0 || d.Wait < wait {
				wait = max(d.Wait, time.Microsecond)
			}
		}
		if sent {
			continue
		}
		if alarm := p.alarm; wait > 0 {
			p.asleep, p.soft = true, soft || w.free > 0
			// Timers fire late, and a long wait is checked on now and then.
			w.after(min(wait, 3*sec)+w.vary(300*time.Microsecond, 1), func() {
				if p.alarm == alarm {
					w.ask(p)
				}
			})
		}
		return
	}
}

func (w *world) newRequest(endpoint, row int) *request {
	r := &request{row: row, endpoint: endpoint}
	r.Patient, r.Jitter, r.Harmless, r.Repeatable = true, w.rand.Float64(), true, true
	return r
}

func (w *world) isBad(r *request) bool { return slices.Contains(w.bad, r.row) }

// admit asks for the head of a line, and sends it if it may go.
func (w *world) admit(p *process, endpoint int) gate.Decision {
	l := &p.lines[endpoint]
	r := l.waiting[0]
	ask := gate.Request{Member: p.Identity, Route: routes[endpoint], Repeatable: r.Repeatable, Job: true, Retry: r.Erred, Behind: len(l.waiting) - 1}
	w.reload(p.scope)
	p.scope.Attend(&p.Identity, p.inFlight, w.start()+w.now)
	d := p.scope.Admit(&ask, &r.ticket, w.start()+w.now)
	if !d.Go() {
		return d
	}
	if l.waiting = l.waiting[1:]; r.Attempts == 0 {
		l.sent++
	}
	p.inFlight++
	out, known := w.transitTime(), p.scope.closedUntil[endpoint]
	if p.idle > 0 {
		p.idle--
	} else {
		out += w.handshake
	}
	if w.serial > 0 {
		w.busy = max(w.busy, w.now+out) + w.vary(w.serial, 0.5)
		out = w.busy - w.now
	}
	w.after(out, func() { w.arrive(p, r, known) })
	return d
}

func (w *world) arrive(p *process, r *request, knownClosed time.Duration) {
	if w.now < knownClosed {
		w.early++
	}
	server, service := w.servers[r.endpoint], w.vary(w.service, 1.0/3)
	if w.lag != nil {
		service += w.lag(r.row, w.now)
	}
	readings, ok, held := server.take(w.now, service, w.isBad(r))
	reply, back := server.respond(readings, w.now), w.transitTime()
	if ok {
		back += held + service
	} else {
		w.refused++
	}
	w.after(back, func() {
		// A row that keeps being refused while others succeed comes to wait by itself.
		if until := &p.scope.closedUntil[r.endpoint]; !w.isBad(r) || r.Refusals < 3 {
			w.told, *until = w.told+max(reply.announced-max(*until, w.now), 0), max(*until, reply.announced)
		}
		if reply.StatusCode != 0 {
			p.idle++
		}
		if w.trace != nil {
			fmt.Fprintf(w.trace, "%.3f (arrived %.3f) p%d /%d %d %v\n", w.now.Seconds(), reply.now.Seconds(), p.PID, r.endpoint, reply.StatusCode, reply.Header)
		}
		w.receive(p, r, &reply.Response)
	})
}

func (w *world) receive(p *process, r *request, resp *http.Response) {
	now := w.start() + w.now
	got := wire.Result{Source: wire.FromOrigin, Ended: time.Unix(0, int64(now))}
	if got.Sent, got.Closed = got.Ended, resp.StatusCode == 0; got.Closed {
		got.Err, got.Verdict.Kind, got.Effect = io.EOF, verdict.ServerError, wire.Unknown
	} else {
		got.Response, got.Verdict = resp, verdict.Read(resp, nil, got.Ended)
		got.Effect = wire.EffectOf(http.MethodGet, resp.StatusCode, &got.Verdict)
	}
	outcome := r.Outcome(&got)
	w.reload(p.scope)
	p.scope.Attend(&p.Identity, p.inFlight, now)
	finding := p.scope.Observe(&r.ticket, &outcome, now)
	p.inFlight--

	rejoin := func() { p.lines[r.endpoint].waiting = append(p.lines[r.endpoint].waiting, r) }
	wake := func() {
		if !p.asleep || p.soft {
			w.ask(p)
		}
	}
	switch step := r.Next(&got, &finding, r.ticket.Number()); {
	case step.Move != retry.Again:
		w.finish(p, r, got.Verdict.Kind == verdict.OK)
	case step.Own.Wait > 0:
		w.after(step.Own.Wait, func() { rejoin(); wake() })
	default:
		rejoin()
	}
	wake()
}

func (w *world) finish(p *process, r *request, done bool) {
	if w.isBad(r) {
		return
	}
	if !done {
		w.failed++
	}
	if r.endpoint == free {
		w.freeTook = w.now
	}
	if p.unfinished--; p.unfinished == 0 {
		w.finished[p.PID] = w.now
	}
}

func (w *world) reload(s *scope) {
	if !w.stored {
		return
	}
	record := s.Encode(nil)
	if s.State = (gate.State{}); s.Decode(record) != nil {
		panic("sim: the state does not survive its stored form")
	}
}

func (w *world) transitTime() time.Duration {
	if w.stall > 0 && w.rand.IntN(10) == 0 {
		return w.transit + w.vary(w.stall/2, 1)
	}
	return w.vary(w.transit, 0.2)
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
