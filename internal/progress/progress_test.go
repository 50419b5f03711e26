package progress

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

func TestGaugeShowsRateTimeLeftAndTheWait(t *testing.T) {
	var g gauge
	start := time.Unix(1000, 0)
	now := start.Add(10 * time.Second)
	g.set(job.Progress{}, start)
	p := job.Progress{Counts: job.Counts{Total: 1000, Done: 598, Failed: 2, Pending: 400}, Finished: 200} // the rest were done in an earlier run
	g.set(p, now)
	if got := g.status(now) + g.waiting(now); got != "598/1000 done, 2 failed, 20/s, 20s left" {
		t.Errorf("got %q", got)
	}
	p.Wait = job.Wait{Scope: "api\x1b[2J", Until: now.Add(time.Hour), Basis: "Retry-After", Source: heed.SourceOrigin}
	g.set(p, now)
	if got := g.status(now) + "|" + g.waiting(now); !strings.HasSuffix(got, `1h left|waiting 1h (Retry-After, from the server) for api\x1b[2J`) {
		t.Errorf("got %q", got)
	}
}

func TestGaugeShowsBytes(t *testing.T) {
	var g gauge
	start := time.Unix(1000, 0)
	g.set(job.Progress{}, start)
	g.set(job.Progress{Counts: job.Counts{Total: 1, Pending: 1}, Bytes: 20 << 20, BytesToCome: 1004 << 20}, start.Add(2*time.Second))
	if got := g.status(start.Add(2 * time.Second)); got != "0/1 done, 20.0 MiB / 1.0 GiB, 10.0 MiB/s" {
		t.Errorf("got %q", got)
	}
}

func TestOffATerminalEachWaitIsALineAndAdviceComesOnce(t *testing.T) {
	var out strings.Builder
	d := New(&out, Options{})
	for range 2 * maxRepeats {
		d.Update(job.Progress{Counts: job.Counts{Total: 5}})
		d.Event(heed.Event{Kind: heed.EventWait, Wait: time.Second, Basis: "Retry-After"})
		d.Event(heed.Event{Kind: heed.EventWait, Wait: time.Second, Basis: heed.BasisError})
		d.Event(heed.Event{Kind: heed.EventWait, Time: time.Unix(1000, 0), Wait: time.Second, Basis: heed.BasisOutage})
		d.Event(heed.Event{Kind: heed.EventAdvice, Message: "join them"})
	}
	d.Close()
	for text, want := range map[string]int{"Retry-After": 2 * maxRepeats, heed.BasisError: maxRepeats, "heed log": 1, heed.BasisOutage: 1, "join them": 1, "--max-wait": 1, "\x1b": 0, "\r": 0} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d", text, got, want)
		}
	}
}

func TestSummaryHidesURLsInItsCause(t *testing.T) {
	s := Summary{Summary: job.Summary{Reason: job.Deferred, Cause: errors.New(`Get "https://a.test/?token=SECRET": refused`)}}
	var asJSON strings.Builder
	if err := s.WriteJSON(&asJSON); err != nil {
		t.Fatal(err)
	}
	for _, got := range []string{s.Text(), asJSON.String()} {
		if strings.Contains(got, "SECRET") || !strings.Contains(got, "refused") || !strings.Contains(got, "a.test") {
			t.Errorf("got %s", got)
		}
	}
}

func TestOffATerminalALongRunIsNeverSilentForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, quiet strings.Builder
		d, q := New(&out, Options{}), New(&quiet, Options{Quiet: true})
		p := job.Progress{Counts: job.Counts{Total: 9, Done: 2, Pending: 7}, Wait: job.Wait{Scope: "api", Until: time.Now().Add(time.Hour), Basis: "quota"}}
		for spoke := time.Now(); time.Now().Before(p.Wait.Until); time.Sleep(time.Second) {
			before := out.Len()
			q.Update(p)
			if d.Update(p); out.Len() > before {
				spoke = time.Now()
			} else if time.Since(spoke) > 5*time.Minute {
				t.Fatalf("silent after:\n%s", &out)
			}
		}
		if text := out.String(); !strings.HasPrefix(text, "heed: 2/9 done; waiting 59m45s (quota) for api\n") || strings.Count(text, "\n") > 20 || quiet.Len() > 0 {
			t.Errorf("got:\n%s\nand with -q:\n%s", text, &quiet)
		}
	})
}

func TestOnlyARunThatCanSimplyGoOnIsCalledDeferred(t *testing.T) {
	s := Summary{Summary: job.Summary{Reason: job.Deferred, Cause: &heed.DeferredError{Scope: "api"}}}
	for uncertain, want := range []string{"deferred: api is closed", "held back: api is closed"} {
		if s.Uncertain = uncertain; !strings.HasPrefix(s.Why(), want) {
			t.Errorf("got %q, want %q", s.Why(), want)
		}
	}
}
