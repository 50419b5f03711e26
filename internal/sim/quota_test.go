package sim

import (
	"testing"
	"time"
)

// busy is four processes on a busy machine, and an API that takes a tenth of a second.
func busy(seed uint64, a aim, r rule) scenario {
	s := batch(1000, a, r)
	s.seed, s.service, s.transit, s.stall, s.offset = seed, 100*ms, ms/2, 10*ms, time.Duration(seed)*130*ms
	return s
}

func TestQuotasThatComeBackSteadilyUnderSeveralProcesses(t *testing.T) {
	for _, r := range []rule{
		{kind: weighted, count: 150, period: 3 * sec, dialect: httprate, phase: 50 * ms},
		{kind: bucket, count: 50, period: sec, burst: 100, dialect: delta, limitIsBurst: true},
		{kind: bucket, count: 50, period: sec, burst: 50, dialect: tollbooth, limitIsBurst: true},
	} {
		for seed := range uint64(7) {
			check(t, busy(seed, aim{1.05, 0.2}, r))
		}
	}
}

func TestABucketThatFillsSoonerThanARequestIsAnswered(t *testing.T) {
	for _, service := range []time.Duration{150 * ms, 300 * ms, 600 * ms} {
		s := busy(0, aim{1.15, 0}, rule{kind: bucket, count: 20, period: sec, burst: 5, dialect: delta, limitIsBurst: true})
		s.service = service
		check(t, s)
	}
}

func TestACountThatFadesIsFoundPartOfTheWayThroughItsWindow(t *testing.T) {
	for _, phase := range []time.Duration{7300 * ms, 21600 * ms, 38100 * ms} {
		check(t, busy(1, aim{1.05, 0.2}, rule{kind: weighted, count: 150, period: time.Minute, dialect: httprate, phase: phase}))
	}
}

// Such a reset, less a Date that is rounded down, reads a second long.
func TestAShortWindowWhoseEndIsRoundedUpLosesNoSecond(t *testing.T) {
	for _, says := range []dialect{epoch, flask} {
		for period := 2 * sec; period <= 5*sec; period += sec {
			s := batch(46, aim{1 + 0.1/period.Seconds(), 0}, rule{kind: anchored, count: 10, period: period, dialect: says})
			s.processes, s.service, s.offset = 1, 5*ms, 300*ms
			check(t, s)
		}
	}
}

func TestSmallBucketsWhoseLastUnitBringsAWait(t *testing.T) {
	for _, r := range []rule{{count: 4, period: 2 * sec, dialect: delta}, {count: 5, period: 5 * sec, dialect: ietf}, {count: 2, period: 5 * sec, dialect: delta}} {
		r.kind, r.burst = bucket, r.count
		s := batch(1000, aimFor(r.dialect), r)
		s.transit, s.service = 10*ms, 400*ms
		check(t, s)
	}
}

func TestASlowBucketKeepsLittleInReserve(t *testing.T) {
	s := batch(16, aim{1.04, 0}, rule{kind: bucket, count: 20, period: time.Minute, burst: 6, dialect: delta, limitIsBurst: true})
	for s.processes = 1; s.seed < 5; s.seed++ {
		check(t, s)
	}
}

func TestAWindowCarriesOnWhenItsLimitChanges(t *testing.T) {
	for _, k := range []kind{anchored, sliding} {
		for _, says := range []dialect{ietf, delta} {
			for _, to := range []int{80, 300} {
				s := batch(2000+10*to+to/2, aimFor(says), rule{kind: k, count: 200, period: time.Minute, dialect: says})
				s.changeAt, s.changeTo = 570*sec, to
				check(t, s)
			}
		}
	}
}

func TestAStrangerIsLeftWhatItTookInTheLastPeriod(t *testing.T) {
	for _, r := range []rule{{kind: anchored, dialect: resetAfter}, {kind: fixed, dialect: delta}, {kind: sliding, dialect: epoch}, {kind: bucket, dialect: ietf}} {
		r.count, r.burst, r.period = 400, 400, 10*sec
		s := batch(20_040, aimFor(r.dialect), r)
		s.strangerEvery = 230 * ms
		check(t, s)
	}
}

func TestShortPeriodsAreReadThroughSlowReplies(t *testing.T) {
	s := batch(20_000, aim{1.15, 0.1}, rule{kind: bucket, count: 1200, burst: 1200, period: sec, dialect: resetAfter})
	s.transit, s.service, s.workers = 50*ms, 800*ms, 1600
	check(t, s)
	for phase := 100 * ms; phase < sec; phase += 200 * ms {
		s = batch(6050, aim{1.1, 0.1}, rule{kind: fixed, count: 100, period: sec, dialect: epoch, phase: phase})
		s.transit, s.service, s.workers, s.skew = 20*ms, 500*ms, 50, 300*ms
		check(t, s)
	}
}
