package learn

import (
	"math"
)

const (
	// refusalWeight is what a refusal costs even if it loses no time, counted in requests.
	refusalWeight = 3
	// uncertainWeight is what it costs besides if it leaves a write uncertain.
	uncertainWeight = 100
	// leastSlack is how far out even the best guess is taken to be, since limits change.
	leastSlack = 0.02
)

// An account decides when to test a guess: when keeping to it may have cost as much as the last refusal did.
type account struct {
	slack float64 // the share by which the guess may be too low
	kept  float64 // the requests that have kept to it since the last test
	price float64 // of the last refusal, in requests
	// margin is the share of the limit that is left unused, because refusals came outside a test.
	margin float64
}

func (a *account) owes() bool { return a.kept*(a.slack+a.margin/2) >= a.price }

// charge notes the refusal that ended c, and what it lost besides.
func (a *account) charge(c *cycle, tested bool, lost float64) {
	if fresh := a.price == 0; fresh && a.slack > 0.1 {
		a.kept = math.MaxInt32
	} else if tested {
		a.kept, a.margin = 0, a.margin/2
	}
	a.price = refusalWeight*float64(clamp(c.refusals, 1, 3)) + max(lost, 0)
	if c.uncertain {
		a.price += uncertainWeight
	}
}

// miss widens the margin. The dearer a refusal is and the sooner it came, the more it is worth to avoid the next.
func (a *account) miss(c *cycle) {
	if a.price > 0 {
		a.margin = min(a.margin+clamp(math.Sqrt(a.price/max(c.accepted, 1))/20, 0.005, 0.06), 0.3)
	}
}
