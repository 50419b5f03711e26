package job

import (
	"log/slog"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// A Meter adds events and outcomes up to a [Progress] and a [Summary]. [Run]
// keeps its own; it is exported for work that has a queue of its own and
// reports in the same terms. It is safe for concurrent use.
type Meter struct {
	mu       sync.Mutex
	sum      Summary
	deferred map[string]time.Time // by scope
}

// NewMeter returns a meter for a run that starts now, with its items as counted.
func NewMeter(counts Counts) *Meter {
	return &Meter{sum: Summary{Progress: Progress{Counts: counts, StartedAt: time.Now()}}, deferred: map[string]time.Time{}}
}

// Observe counts an event. It suits [heed.Call.OnEvent].
func (m *Meter) Observe(e heed.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &m.sum.Progress
	switch {
	case e.Kind == heed.EventResponse:
		p.Requests++
		if e.Verdict == verdict.Limited {
			p.Refusals++
		} else if e.Verdict == verdict.ServerError || e.Status == 0 {
			p.Errors++
		}
	case e.Kind == heed.EventWait && e.Level >= slog.LevelInfo && e.Basis != heed.BasisError:
		if e.Basis != heed.BasisOutage && e.Basis != heed.BasisBudget {
			p.Waits++
		}
		if until := e.Time.Add(e.Wait); until.After(p.Wait.Until) {
			p.Wait = Wait{Scope: e.Scope, Until: until, Basis: e.Basis, Source: e.Source}
		}
	}
}

// Record counts n pending items as having had the given outcome.
func (m *Meter) Record(o Outcome, n int) {
	m.change(func(p *Progress) { p.move(Pending, o.State, n) })
	if o.State == Pending {
		m.halt("", o)
	}
}

func (m *Meter) change(change func(*Progress)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.sum.Progress)
}

// halt notes why an item of the given scope was left pending.
func (m *Meter) halt(scope string, o Outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if gravity[o.Reason] > gravity[m.sum.Reason] {
		m.sum.Reason, m.sum.Cause = o.Reason, o.Err
	}
	if o.Reason != Deferred {
		return
	}
	until, known := m.deferred[scope]
	if !known {
		m.sum.Deferrals++
	}
	if !known || o.RetryAt.After(until) {
		m.deferred[scope] = o.RetryAt
	}
}

// Progress returns a snapshot.
func (m *Meter) Progress() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.sum.Progress
	if !p.Wait.Until.After(time.Now()) {
		p.Wait = Wait{}
	}
	return p
}

// Summary returns the summary of a run that ends now.
func (m *Meter) Summary() Summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sum
	s.Wait, s.EndedAt = Wait{}, time.Now()
	for _, until := range m.deferred {
		if s.ResumeAt.IsZero() || until.Before(s.ResumeAt) {
			s.ResumeAt = until
		}
	}
	// Rounded up, so that it is not early when shown to the second.
	s.ResumeAt = s.ResumeAt.Add(time.Second - 1).Truncate(time.Second)
	if s.Pending == 0 && s.Uncertain == 0 {
		s.FinishedAt, s.ResumeAt = s.EndedAt, time.Time{}
		if s.Reason != StorageFailed {
			s.Reason, s.Cause = "", nil
		}
	}
	return s
}
