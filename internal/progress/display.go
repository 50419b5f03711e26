// Package progress tells a person how a job is going and how it ended.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/locale"
	"github.com/heed/heed/job"
)

const (
	barWidth = 24
	// fewFiles is how many downloads all begin at once, so that their bytes can fill the bar.
	fewFiles = 8
	// longWait is a wait that gets a line of its own even under the bar, so
	// that it can still be seen afterwards.
	longWait = 30 * time.Second
	// shortWait is over before a line about it could be read.
	shortWait = 250 * time.Millisecond
	// Away from a terminal, lines of progress come further apart as a run goes on, within these bounds.
	minLineGap, maxLineGap = 15 * time.Second, 5 * time.Minute
	// maxRepeats is how many lines are printed about events that concern one item each.
	maxRepeats = 10

	probing = "the server keeps failing, so one request at a time goes to it for up to --max-wait; Ctrl-C stops that and loses nothing"
)

// Options say how much a [Display] shows.
type Options struct {
	Quiet   bool // no bar and no notes
	Verbose bool // every event that it is given, each time
}

// A Display shows a running job: as a bar on a terminal, and elsewhere as a
// line for each notable wait and one of progress now and then. It is safe for concurrent use.
type Display struct {
	opts   Options
	locale *locale.Locale

	mu              sync.Mutex // held while calling mpb
	out             io.Writer
	wantBar         bool
	screen          *mpb.Progress // nil while there is no bar
	bar             *mpb.Bar
	advised         map[string]bool
	repeats         map[heed.EventKind]int
	lastProbe       time.Time
	began, nextLine time.Time

	gauge gauge
}

// New returns a display that writes to out. The caller closes it.
func New(out io.Writer, opts Options) *Display {
	out, l := locale.Unwrap(out) // the bar needs the terminal itself
	return &Display{
		opts: opts, locale: l, out: out, wantBar: !opts.Quiet && display.IsTerminal(out),
		advised: map[string]bool{}, repeats: map[heed.EventKind]int{}, began: time.Now(), nextLine: time.Now().Add(minLineGap),
	}
}

// Update shows the latest counts. It suits [job.Config.OnProgress].
func (d *Display) Update(p job.Progress) {
	now := time.Now()
	d.gauge.set(p, now)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.opts.Quiet, p.Total == 0:
	case d.wantBar:
		if d.screen == nil {
			d.openBar()
		}
		current, total := int64(p.Total-p.Pending), int64(p.Total)
		if p.BytesToCome > 0 && p.Total <= fewFiles {
			current, total = p.Bytes, p.Bytes+p.BytesToCome
		}
		d.bar.SetTotal(total, false)
		d.bar.SetCurrent(current)
	case p.Pending > 0 && !now.Before(d.nextLine):
		d.nextLine = now.Add(min(max(now.Sub(d.began)/2, minLineGap), maxLineGap))
		d.print(strings.TrimSuffix(d.gauge.status(now)+"; "+d.gauge.waiting(now), "; "))
	}
}

func (d *Display) openBar() {
	d.screen = mpb.New(mpb.WithOutput(d.out))
	whyWaiting := mpb.BarFillerFunc(func(w io.Writer, stat decor.Statistics) error {
		line := d.locale.Text(d.gauge.waiting(time.Now()))
		if line == "" || stat.Aborted {
			return nil
		}
		_, err := fmt.Fprintln(w, truncate(line, stat.AvailableWidth))
		return err
	})
	// With a total of zero the bar never completes by itself: pages add to the total.
	d.bar = d.screen.New(0, mpb.BarStyle(), mpb.BarWidth(barWidth), mpb.BarExtender(whyWaiting, false),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return d.locale.Text(d.gauge.status(time.Now())) })))
}

// Event shows an event, unless that would say nothing new.
func (d *Display) Event(e heed.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opts.Verbose && e.Kind != heed.EventAdvice || d.isNews(e) {
		d.print(display.Event(e))
	}
	// A mistyped port is an outage too, and would otherwise look like a hang.
	if e.Kind == heed.EventWait && e.Basis == heed.BasisOutage && e.Wait >= time.Second && !d.opts.Quiet && !d.advised[probing] {
		d.advised[probing] = true
		d.print(probing)
	}
}

func (d *Display) isNews(e heed.Event) bool {
	switch {
	case e.Kind == heed.EventAdvice:
		known := d.advised[e.Message]
		d.advised[e.Message] = true
		return !known
	case e.Kind == heed.EventDeferred, e.Kind == heed.EventReview:
		return false // the summary says it
	case e.Kind == heed.EventUncertain, e.Kind == heed.EventWait && e.Basis == heed.BasisError:
		if d.repeats[e.Kind]++; d.repeats[e.Kind] == maxRepeats+1 {
			d.print(fmt.Sprintf("more like the last %s are left out here: 'heed log' has them all", e.Kind))
		}
		return d.repeats[e.Kind] <= maxRepeats
	case e.Kind == heed.EventWait && (e.Basis == heed.BasisOutage || e.Basis == heed.BasisBudget):
		// These come with every probe, and the alert has said what is wrong.
		if e.Time.Sub(d.lastProbe) < longWait {
			return false
		}
		d.lastProbe = e.Time
		return true
	case e.Kind == heed.EventWait:
		return !d.wantBar && e.Wait >= shortWait || e.Wait >= longWait
	default:
		return true
	}
}

// Notef prints a line, above the bar if there is one.
func (d *Display) Notef(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.opts.Quiet {
		d.print(display.Safe(fmt.Sprintf(format, args...)))
	}
}

func (d *Display) print(line string) {
	if line = d.locale.Text(line); d.screen == nil {
		fmt.Fprintln(d.out, "heed:", line)
		return
	}
	fmt.Fprintln(d.screen, "\rheed:", line) // the terminal's echo of Ctrl-C moves the cursor
}

// Close takes the bar away. Lines can still be printed afterwards.
func (d *Display) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.screen != nil {
		d.bar.Abort(true)
		d.screen.Wait()
	}
	d.screen, d.wantBar = nil, false
}
