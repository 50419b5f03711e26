package sim

import (
	"flag"
	"fmt"
	"os"
	"path"
	"slices"
	"testing"
	"time"
)

// These tests are on a fake clock, so their figures are exact and the same on every machine.

// batch is four processes that share the work.
func batch(items int, a aim, rules ...rule) scenario {
	return scenario{rules: rules, aim: a, items: items, processes: 4, workers: 8, transit: ms, service: 50 * ms}
}

// aimFor is what a long batch should come to.
func aimFor(says dialect) aim {
	if says.advertises() {
		return aim{1.02, 0.1}
	}
	return aim{1.1, 2}
}

func check(t *testing.T, s scenario) {
	t.Helper()
	if r := run(s, options{}); !r.holds() {
		t.Error(r)
	}
}

func TestEveryKindOfLimiterInEveryDialect(t *testing.T) {
	for _, k := range []kind{fixed, anchored, sliding, bucket} {
		for _, says := range []dialect{silent, silent503, seconds, date, millis, ietf, epoch, delta, resetAfter, openAI} {
			if says == openAI && k != bucket {
				continue
			}
			s := batch(10_000, aimFor(says), rule{kind: k, count: 100, period: 10 * sec, burst: 100, dialect: says, phase: 3300 * ms})
			s.skew = -time.Minute
			check(t, s)
		}
	}
}

func TestFromFourAMinuteToThousandsASecond(t *testing.T) {
	for _, says := range []dialect{silent, seconds, ietf} {
		slow := batch(1000, aimFor(says), rule{kind: fixed, count: 4, period: time.Minute, dialect: says})
		if !says.advertises() {
			slow.aim.refused = 25 // one a window
		}
		fast := batch(100_000, aimFor(says), rule{kind: bucket, count: 2000, period: sec, burst: 2000, dialect: says})
		if fast.workers = 64; says == seconds {
			fast.aim.time = 1.12 // each refusal costs a second, in a batch of fifty
		}
		check(t, slow)
		check(t, fast)
	}
}

func TestALimitThatRisesOrFallsIsFollowed(t *testing.T) {
	for _, says := range []dialect{silent, seconds, millis, openAI} {
		for _, to := range []int{5, 80} {
			s := batch(300*(20+to), aimFor(says), rule{kind: bucket, count: 20, period: sec, burst: 20, dialect: says})
			s.changeAt, s.changeTo = 5*time.Minute, to
			check(t, s)
		}
	}
}

func TestAStrangerOnTheSameQuota(t *testing.T) {
	for k, says := range map[kind]dialect{fixed: epoch, sliding: ietf, bucket: openAI} {
		s := batch(20_000, aimFor(says), rule{kind: k, count: 600, period: time.Minute, burst: 600, dialect: says})
		s.strangerEvery = sec
		check(t, s)
	}
}

func TestAQuotaIsNeverOverspentWhereverInItsWindowARunStarts(t *testing.T) {
	for _, says := range []dialect{ietf, epoch, delta, resetAfter} {
		for phase := time.Duration(0); phase < 2*sec; phase += 40 * ms {
			s := batch(500, aim{1.15, 0}, rule{kind: fixed, count: 50, period: 2 * sec, dialect: says, phase: phase})
			s.skew, s.service, s.stall = phase, 20*ms, 10*ms
			check(t, s)
		}
	}
}

// Each model is held to its aim in three runs of five, and to a quarter more time in four.
func TestShortBatchesThroughHiddenLimitsAndNoise(t *testing.T) {
	for _, m := range slices.Concat(hiding, noisy) {
		t.Run(m.name, func(t *testing.T) {
			var f figures
			for seed := range uint64(5) {
				f.add(run(m.short(seed+100), options{}))
			}
			if f.held < 3 || f.early+f.failed > 0 || percentile(f.times, 75) > m.aim.time*1.25 {
				t.Errorf("%v (aim %v)", &f, m.aim)
			}
		})
	}
}

// In so short a batch, the first few refusals would also fit a limit of a few requests a minute.
func TestAnOverloadedServerSetsNoPace(t *testing.T) {
	for _, from := range []time.Duration{0, 3 * sec} {
		for seed := range uint64(7) {
			s := batch(250, aim{1.5, 200})
			s.seed, s.processes, s.service = seed, 1, 400*ms
			s.noise, s.noiseDialect, s.noiseFrom = 0.42, seconds, from
			check(t, s)
		}
	}
}

