package quota

import (
	"testing"
	"time"

	"github.com/heed/heed/verdict"
)

const start = 1_800_000_000 * time.Second

// A counter is a window on the clock.
type counter struct {
	limit, used float64
	period      time.Duration
	ends        Instant
}

func (c *counter) read(now Instant) verdict.Quota {
	if now >= c.ends {
		c.used, c.ends = 0, now.Truncate(c.period)+c.period
	}
	return verdict.Quota{Limit: c.limit, Remaining: c.limit - c.used, Reset: (c.ends - now + time.Second - 1).Truncate(time.Second), Step: time.Second}
}

// play sends requests one at a time for so long, to a server that reports
// the counter with the least left. It returns how many were served and refused.
func play(long time.Duration, counters ...*counter) (served, refused int) {
	var s Set
	tightest := func(now Instant) verdict.Quota {
		told := counters[0].read(now)
		for _, c := range counters {
			if other := c.read(now); other.Remaining < told.Remaining {
				told = other
			}
		}
		return told
	}
	for now := start; now < start+long; {
		at := now
		for i := range s.Quotas {
			at = max(at, s.Opens(i, &Demand{Job: true, Queued: true}, now).At)
		}
		if at > now {
			now = at
			continue
		}
		v := verdict.Verdict{Kind: verdict.OK}
		if tightest(now).Remaining < 1 {
			v.Kind, refused = verdict.Limited, refused+1
		} else {
			served++
			for _, c := range counters {
				c.used++
			}
		}
		v.Quotas = []verdict.Quota{tightest(now)}
		reply := Reply{Verdict: &v, Charge: s.Spend(Cost{}, now), Sent: now}
		now += 10 * time.Millisecond
		s.Settle(reply.Charge, reply.Sent, &v, v.Kind != verdict.OK, now)
		now = max(now, s.Read(&reply, now).Closed)
	}
	return served, refused
}

func TestWhatWasSpentBeforeTheRunIsNotHeldBackFromLaterWindows(t *testing.T) {
	for _, before := range []float64{1, 200, 800, 1000} {
		hour := &counter{limit: 1000, used: before, period: time.Hour, ends: start + time.Hour}
		served, refused := play(150*time.Minute, hour)
		if want := 3000 - int(before); served < want-6 || refused > int(before)/1000 {
			t.Errorf("with %v spent: %d of %d served, %d refused", before, served, want, refused)
		}
	}
}

func TestRepliesThatReportWhicheverLimitIsTightest(t *testing.T) {
	served, refused := play(150*time.Minute, &counter{limit: 60, period: time.Minute}, &counter{limit: 1000, period: time.Hour})
	if served < 2990 || refused > 0 {
		t.Errorf("%d of 3000 served, %d refused", served, refused)
	}
}

// The reply may have been counted as late as it came, as on a new connection.
func TestAQuotaThatOthersHaveSpentIsWaitedOutFromTheReply(t *testing.T) {
	var s Set
	v := verdict.Verdict{Kind: verdict.OK, Quotas: []verdict.Quota{{Limit: 100, Reset: 30 * time.Second, Step: time.Second}}}
	now := start + 400*time.Millisecond
	if wait := s.Read(&Reply{Verdict: &v, Sent: start}, now).Closed - now; wait != 30*time.Second {
		t.Errorf("closed for %v", wait)
	}
}

func TestALateReplyTakesNothingFromABucketWhoseCountBeganAgain(t *testing.T) {
	var q Quota
	late := reading{Quota: &verdict.Quota{Remaining: 20}, mark: mark{credit: 700}} // so much had come back when its request left
	q.becomeBucket(filling, 1, &reading{Quota: &verdict.Quota{}}, start)
	if level := q.level(&late); level != 20 {
		t.Errorf("%v left, where the server said 20", level)
	}
}
