package gate

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/heed/heed/verdict"
)

func TestManyRefusalsTogetherWaitNoLongerThanTheShortestWindow(t *testing.T) {
	b := newBench(t)
	b.warm(get)
	var tickets []*Ticket
	for range 10 {
		tickets = append(tickets, b.send(get))
	}
	for _, ticket := range tickets {
		b.answer(ticket, bare429)
	}
	if d, _ := b.ask(get); d.Basis != BasisBackoff || d.Wait > time.Second {
		t.Errorf("after ten refusals together: %+v", d)
	}
}

func TestTheBackoffLooksAgainAtUsualPeriodsAndThenEveryHalfMinute(t *testing.T) {
	b := newBench(t)
	for range 100 {
		b.answer(b.send(get), ok)
	}
	for range 3 { // these tell chance, a concurrency and a quick bucket from a window
		b.answer(b.send(get), bare429)
	}
	for _, want := range []float64{1, 2, 4, 5, 6, 10, 15, 30, 60, 90, 120} {
		ticket := b.send(get)
		if got := (b.now - epoch).Seconds(); got < want || got > want*1.01+0.02 {
			t.Fatalf("sent after %v s, want %v", got, want)
		}
		b.answer(ticket, bare429)
	}
}

func TestSlowSuccessesEndACountOfRefusals(t *testing.T) {
	b := newBench(t)
	b.warm(get)
	for range 3 * maxServed {
		slow, refused := b.send(get), b.send(get)
		if b.answer(refused, retryAfter(time.Second)).Stuck {
			t.Fatal("a scope that serves a request in every window is taken to be stuck")
		}
		b.answer(slow, ok)
	}
}

func TestShortWaitsAmongSlowSuccessesAreNoReasonToStop(t *testing.T) {
	b := newBench(t)
	b.warm(get)
	for range 3 * maxServed {
		b.send(get) // it is still being served
		if b.answer(b.send(get), retryAfter(time.Millisecond)).Stuck {
			t.Fatal("it stopped before it had heard from the requests that got through")
		}
	}
}

func TestEveryStopForALimitThatNeverReopensRaisesOneAlert(t *testing.T) {
	for share := 56; share <= 58; share++ { // about where chance stops being common
		b := newBench(t)
		for i := range 400 {
			if (i+1)*share/100 > i*share/100 {
				b.answer(b.send(get), retryAfter(time.Second))
			} else {
				b.answer(b.send(get), ok)
			}
		}
		var f Finding
		for !f.Stuck && !f.Alert {
			f = b.answer(b.send(get), retryAfter(time.Second))
		}
		if !f.Stuck || !f.Alert {
			t.Errorf("where %d in 100 were refused, it ended with %+v", share, f)
		}
	}
}

func TestARunOfRefusalsThatChanceExplainsIsNoReasonToStop(t *testing.T) {
	for every, want := range map[int][2]int{2: {15, 30}, 50: {maxServed + 1, maxServed + 1}} {
		b := newBench(t)
		for i := range 400 {
			if i%every == 0 {
				b.answer(b.send(get), retryAfter(time.Second))
			} else {
				b.answer(b.send(get), ok)
			}
		}
		waits := 1
		for waits < 100 && !b.answer(b.send(get), retryAfter(time.Second)).Stuck {
			waits++
		}
		if waits < want[0] || waits > want[1] {
			t.Errorf("where one in %d was refused, it stopped at wait %d, want %v", every, waits, want)
		}
	}
}

// A row that rejoins a short line can come round to the limit's edge each time.
func TestAWaitHoldsEveryoneWhenTheSameRequestMeetsEachTestOfALimit(t *testing.T) {
	b := newBench(t)
	var ends Instant
	var used int
	unlucky := Outcome{Source: "origin"}
	b.Observe(b.send(get), &Outcome{Verdict: &ok, Refusals: 1}, b.now) // a refusal has been seen to pass
	for range 1000 {
		ticket := b.send(get)
		if b.now >= ends {
			ends, used = b.now+2*time.Second, 0
		}
		if used++; used <= 10 {
			b.answer(ticket, ok)
			continue
		}
		refusal := retryAfter(ends - b.now)
		unlucky.Verdict = &refusal
		b.Observe(ticket, &unlucky, b.now)
		unlucky.Refusals, unlucky.LastFailure = unlucky.Refusals+1, ticket.Number()
		if d, _ := b.ask(get); d.Wait < refusal.Wait {
			t.Fatalf("after refusal %d, which asked for %v: %+v", unlucky.Refusals, refusal.Wait, d)
		}
	}
	if unlucky.Refusals < 5 {
		t.Errorf("only %d refusals", unlucky.Refusals)
	}
}