func TestNoRowFailsOnStray503sWhereTheLimitSpeaksLikeThat(t *testing.T) {
	for seed := range uint64(3) {
		s := batch(600, aim{}, rule{kind: bucket, count: 10, period: sec, burst: 10, dialect: silent503})
		s.seed, s.noise, s.noiseDialect, s.noiseFrom = seed, 0.15, silent503, 10*sec
		if r := run(s, options{}); r.failed > 0 {
			t.Error(r)
		}
	}
}

func TestAWindowIsLearnedFromGrowingDelays(t *testing.T) {
	for seed := range uint64(5) {
		s := batch(470, aim{1.1, 0}, rule{kind: slowdown, count: 100, period: 5 * sec})
		s.seed, s.processes, s.service = seed, 1, 5*ms
		check(t, s)
	}
}

func TestSlowRepliesThatWaitingWouldNotHelpSetNoPace(t *testing.T) {
	for name, lag := range map[string]func(row int, now time.Duration) time.Duration{
		"runs of slow rows":            func(row int, _ time.Duration) time.Duration { return time.Duration(row%110/100) * 3 * sec },
		"runs of rows that get slower": func(row int, _ time.Duration) time.Duration { return time.Duration(max(row%110-100, 0)) * sec },
		"all rows from one on":         func(row int, _ time.Duration) time.Duration { return time.Duration(row/1500) * 2 * sec },
		"a server that pauses":         func(_ int, now time.Duration) time.Duration { return max(2*sec-(now+3*sec)%(5*sec), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			s := batch(2500, aim{1.1, 0})
			s.processes, s.service, s.lag = 1, 30*ms, lag
			check(t, s)
		})
	}
}

// Each wait ends just after the stranger has taken the only room there is.
func TestAJobDoesNotFallIntoStepWithAStranger(t *testing.T) {
	s := batch(300, aim{}, rule{kind: bucket, count: 6, period: sec, burst: 1, dialect: seconds})
	s.processes, s.strangerEvery = 1, 1003*ms
	if r := run(s, options{}); r.failed > 0 {
		t.Error(r)
	}
}

func TestAJobsLastRowTakesTheReserveOfASlowBucket(t *testing.T) {
	s := batch(16, rounded, rule{kind: bucket, count: 20, period: time.Minute, burst: 6, dialect: delta, limitIsBurst: true})
	s.processes = 1
	check(t, s)
}

func TestABucketThatFillsBeforeItsWaitEnds(t *testing.T) {
	var f figures
	for seed := range uint64(20) {
		s := batch(410, hidden, rule{kind: traefik, count: 20, period: sec, burst: 10, dialect: seconds})
		s.seed, s.processes, s.workers, s.service = seed, 1, 256, 4*ms
		f.add(run(s, options{}))
	}
	if percentile(f.times, 50) > hidden.time {
		t.Error(&f)
	}
}

// In each of these, what the learner has seen also fits a limiter that is far slower than the real one.
func TestAWrongTheoryDoesNotTakeOver(t *testing.T) {
	drawn := func(name string, seed uint64) scenario {
		models := slices.Concat(hiding, noisy)
		return models[slices.IndexFunc(models, func(m model) bool { return m.name == name })].short(seed)
	}
	steady := func(seed uint64, r rule, items, processes, workers int, transit, service time.Duration) scenario {
		a := aim{1.1, max(2, 110/float64(r.count))} // one a window
		return scenario{seed: seed, aim: a, rules: []rule{r}, items: items, processes: processes, workers: workers, transit: transit, service: service}
	}
	for name, s := range map[string]scenario{
		"refusals that count, around a success":       drawn("haproxy-small", 24),
		"403s among successes, at a limit's edge":     drawn("haproxy-403", 20019),
		"a first look that gets one or two through":   drawn("haproxy", 451),
		"a penalty that is twice the window":          drawn("flexible-block", 372),
		"a sliding window, with waits that are exact": long(7304, false, 2000),
		"a long window outside a short one":           drawn("flask-stacked", 0),
		"bad rows side by side, each with a wait":     drawn("bad-rows-told", 210),
		"a sliding window, with a trace that is old":  steady(139, rule{kind: sliding, count: 23, period: sec, dialect: seconds}, 13_800, 3, 8, 26_608_460, 68_881_626),
		"a window on the clock, found long ago":       steady(120, rule{kind: fixed, count: 34, period: 10 * sec, phase: 7_584_509_669, dialect: silent}, 2040, 2, 8, 4_059_564, 23_116_638),
		"a window half as long again, after a fall":   long(20216, false, 2000),
		"a window longer than the run so far":         long(2206, false, 2000),
		"a large sliding window":                      steady(443, rule{kind: sliding, count: 487, period: 5 * sec, dialect: silent}, 20_000, 1, 438, 332_008, 785_381_813),
	} {
		t.Run(name, func(t *testing.T) { check(t, s) })
	}
}

