package progress

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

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
}

func (g *gauge) set(p job.Progress, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.latest = p
	if n := len(g.samples); n == 0 || now.Sub(g.samples[n-1].at) >= time.Second {
		g.samples = append(g.samples, sample{now, p.Finished})
	}
	for len(g.samples) > 1 && now.Sub(g.samples[1].at) >= rateWindow {
		g.samples = g.samples[1:]
	}
}

// status gives the counts, the rate and the time left.
func (g *gauge) status(now time.Time) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.latest
	parts := append([]string{fmt.Sprintf("%d/%d done", p.Done+p.Exists, p.Total)},
		nonZero(count{p.Failed, "failed"}, count{p.Uncertain, "uncertain"}, count{p.Pages, "pages"}, count{p.Records, "records"})...)
	if rate := g.rate(now); rate > 0 {
		left := max(time.Duration(min(float64(p.Pending)/rate, 1e9)*float64(time.Second)), p.Wait.Until.Sub(now))
		parts = append(parts, formatRate(rate), display.Duration(max(left.Round(time.Second), time.Second))+" left")
	}
	return strings.Join(parts, ", ")
}

// rate returns the items finished in a second, or zero if it is too soon to tell.
func (g *gauge) rate(now time.Time) float64 {
	if len(g.samples) == 0 || now.Sub(g.samples[0].at) < time.Second/2 {
		return 0
	}
	return float64(g.latest.Finished-g.samples[0].finished) / now.Sub(g.samples[0].at).Seconds()
}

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

func formatRate(perSecond float64) string {
	switch {
	case perSecond >= 10:
		return fmt.Sprintf("%.0f/s", perSecond)
	case perSecond >= 1:
		return fmt.Sprintf("%.1f/s", perSecond)
	default:
		return fmt.Sprintf("%.1f/m", perSecond*60)
	}
}

// truncate keeps a line from wrapping, which would leave its first half behind at each redraw.
func truncate(line string, width int) string { return runewidth.Truncate(line, max(width-1, 1), "…") }

type count struct {
	n    int
	what string
}

func nonZero(counts ...count) (parts []string) {
	for _, c := range counts {
		if c.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c.n, c.what))
		}
	}
	return parts
}
