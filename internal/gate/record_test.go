package gate

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/heed/heed/internal/gate/codec"
	"github.com/heed/heed/internal/gate/quota"
	"github.com/heed/heed/verdict"
)

// The files were written by commit 193ddbf, and must never be regenerated. The waits are those that it gave.
func TestFormat1RecordsHoldWhatTheyHeld(t *testing.T) {
	for _, c := range []struct {
		file, method, path, model string
		wait                      time.Duration
		basis                     string
		left                      float64 // in the first quota
	}{
		{"resources", "GET", "/search/code", "", time.Minute, BasisQuota, 4321},
		{"resources", "GET", "/repos/a/b", "", 0, "", 4321},
		{"models", "POST", "/v1/chat", "big", 20 * time.Second, "Retry-After", 5000},
		{"models", "POST", "/v1/chat", "small", 0, "", 5000},
		{"held", "GET", "/", "", time.Hour, BasisHold, 0},
		{"rates", "GET", "/", "", time.Hour + 499*time.Millisecond, BasisRate, 0},
	} {
		record, err := os.ReadFile("testdata/format1-" + c.file + ".record")
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range []string{"as written", "rewritten"} {
			b, r := newBench(t), get
			if err := b.Decode(record); err != nil {
				t.Fatal(err)
			}
			record, b.now, r.Route = b.Encode(nil), b.Clock, RouteOf(c.method, c.path, c.model)
			snap := b.Describe(b.now)
			if c.left > 0 && int(snap.Quotas[0].Left) != int(c.left) || (snap.Outage > 0) != (c.file == "held") {
				t.Errorf("%v, %s: %+v", c, form, snap)
			}
			if d, _ := b.ask(r); d.Wait < c.wait || d.Wait > c.wait+time.Second || d.Basis != c.basis {
				t.Errorf("%v, %s: %+v", c, form, d)
			}
		}
	}
}

func TestALearnedSectionOfAnotherVersionIsDroppedAndWaitsStay(t *testing.T) {
	b := newBench(t)
	b.answer(b.send(get), withQuota(verdict.Quota{Name: "daily", Limit: 10, Remaining: 9, Reset: time.Minute}))
	b.answer(b.send(get), retryAfter(time.Hour))
	record := b.Encode(nil)
	quotas := bytes.Index(record, b.quotaSection())
	if quotas < 0 {
		t.Fatal("no section of quotas")
	}
	record[quotas]++
	if err := b.Decode(record); err != nil {
		t.Fatal(err)
	}
	if snap := b.Describe(b.now); snap.Pause.Wait != time.Hour || len(snap.Quotas) != 0 {
		t.Errorf("%+v", snap)
	}
}

func (b *bench) quotaSection() []byte {
	c, set := codec.Writer(nil), &b.Partitions[0].Quotas
	codec.Section(&c, quota.Version, set, false, func() { set.Code(&c) })
	return c.Bytes()
}

// Under the race detector, the second goroutine shows even a write of the same value.
func TestEncodeOnlyReads(t *testing.T) {
	c := newChaos(t, 1)
	for range 500 {
		c.step()
	}
	before, other := fmt.Sprintf("%+v", c.State), make(chan []byte)
	go func() { other <- c.Encode(nil) }()
	if !bytes.Equal(c.Encode(nil), <-other) || fmt.Sprintf("%+v", c.State) != before {
		t.Error("the state has changed")
	}
}

func TestAScopeWithNoLimitAllocatesNothing(t *testing.T) {
	b, r, ticket, outcome := newBench(t), get, new(Ticket), &Outcome{Verdict: &ok}
	r.Route = RouteOf("GET", "/items", "")
	hundred := func() {
		for range 100 {
			if d := b.Admit(&r, ticket, b.now); !d.Go() {
				t.Fatalf("%+v", d)
			}
			b.now += time.Millisecond
			b.Observe(ticket, outcome, b.now)
		}
	}
	for range 1000 {
		hundred()
	}
	if n := testing.AllocsPerRun(20, hundred); n > 0 {
		t.Errorf("%v allocations in a hundred requests", n)
	}
}
