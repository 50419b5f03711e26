package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// These tests are on a fake clock, so their figures are exact and the same on every machine.

func scenario(l Limiter, items int) Scenario {
	return Scenario{Limiter: l, Items: items, Processes: 4, Workers: 8, Transit: time.Millisecond, Service: 50 * time.Millisecond}
}

func TestEveryKindOfLimiterInEveryDialect(t *testing.T) {
	for _, kind := range []Kind{Fixed, Anchored, Sliding, Bucket} {
		for _, dialect := range []Dialect{Silent, Silent503, Seconds, Date, Millis, IETF, Epoch, Delta, ResetAfter, OpenAI} {
			if dialect == OpenAI && kind != Bucket {
				continue
			}
			l := Limiter{Kind: kind, Count: 100, Period: 10 * time.Second, Burst: 100, Dialect: dialect, Phase: 3300 * time.Millisecond, Skew: -time.Minute}
			if r := Run(scenario(l, 10_000), Options{}); !r.Holds() {
				t.Error(r)
			}
		}
	}
}

func TestFromFourAMinuteToThousandsASecond(t *testing.T) {
	for _, dialect := range []Dialect{Silent, Seconds, IETF} {
		slow := scenario(Limiter{Kind: Fixed, Count: 4, Period: time.Minute, Dialect: dialect}, 1000)
		fast := scenario(Limiter{Kind: Bucket, Count: 2000, Period: time.Second, Burst: 2000, Dialect: dialect}, 100_000)
		fast.Workers = 64
		for _, s := range []Scenario{slow, fast} {
			if r := Run(s, Options{}); !r.Holds() {
				t.Error(r)
			}
		}
	}
}

func TestALimitThatRisesOrFallsIsFollowed(t *testing.T) {
	for _, dialect := range []Dialect{Silent, Seconds, Millis, OpenAI} {
		for _, to := range []int{5, 80} {
			l := Limiter{Kind: Bucket, Count: 20, Period: time.Second, Burst: 20, Dialect: dialect, ChangeAt: 5 * time.Minute, ChangeTo: to}
			if r := Run(scenario(l, 300*(20+to)), Options{}); !r.Holds() {
				t.Error(r)
			}
		}
	}
}

func TestAStrangerOnTheSameQuota(t *testing.T) {
	for kind, dialect := range map[Kind]Dialect{Fixed: Epoch, Sliding: IETF, Bucket: OpenAI} {
		l := Limiter{Kind: kind, Count: 600, Period: time.Minute, Burst: 600, Dialect: dialect, StrangerEvery: time.Second}
		if r := Run(scenario(l, 20_000), Options{}); !r.Holds() {
			t.Error(r)
		}
	}
}

func TestAQuotaIsNeverOverspentWhereverInItsWindowARunStarts(t *testing.T) {
	for _, dialect := range []Dialect{IETF, Epoch, Delta, ResetAfter} {
		for phase := time.Duration(0); phase < 1900*time.Millisecond; phase += 70 * time.Millisecond {
			s := scenario(Limiter{Kind: Fixed, Count: 50, Period: 2 * time.Second, Dialect: dialect, Phase: phase, Skew: phase}, 500)
			s.Service, s.Stall = 20*time.Millisecond, 10*time.Millisecond
			if r := Run(s, Options{}); r.Refused > 0 {
				t.Errorf("phase %v: %v", phase, r)
			}
		}
	}
}

func TestTwoCredentialsOnOneLimit(t *testing.T) {
	var times, refusals []float64
	for seed := range uint64(100) {
		s := scenario(Limiter{Kind: Fixed, Count: 50, Period: 2 * time.Second, Dialect: Seconds, Phase: 50 * time.Millisecond}, 500)
		s.Seed, s.Credentials, s.Service, s.Stall = seed, 2, 20*time.Millisecond, 10*time.Millisecond
		r := Run(s, Options{})
		times, refusals = append(times, r.Time), append(refusals, r.Refused)
	}
	slices.Sort(times)
	slices.Sort(refusals)
	if times[95] > 1.2 || refusals[95] > 8 {
		t.Errorf("one run in twenty takes %.2f of the ideal time, and one has %.1f refused in 100", times[95], refusals[95])
	}
}

func TestRefusalsThatIgnoreThePaceDoNotSinkIt(t *testing.T) {
	for _, dialect := range []Dialect{Silent, Silent503, Seconds} {
		for _, oneIn := range []int{5, 20, 200} {
			s := scenario(Limiter{Kind: Whim, Count: oneIn, Period: time.Second, Dialect: dialect}, 2000)
			s.Processes, s.Service = 1, 100*time.Millisecond
			if r := Run(s, Options{}); r.Time > 3 {
				t.Error(r)
			}
		}
	}
}

func TestASmallJobIsNotStuckBehindALargeOne(t *testing.T) {
	for _, l := range []Limiter{
		{Kind: Fixed, Count: 10, Period: 5 * time.Second, Dialect: IETF},
		{Kind: Bucket, Count: 10, Period: 5 * time.Second, Burst: 5, Dialect: Silent},
	} {
		s := scenario(l, 2010)
		s.Processes, s.Workers = 2, 64
		if r := Run(s, Options{Shares: []int{2000, 10}}); r.Finished[1] > 20*time.Second {
			t.Errorf("%v: ten items, with half of two a second to themselves, took %v", s, r.Finished[1])
		}
	}
}

func TestRandomLimitersAreNeverCalledEarlyAndAStoreChangesNothing(t *testing.T) {
	for seed := range uint64(20) {
		s := Random(seed, seed%2 == 0, 2)
		s.Items = min(s.Items, 300)
		kept, stored := Run(s, Options{}), Run(s, Options{Stored: true})
		if kept.Early > 0 || slices.Contains(kept.Finished, 0) {
			t.Error(kept)
		}
		if kept.String() != stored.String() {
			t.Errorf("in memory: %v\nthrough a store: %v", kept, stored)
		}
	}
}

// BenchmarkLimiters reports the share of random limiters on which the targets hold, and with -v lists the others.
func BenchmarkLimiters(b *testing.B) {
	const limiters, firstSeed, fastest = 200, 10_000, 2000
	for name, advertised := range map[string]bool{"advertised": true, "hidden": false} {
		b.Run(name, func(b *testing.B) {
			var held, early, inTime float64
			var times, refusals []float64
			for seed := range uint64(limiters) {
				r := Run(Random(firstSeed+seed, advertised, fastest), Options{})
				if times, refusals, early = append(times, r.Time), append(refusals, r.Refused), early+float64(r.Early); r.InTime() {
					inTime++
				}
				if r.Holds() {
					held++
				} else if testing.Verbose() {
					fmt.Println(r)
				}
			}
			slices.Sort(times)
			slices.Sort(refusals)
			b.ReportMetric(100*held/limiters, "%held")
			b.ReportMetric(100*inTime/limiters, "%in-time")
			b.ReportMetric(times[limiters/2], "median-time")
			b.ReportMetric(times[limiters*95/100], "p95-time")
			b.ReportMetric(refusals[limiters/2], "median-refused/100")
			b.ReportMetric(early, "early")
		})
	}
}
