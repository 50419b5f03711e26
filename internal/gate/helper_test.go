package gate

import (
	"testing"
	"time"

	"github.com/heed/heed/verdict"
)

const epoch = 1_800_000_000 * time.Second

// A bench is a state and a clock that the test moves by hand.
type bench struct {
	testing.TB
	State
	now Instant
}

func newBench(t testing.TB) *bench { return &bench{TB: t, now: epoch} }

func (b *bench) ask(r Request) (Decision, *Ticket) {
	t := new(Ticket)
	return b.Admit(&r, t, b.now), t
}

// send waits for as long as the gate says, and returns the ticket.
func (b *bench) send(r Request) *Ticket {
	b.Helper()
	for range 100_000 {
		d, t := b.ask(r)
		if d.Go() {
			return t
		}
		if d.Stop != 0 {
			b.Fatalf("stopped: %+v", d)
		}
		b.now += d.Wait
	}
	b.Fatal("never admitted")
	return nil
}

func (b *bench) answer(t *Ticket, v verdict.Verdict) Finding {
	b.now += time.Millisecond
	return b.Observe(t, &Outcome{Verdict: &v, Source: "origin"}, b.now)
}

func (b *bench) warm(r Request) {
	for range 20 {
		b.answer(b.send(r), ok)
	}
}

var (
	ok      = verdict.Verdict{Kind: verdict.OK}
	bare429 = verdict.Verdict{Kind: verdict.Limited}
	broken  = verdict.Verdict{Kind: verdict.ServerError}
	get     = Request{Member: Identity{ID: 1}, Repeatable: true, Job: true}
)

func retryAfter(wait time.Duration) verdict.Verdict {
	v := verdict.Verdict{Kind: verdict.Limited}
	v.SetWait(wait, "Retry-After")
	return v
}

func withQuota(q verdict.Quota) verdict.Verdict {
	return verdict.Verdict{Kind: verdict.OK, Quotas: []verdict.Quota{q}}
}
