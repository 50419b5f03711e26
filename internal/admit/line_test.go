package admit

import (
	"testing"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/watch"
)

func TestALineIsNeverLeftAsleep(t *testing.T) {
	var s Scope
	waiter := func() *Permit {
		p := &Permit{scope: &s, claim: new(Claim)}
		s.join(p, true)
		return p
	}
	first := waiter()
	first.line.width = 3
	second, third := waiter(), waiter()

	// All three ask the gate together, and hear back in this order.
	no := watch.Wait{Decision: gate.Decision{Wait: time.Millisecond}}
	s.turnBack(second, no, time.Now())
	s.leave(first, true, false)
	s.turnBack(third, no, time.Now())
	if !second.awake || len(second.wake) == 0 {
		t.Error("nobody is left to ask the gate")
	}
}
