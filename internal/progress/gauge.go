package progress

import (
	"fmt"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/job"
)

// rateWindow is how far back the rate looks. It spans several one-minute
// quotas, since within one the rate swings between full speed and nothing.
const rateWindow = 5 * time.Minute

// A gauge turns snapshots of a job into the words beside the bar.
type gauge struct {
	mu      sync.Mutex
	latest  job.Progress
	samples []sample // at most one a second, oldest first
}

type sample struct {
	at       time.Time
	finished int
	bytes    int64
}

func (g *gauge) set(p job.Progress, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.latest = p
	if n := len(g.samples); n == 0 || now.Sub(g.samples[n-1].at) >= time.Second {
		g.samples = append(g.samples, sample{now, p.Finished, p.Bytes})
	}
	for len(g.samples) > 1 && now.Sub(g.samples[1].at) >= rateWindow {
		g.samples = g.samples[1:]
	}
}

// status gives the counts, the rate and the time left. It must follow a set.
func (g *gauge) status(now time.Time) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.latest
	text := fmt.Sprintf("%d/%d done", p.Done+p.Exists, p.Total) + unlessZero(p.Failed, "failed") + unlessZero(p.Uncertain, "uncertain") +
		unlessZero(p.Pages, "pages") + unlessZero(p.Records, "records")
	if p.Bytes > 0 {
		text += ", " + g.transfer(now)
	}
	first := g.samples[0]
	if span := now.Sub(first.at); span >= time.Second/2 && p.Finished > first.finished { // or it is too soon to tell
		rate := float64(p.Finished-first.finished) / span.Seconds()
		left := max(time.Duration(min(float64(p.Pending)/rate, 1e9)*float64(time.Second)), p.Wait.Until.Sub(now))
		text += ", " + display.Pace(rate) + ", " + fmt.Sprintf("%s left", display.Duration(max(left.Round(time.Second), time.Second)))
	}
	return text
}

// transfer gives the bytes so far, out of all that are known of, and their rate over the last few seconds.
func (g *gauge) transfer(now time.Time) string {
	p, text := g.latest, formatBytes(g.latest.Bytes)
	if p.BytesToCome > 0 {
		text += " / " + formatBytes(p.Bytes+p.BytesToCome)
	}
	if from := g.samples[max(len(g.samples)-5, 0)]; now.Sub(from.at) >= time.Second/2 {
		text += ", " + formatBytes(int64(float64(p.Bytes-from.bytes)/now.Sub(from.at).Seconds())) + "/s"
	}
	return text
}

func formatBytes(n int64) string { return fmt.Sprintf("% .1f", decor.SizeB1024(n)) }

// waiting says why the job is waiting, or returns "".
func (g *gauge) waiting(now time.Time) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	wait := g.latest.Wait
	if !wait.Until.After(now) {
		return ""
	}
	left := (wait.Until.Sub(now) + time.Second - 1).Truncate(time.Second)
	return display.Safe(fmt.Sprintf("waiting %s (%s) for %s", display.Duration(left), display.Reason(wait.Basis, wait.Source), wait.Scope))
}

// truncate keeps a line from wrapping, which would leave its first half behind at each redraw.
func truncate(line string, width int) string { return runewidth.Truncate(line, max(width-1, 1), "…") }

// unlessZero writes one more count of a list.
func unlessZero(n int, what string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", %d %s", n, what)
}
