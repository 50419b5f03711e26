package report

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
)

const (
	maxBars  = 120
	maxTicks = 5
)

// A timeline is a section's chart. Its measures are percentages of the plot's
// width and height from the top left, so the page can give it any size.
type timeline struct {
	Step   time.Duration // of one bar
	Bars   []box
	Pauses []box
	Pace   []box // level lines, so their heights are zero
	Times  []tick
	Rates  []tick

	start time.Time
	span  time.Duration
	top   float64 // requests a second
}

type box struct {
	Class, Title        string
	X, Y, Width, Height percent
}

// Right is where the box ends.
func (b box) Right() percent { return b.X + b.Width }

type tick struct {
	At    percent
	Label string
}

type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 3, 64) + "%" }

// A slot is what happened in one step.
type slot struct {
	Tally
	pace float64
}

func newTimeline(s *Section, now time.Time) *timeline {
	pauses := pausesOf(s.entries, now)
	end := s.To
	if len(pauses) > 0 && pauses[len(pauses)-1].to.After(end) {
		end = pauses[len(pauses)-1].to
	}
	t := &timeline{Step: roundStep(end.Sub(s.From) / maxBars)}
	t.start = s.From.Truncate(t.Step)
	slots := make([]slot, max(end.Sub(t.start)/t.Step+1, maxTicks))
	t.span = time.Duration(len(slots)) * t.Step

	highest := 0.0
	for _, e := range s.entries {
		if e.Kind == heed.EventResponse {
			slot := &slots[min(int(e.Time.Sub(t.start)/t.Step), len(slots)-1)]
			slot.add(e)
			slot.pace = cmp.Or(e.Pace, slot.pace)
			highest = max(highest, e.Pace, float64(slot.Attempts())/t.Step.Seconds())
		}
	}
	t.top = roundRate(highest)

	for i, slot := range slots {
		t.addSlot(t.start.Add(time.Duration(i)*t.Step), slot)
	}
	for _, p := range pauses {
		title := fmt.Sprintf("waiting from %s for %s (%s)", p.from.Format(time.TimeOnly), display.Duration(p.to.Sub(p.from)), p.reason)
		t.Pauses = append(t.Pauses, box{Title: title, X: t.x(p.from), Width: max(t.x(p.to)-t.x(p.from), 0.1), Height: 100})
	}
	t.addTicks()
	return t
}

func (t *timeline) x(at time.Time) percent {
	return percent(100 * at.Sub(t.start).Seconds() / t.span.Seconds())
}

func (t *timeline) addSlot(at time.Time, s slot) {
	x, width := t.x(at), t.x(at.Add(t.Step))-t.x(at)
	y := percent(100)
	for _, part := range []struct {
		class string
		count int
	}{{"accepted", s.Accepted}, {"rejected", s.Rejected}, {"refused", s.Refused}, {"errors", s.Errors}} {
		if part.count == 0 {
			continue
		}
		const thinnest = 0.8 // one refusal among thousands must still show
		height := max(percent(100*float64(part.count)/t.Step.Seconds()/t.top), thinnest)
		y -= height
		title := fmt.Sprintf("%s: %d %s", at.Format(time.TimeOnly), part.count, part.class)
		t.Bars = append(t.Bars, box{part.class, title, x + width*0.08, y, width * 0.84, height})
	}
	if s.pace > 0 {
		t.Pace = append(t.Pace, box{Title: "pace " + display.Pace(s.pace), X: x, Y: percent(100 - 100*s.pace/t.top), Width: width})
	}
}

func (t *timeline) addTicks() {
	for _, share := range []float64{0, 0.5, 1} {
		label := "0"
		if share > 0 {
			label = strconv.FormatFloat(t.top*share, 'f', -1, 32) + "/s"
		}
		t.Rates = append(t.Rates, tick{percent(100 - 100*share), label})
	}
	every, layout := roundStep(t.span/maxTicks), time.TimeOnly
	if every >= 6*time.Hour {
		layout = "Jan 2 15:04"
	} else if every >= time.Minute {
		layout = "15:04"
	}
	for at := t.start.Add(every - 1).Truncate(every); t.x(at) < 97; at = at.Add(every) {
		t.Times = append(t.Times, tick{t.x(at), at.Format(layout)})
	}
}

// roundStep returns a length of time that people count in, of at least d.
func roundStep(d time.Duration) time.Duration {
	const second, minute, hour, day = time.Second, time.Minute, time.Hour, 24 * time.Hour
	for _, step := range []time.Duration{
		second, 2 * second, 5 * second, 10 * second, 15 * second, 30 * second,
		minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute,
		hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour,
	} {
		if step >= d {
			return step
		}
	}
	return d.Truncate(day) + day
}

// roundRate returns a round figure a little above rate.
func roundRate(rate float64) float64 {
	if rate <= 0 {
		return 1
	}
	rate *= 1.05
	step := 2 * math.Pow(10, math.Floor(math.Log10(rate/2)))
	return math.Ceil(rate/step) * step
}

type pause struct {
	from, to time.Time
	reason   string
}

// pausesOf returns the times, up to now, at which the whole scope was waiting.
func pausesOf(entries []*journal.Entry, now time.Time) []pause {
	var pauses []pause
	for _, e := range entries {
		var last *pause
		if len(pauses) > 0 && pauses[len(pauses)-1].to.After(e.Time) {
			last = &pauses[len(pauses)-1]
		}
		end := e.Time.Add(min(e.Wait(), max(now.Sub(e.Time), 0)))
		switch {
		case last != nil && e.Kind == journal.Forgotten,
			last != nil && e.Kind == journal.Resumed && last.reason == heed.BasisHold:
			last.to = e.Time
		case !isWait(e) || e.Basis == heed.BasisError: // that one holds a single request
		case last == nil:
			pauses = append(pauses, pause{e.Time, end, display.Reason(e.Basis, e.Source)})
		case end.After(last.to):
			last.to = end
		}
	}
	return pauses
}