func TestFewRefusalsAreSpentOnASlowHiddenLimit(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a bucket of one, found by halving":          890,
		"a bucket of one, which a window would fit":  757,
		"a bucket whose first refusal seemed chance": 171,
		"a window whose first refusal seemed chance": 228,
		"a window with rivals of other lengths":      448,
		"a long window on the clock, and a stranger": 349,
	} {
		t.Run(name, func(t *testing.T) { check(t, long(seed, false, 2000)) })
	}
}

func TestASmallJobIsNotStuckBehindALargeOne(t *testing.T) {
	for _, r := range []rule{
		{kind: fixed, count: 10, period: 5 * sec, dialect: ietf},
		{kind: bucket, count: 10, period: 5 * sec, burst: 5, dialect: silent},
	} {
		s := batch(2010, aim{}, r)
		s.processes, s.workers, s.shares = 2, 64, []int{2000, 10}
		if took := run(s, options{}).finished[1]; took > 20*sec {
			t.Errorf("%v: ten items, with half of two a second to themselves, took %v", &s, took)
		}
	}
}

func TestRandomLimitersAreNeverCalledEarlyAndAStoreChangesNothing(t *testing.T) {
	var scenarios []scenario
	for seed := range uint64(20) {
		s := long(seed, seed%2 == 0, 2)
		s.items = 300
		scenarios = append(scenarios, s)
	}
	for i, m := range slices.Concat(advertising, hiding) {
		scenarios = append(scenarios, m.short(uint64(i)))
	}
	for _, s := range scenarios {
		kept, stored := run(s, options{}), run(s, options{stored: true})
		if kept.early > 0 || s.name == "long" && slices.Contains(kept.finished, 0) {
			t.Error(kept)
		}
		if kept.String() != stored.String() {
			t.Errorf("in memory: %v\nthrough a store: %v", kept, stored)
		}
	}
}

// figures sum up a number of runs.
type figures struct {
	times, refusals     []float64
	held, early, failed int
}

func (f *figures) add(r result) {
	f.times, f.refusals = append(f.times, r.time), append(f.refusals, r.refused)
	if f.early, f.failed = f.early+r.early, f.failed+r.failed; r.holds() {
		f.held++
	}
}

func percentile(of []float64, p int) float64 {
	return slices.Sorted(slices.Values(of))[(len(of)-1)*p/100]
}

func (f *figures) String() string {
	return fmt.Sprintf("%5.1f%% within the aim; time: median %.3f, 95th %.2f, worst %5.2f; refused: median %4.1f, 95th %4.1f; %d early, %d failed",
		100*float64(f.held)/float64(len(f.times)), percentile(f.times, 50), percentile(f.times, 95), percentile(f.times, 100),
		percentile(f.refusals, 50), percentile(f.refusals, 95), f.early, f.failed)
}

var (
	sweep  = flag.String("sweep", "", "run the suites or models that match this `pattern`, and print their figures")
	first  = flag.Uint64("first", 0, "the sweep's first seed")
	seeds  = flag.Uint64("seeds", 40, "how many seeds to sweep for each")
	misses = flag.Bool("misses", false, "list the runs that miss their aim")
	trace  = flag.Bool("trace", false, "print every reply")
)

// TestSweep is for tuning, and for the figures in docs/benchmarks.md.
func TestSweep(t *testing.T) {
	if *sweep == "" {
		t.Skip("give -sweep")
	}
	var opts options
	if *trace {
		opts.trace = os.Stdout
	}
	play := func(suite *figures, name string, draw func(seed uint64) scenario) {
		if ok, _ := path.Match(*sweep, name); !ok {
			return
		}
		var f figures
		for seed := range *seeds {
			r := run(draw(*first+seed), opts)
			f.add(r)
			if suite.add(r); *trace || *misses && !r.holds() {
				fmt.Println("  ", r)
			}
		}
		fmt.Printf("%-29s %v\n", name, &f)
	}
	for _, suite := range []struct {
		name   string
		models []model
	}{{"quota", advertising}, {"hidden", hiding}, {"noise", noisy}} {
		if suite.name != "noise" {
			play(&figures{}, "long/"+suite.name, func(seed uint64) scenario { return long(seed, suite.name == "quota", 2000) })
		}
		var f figures
		for _, m := range suite.models {
			play(&f, suite.name+"/"+m.name, m.short)
		}
		if len(f.times) > int(*seeds) {
			fmt.Printf("%-29s %v\n", suite.name, &f)
		}
	}
}
