package gate

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/heed/heed/verdict"
)

// A chaos drives one state with arbitrary callers and arbitrary replies, in any
// order, and keeps its own account of what the gate has been told.
type chaos struct {
	*bench
	rand     *rand.Rand
	limits   Limits
	inFlight []*Ticket
	sent     []Instant
	closed   Instant // by announced waits
}

func (c *chaos) duration(most time.Duration) time.Duration {
	return time.Duration(c.rand.Int64N(int64(most))) >> c.rand.IntN(16)
}

func (c *chaos) verdict() verdict.Verdict {
	v := verdict.Verdict{Kind: verdict.OK}
	switch c.rand.IntN(12) {
	case 0:
		v = retryAfter(c.duration(time.Minute))
	case 1:
		v = bare429
	case 2:
		if v = broken; c.rand.IntN(3) == 0 {
			v.SetWait(c.duration(time.Minute), "Retry-After")
		}
	}
	if c.rand.IntN(3) == 0 {
		v.Quotas = []verdict.Quota{{
			Limit: float64(c.rand.IntN(3) * 50), Remaining: float64(c.rand.IntN(60) - 1), Reset: c.duration(time.Minute),
			Step: time.Second, Window: time.Duration(c.rand.IntN(2)) * 10 * time.Second, Refills: c.rand.IntN(50) == 0,
		}}
	}
	return v
}

func (c *chaos) step() {
	c.now += c.duration(2 * time.Second)
	for id := range uint64(3) {
		mine := 0
		for _, t := range c.inFlight {
			if t.member == id {
				mine++
			}
		}
		c.Attend(&Identity{ID: id}, mine, c.now)
	}
	if n := len(c.inFlight); n > 0 && c.rand.IntN(2) == 0 {
		c.reply(c.rand.IntN(n))
		return
	}
	r := Request{Member: Identity{ID: c.rand.Uint64N(3)}, Limits: c.limits, Repeatable: true, Job: c.rand.IntN(2) == 0, Retry: c.rand.IntN(9) == 0, Behind: c.rand.IntN(3)}
	switch d, t := c.ask(r); {
	case d.Go():
		c.inFlight, c.sent = append(c.inFlight, t), append(c.sent, c.now)
		c.checkSend()
	case d.Basis == "":
		c.Fatalf("a wait with no basis: %+v", d)
	case d.Wait > time.Hour:
		c.Fatalf("a wait out of all proportion to any that was announced: %+v", d)
	case c.rand.IntN(2) == 0:
		c.now += d.Wait
	}
}

func (c *chaos) reply(i int) {
	t, v := c.inFlight[i], c.verdict()
	c.inFlight = slices.Delete(c.inFlight, i, i+1)
	c.Observe(t, &Outcome{Verdict: &v, Bare: v.Kind == verdict.ServerError && !v.HasWait && c.rand.IntN(2) == 0}, c.now)
	if t.Slot {
		c.Release(t)
	}
	if v.HasWait {
		c.closed = max(c.closed, c.now+v.Wait)
	}
}

func (c *chaos) checkSend() {
	if c.now < c.closed {
		c.Fatalf("sent %v early", c.closed-c.now)
	}
	if most := c.limits.Concurrency; most > 0 && len(c.inFlight) > most {
		c.Fatalf("%d in flight, with a limit of %d", len(c.inFlight), most)
	}
	for _, r := range c.limits.Rates {
		if n := len(c.sent); n > r.Count && c.now-c.sent[n-1-r.Count] < r.Per {
			c.Fatalf("%d sent in %v, with a limit of %v", r.Count+1, c.now-c.sent[n-1-r.Count], r)
		}
	}
}

func newChaos(t *testing.T, seed uint64) *chaos {
	c := &chaos{bench: newBench(t), rand: rand.New(rand.NewPCG(seed, 0))}
	c.limits.Concurrency = c.rand.IntN(6)
	for range c.rand.IntN(3) {
		c.limits.Rates = append(c.limits.Rates, Rate{Count: 1 + c.rand.IntN(30), Per: time.Second << c.rand.IntN(7)})
	}
	return c
}

func TestPromisesHoldWhateverTheServerSays(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c := newChaos(t, seed)
			for range 1500 {
				c.step()
			}
			if len(c.sent) < 50 {
				t.Errorf("only %d requests were admitted", len(c.sent))
			}
			// Once the server is well again, nothing stays wedged.
			for _, ticket := range c.inFlight {
				c.answer(ticket, ok)
			}
			c.now += time.Hour
			c.warm(get)
		})
	}
}

func TestTheStoredFormLosesNothing(t *testing.T) {
	for seed := range uint64(20) {
		kept, stored := newChaos(t, seed), newChaos(t, seed)
		var spare State // decoding reuses memory, so take turns with a used one
		for i := range 1000 {
			kept.step()
			stored.step()
			if err := spare.Decode(stored.Encode(nil)); err != nil {
				t.Fatal(err)
			}
			stored.State, spare = spare, stored.State
			if a, b := fmt.Sprintf("%+v", kept.State), fmt.Sprintf("%+v", stored.State); i%50 == 0 && a != b {
				t.Fatalf("seed %d, step %d:\n  kept %s\nstored %s", seed, i, a, b)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	b := newBench(f)
	f.Add(b.Encode(nil))
	b.answer(b.send(get), withQuota(verdict.Quota{Limit: 10, Remaining: 9, Reset: time.Minute, Window: time.Minute}))
	b.answer(b.send(get), retryAfter(time.Second))
	whole := b.Encode(nil)
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Fuzz(func(t *testing.T, record []byte) {
		var s, again State
		if s.Decode(record) != nil {
			return
		}
		once := s.Encode(nil)
		if err := again.Decode(once); err != nil || !bytes.Equal(again.Encode(nil), once) {
			t.Errorf("a record that was read does not survive being written: %v", err)
		}
	})
}
