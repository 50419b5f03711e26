package gate

import (
	"math/rand/v2"
	"testing"
	"time"
)

func at(path string) Request {
	r := get
	r.Route = RouteOf("GET", path, "")
	return r
}

func TestChanceNeverLiftsAnAnnouncedWaitFromAnEndpoint(t *testing.T) {
	for seed := range uint64(300) {
		b, random := newBench(t), rand.New(rand.NewPCG(seed, 0))
		var closed Instant
		for i := range 60 {
			var tickets []*Ticket
			for range 4 {
				if tickets = append(tickets, b.send(at([]string{"/a", "/b"}[random.IntN(2)]))); b.now < closed {
					t.Fatalf("seed %d: sent %v early", seed, closed-b.now)
				}
			}
			for _, ticket := range tickets {
				switch {
				case random.IntN(8) > 0:
					b.answer(ticket, ok)
				case i < 10 && seed%2 == 0:
					b.answer(ticket, bare429)
				default:
					b.answer(ticket, retryAfter(time.Second))
					closed = b.now + time.Second
				}
			}
		}
	}
}

func TestAnEndpointThatIsNeverRefusedIsNotHeldByAnothersBackoff(t *testing.T) {
	b := newBench(t)
	for range 5 {
		for range 4 {
			b.answer(b.send(at("/free")), ok)
		}
		b.answer(b.send(at("/tight")), ok)
		b.answer(b.send(at("/tight")), bare429)
	}
	began := b.now
	for range 100 {
		b.answer(b.send(at("/free")), ok)
	}
	if took := b.now - began; took > 150*time.Millisecond {
		t.Errorf("a hundred took %v", took)
	}
}

func TestAnEndpointIsNotSetApartByRefusalsFromBeforeItWasUsed(t *testing.T) {
	b := newBench(t)
	for range 5 {
		for range 20 {
			b.answer(b.send(at("/old")), ok)
		}
		b.answer(b.send(at("/old")), bare429)
	}
	for range 200 {
		b.answer(b.send(at("/new")), ok)
	}
	if len(b.Endpoints) > 0 {
		t.Error("it has a meter of its own, which knows nothing of the limit")
	}
}
