package learn

import (
	"math"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// A shape is a way of keeping to a limit.
type shape int

const (
	pace   shape = iota // evenly spaced. A test goes faster and faster
	window              // a count at once, and the next a period later. A test sends that sooner
	slots               // a count in flight. A test sends more
)

func (t *theory) shape() shape {
	return [...]shape{bucket: pace, weighted: pace, sliding: window, anchored: window, fixed: window, inFlight: slots}[t.kind]
}

const (
	// refusalPrice is what a refusal costs even if it loses no time, counted in requests.
	refusalPrice = 6
	// dearPrice is what it costs besides if it leaves a write uncertain, or ties workers up.
	dearPrice = 100
)

// A guess is a limit that requests keep to, with an account that says when to test it.
type guess struct {
	shape  shape
	count  float64       // a window's, the requests in flight, or the turns that a pace may save up
	size   float64       // a bucket's
	rate   float64       // requests a second
	period time.Duration // a window's
	jitter time.Duration

	slack  float64 // the share by which it is expected to be too low
	margin float64 // the share that is left unused, because refusals came outside a test
	price  float64 // of a refusal, in requests
	kept   float64 // the requests that it has held since it was last refused or tested

	next  instant       // a pace's next turn
	trial time.Duration // the period that a window's test keeps to
	free  float64       // the requests that a window is known to have forgotten
}

func margin(period, jitter time.Duration) time.Duration { return sendlog.Margin(period)/2 + jitter }

// patience is how many requests keep to the guess before a test: by then that may have cost what a refusal does.
func (g *guess) patience() float64 {
	n := g.price / g.slack
	if g.shape == window {
		n = g.count * max(math.Round(n/g.count), 1)
	}
	return n
}

// beaten reports a test that has gone far enough to show that the guess is wrong.
func (g *guess) beaten(t trace, now instant) bool {
	switch g.shape {
	case pace:
		return g.speed() > 50*g.rate
	case window:
		passed := g.kept - g.patience()
		if g.trial >= time.Second { // it ends with its last request, since the next would wait as long again
			passed++
		}
		return passed >= g.count && t.total()-t.by(now-g.period) > 1.2*g.count+1
	}
	return g.most() > 2*int(g.count)+2
}

// speed is a pace's, in requests a second. It starts just below the rate, and passes it by the slack when patience runs out.
func (g *guess) speed() float64 {
	due := g.kept / g.patience()
	over := due * due * due * due
	if due > 1 { // it has not been refused, so it is probably far out
		over = max(over, math.Exp2(min((g.kept-g.patience())/max(8, g.patience()/30), 20)))
	}
	return g.rate * (0.995 - g.margin + g.slack*over)
}

// most is how many requests may be in flight.
func (g *guess) most() int {
	rounds := math.Floor((g.kept - g.patience()) / (g.count + 1))
	return int(g.count + math.Exp2(min(rounds, 12)))
}

// due returns when a pace or a window has room for the next request.
func (g *guess) due(t trace) instant {
	if g.shape == pace {
		return g.next
	}
	oldest, period := t.total()+1-math.Ceil(g.count*(1-max(g.margin-0.0075, 0))), g.period
	switch {
	case oldest <= g.free:
		return 0
	case g.kept >= g.patience():
		period = g.trial
	}
	return t.when(oldest) + period + margin(period, g.jitter) + seconds(g.margin*min(period.Seconds(), 1))
}

// send counts a request that leaves, and reports whether it may well be refused.
func (g *guess) send(m *Mark) (risky bool) {
	testing := g.kept >= g.patience()
	switch g.shape {
	case pace:
		turn := turns(m.share, g.speed())
		if m.sent-g.next < turn+2*time.Millisecond {
			g.kept += m.share
		}
		testing = g.kept >= g.patience()/2
		g.next = max(g.next, m.sent-turns(g.count, g.rate)-min(time.Millisecond, turn/10)) + turn
	case window:
		risky = testing && g.kept < g.patience()+m.share
		g.kept += m.share
	case slots:
		if m.beside+1 >= g.most() {
			g.kept++
		}
		m.Spare = m.beside >= int(g.count)
	}
	m.meek = m.meek && !testing
	return risky
}

// cheapWindow reports a window whose test loses next to no time.
func (g *guess) cheapWindow() bool { return g.shape == window && g.price < 2*refusalPrice }

// like reports whether two guesses are at the same limit.
func (g *guess) like(other *guess) bool { return g.shape == other.shape && g.period == other.period }

// among returns the guess that is at the same limit as a theory, or nil.
func (t *theory) among(guesses []guess) *guess {
	for i := range guesses {
		if g := &guesses[i]; g.shape == t.shape() && (g.shape != window || g.period == t.period) {
			return g
		}
	}
	return nil
}