func TestAClockSetBackNeitherShortensNorWedgesAPause(t *testing.T) {
	b := newBench(t)
	b.answer(b.send(get), retryAfter(10*time.Second))
	b.now -= 24 * time.Hour
	if d, _ := b.ask(get); d.Wait != 10*time.Second {
		t.Errorf("wait %v, want 10s", d.Wait)
	}
	b.now += 10 * time.Second
	if d, _ := b.ask(get); !d.Go() {
		t.Errorf("still waiting: %+v", d)
	}
}

func TestOneRefusalSlowsNothingDown(t *testing.T) {
	for _, before := range []int{1, 3, 7, 50} {
		b := newBench(t)
		for range before {
			b.answer(b.send(get), ok)
		}
		b.answer(b.send(get), retryAfter(time.Minute))
		for range 500 {
			b.answer(b.send(get), ok)
		}
		if took := b.now - epoch; took > time.Minute+2*time.Second {
			t.Errorf("a wait of a minute after %d requests cost %v", before, took)
		}
	}
}

// window serves count requests a period with a truthful Retry-After, and returns how many it refused.
func (b *bench) window(count, requests int, period time.Duration) (refused int) {
	var ends Instant
	for used := 0; requests > 0; {
		ticket := b.send(get)
		if b.now >= ends {
			used, ends = 0, b.now+period
		}
		if used++; used > count {
			refused++
			b.answer(ticket, retryAfter((ends-b.now).Truncate(time.Second)+time.Second))
			continue
		}
		requests--
		b.answer(ticket, ok)
	}
	return refused
}

func TestWhatWasLearnedIsKeptForTheNextRunAndAges(t *testing.T) {
	b := newBench(t)
	b.window(20, 1000, 10*time.Second)
	b.now += 10 * time.Minute
	if refused := b.window(20, 60, 10*time.Second); refused >= newBench(t).window(20, 60, 10*time.Second) {
		t.Errorf("the next run was refused %d times, no less than a first one", refused)
	}
	b.now += 3 * memory
	if b.send(get); b.Common.Learner.Rate() != 0 {
		t.Errorf("days later the estimate still stands: %+v", b.Common.Learner)
	}
}

func TestALearnedPaceNeverTurnsACallerAway(t *testing.T) {
	b := newBench(t)
	b.window(20, 400, time.Minute)
	patient, hurried := get, get
	hurried.Patience = 5 * time.Second
	if d, _ := b.ask(patient); d.Basis != BasisPace {
		t.Fatalf("with time to spare: %+v", d)
	}
	if d, _ := b.ask(hurried); !d.Go() {
		t.Errorf("without: %+v", d)
	}
}

func TestASpentQuotaIsWaitedOutInFullUnlessTheLogKnowsBetter(t *testing.T) {
	b := newBench(t)
	b.answer(b.send(get), withQuota(verdict.Quota{Limit: 1, Reset: 5 * time.Second, Step: time.Second, Window: time.Second}))
	told := b.now
	if b.send(get); b.now-told < 5*time.Second {
		t.Errorf("sent after %v", b.now-told)
	}
}

func TestQuotasWithDifferentNamesDoNotHoldEachOtherUp(t *testing.T) {
	b := newBench(t)
	items, search, other := get, get, get
	items.Route, search.Route, other.Route = RouteOf("GET", "/items", ""), RouteOf("GET", "/search", ""), RouteOf("GET", "/other", "")
	b.answer(b.send(items), withQuota(verdict.Quota{Name: "core", Limit: 100, Remaining: 99, Reset: time.Hour}))
	b.answer(b.send(search), withQuota(verdict.Quota{Name: "search", Limit: 1, Reset: time.Minute}))
	if d, _ := b.ask(search); d.Wait < 59*time.Second {
		t.Errorf("search: %+v", d)
	}
	for _, r := range []Request{items, other} {
		d, ticket := b.ask(r)
		if !d.Go() {
			t.Fatalf("route %v: %+v", r.Route, d)
		}
		b.answer(ticket, ok)
	}
}

