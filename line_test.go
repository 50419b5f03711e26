package heed

import (
	"testing"
	"time"

	"github.com/heed/heed/internal/gate"
)

func TestALineIsNeverLeftAsleep(t *testing.T) {
	var s shared
	var first, second, third waiter
	s.join(&first, lineKey{}, gate.Route{}, true)
	first.line.width = 3
	s.join(&second, lineKey{}, gate.Route{}, true)
	s.join(&third, lineKey{}, gate.Route{}, true)

	// All three ask the gate together, and hear back in this order.
	no := gate.Decision{Wait: time.Millisecond}
	s.turnBack(&second, no, time.Now())
	s.leave(&first, true, false)
	s.turnBack(&third, no, time.Now())
	if !second.awake || len(second.wake) == 0 {
		t.Error("nobody is left to ask the gate")
	}
}