func TestAQuotaThatIsNoLongerReportedHoldsNothingBack(t *testing.T) {
	b := newBench(t)
	b.answer(b.send(get), withQuota(verdict.Quota{Limit: 5, Remaining: 4, Reset: time.Second, Step: time.Second}))
	for range 1000 {
		b.answer(b.send(get), ok)
	}
	if took := b.now - epoch; took > 10*time.Second {
		t.Errorf("1,000 requests took %v", took)
	}
}

func TestAWaitHoldsTheScopeWhateverTheReply(t *testing.T) {
	for _, kind := range []verdict.Kind{verdict.OK, verdict.Limited, verdict.ServerError, verdict.Rejected} {
		for _, alone := range []bool{false, true} {
			b, v := newBench(t), retryAfter(time.Hour)
			v.Kind, v.Alone = kind, alone
			b.answer(b.send(get), v)
			if d, _ := b.ask(get); (d.Wait == time.Hour) == alone {
				t.Errorf("%s, alone %v: %+v", kind, alone, d)
			}
		}
	}
}

func TestOnlyAStatedCostFailsUnsent(t *testing.T) {
	b := newBench(t)
	b.answer(b.send(get), withQuota(verdict.Quota{Name: "tokens", Limit: 100, Remaining: 100, Weighted: true, Refills: true}))
	estimated, stated := get, get
	estimated.Cost, stated.Cost = Cost{Input: 500, Output: 500}, Cost{Input: 500, Stated: true}
	if d, _ := b.ask(stated); d.Stop != TooCostly {
		t.Errorf("stated: %+v", d)
	}
	if d, _ := b.ask(estimated); !d.Go() {
		t.Errorf("estimated: %+v", d)
	}
}

func TestAWindowWithNoResetIsTestedSoon(t *testing.T) {
	b := newBench(t)
	for left := 2.0; left >= 0; left-- {
		b.answer(b.send(get), withQuota(verdict.Quota{Name: "month", Limit: 3, Remaining: left, Window: 31 * 24 * time.Hour}))
	}
	if b.send(get); b.now-epoch > 10*time.Second {
		t.Errorf("waited %v on a guess", b.now-epoch)
	}
}

func TestANewerRecordIsRefused(t *testing.T) {
	record := newBench(t).Encode(nil)
	record[0]++
	if err := new(State).Decode(record); !errors.Is(err, ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestATornRecordIsNeverRead(t *testing.T) {
	b := newBench(t)
	b.window(5, 30, time.Second)
	record := b.Encode(nil)
	for n := range record {
		if new(State).Decode(record[:n]) == nil {
			t.Fatalf("the first %d of %d bytes were taken for a record", n, len(record))
		}
	}
}

// The file was written when format 1 was fixed, and must never be regenerated.
func TestAFormat1RecordStillOpens(t *testing.T) {
	record, err := os.ReadFile("testdata/format1.record")
	if err != nil {
		t.Fatal(err)
	}
	var s State
	if err := s.Decode(record); err != nil {
		t.Fatal(err)
	}
	got := s.Describe(s.Clock)
	if s.Origin != "https://api.example.com" || got.Pause.Wait != time.Hour || got.Pause.Basis != "Retry-After" || got.Learned != 2 {
		t.Errorf("%s: %+v", s.Origin, got)
	}
	if len(got.Quotas) != 1 || got.Quotas[0].Name != "daily" || got.Quotas[0].Limit != 1000 ||
		!slices.Equal(got.Rates, []Rate{{Count: 100, Per: time.Minute}}) || got.Concurrency != 4 || got.Users[0].ID != 1 {
		t.Errorf("%+v", got)
	}
}

func TestAWaitIsOneRequestsOwnOnlyOnceChanceIsRuledOut(t *testing.T) {
	for _, c := range []struct{ refusedOneIn, ownFrom int }{{1000, 4}, {20, 6}, {5, 8}} {
		b, refusal := newBench(t), retryAfter(time.Second)
		for i := 1; i <= 500; i++ {
			if i%c.refusedOneIn == 0 {
				b.answer(b.send(get), refusal)
			} else {
				b.answer(b.send(get), ok)
			}
		}
		for n := 1; n <= c.ownFrom; n++ {
			b.Observe(b.send(get), &Outcome{Verdict: &refusal, Source: "origin", Refusals: n - 1}, b.now)
			if d, _ := b.Peek(get.Route, b.now); (d.Wait == 0) != (n == c.ownFrom) {
				t.Errorf("with one in %d refused, a request's refusal %d holds the others for %v", c.refusedOneIn, n, d.Wait)
			}
			b.warm(get)
			b.warm(get)
		}
	}
}
