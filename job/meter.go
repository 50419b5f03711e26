package job

import (
	"log/slog"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// Counts says where a job's items stand, over all the runs of its round.
type Counts struct {
	Total     int `json:"total"`
	Done      int `json:"done"`
	Exists    int `json:"exists,omitempty"`
	Failed    int `json:"failed"`
	Uncertain int `json:"uncertain"`
	Pending   int `json:"pending"`

	// Partial counts those of Done whose replies had errors beside their
	// results, and PartialWrites those of them that change something.
	Partial       int `json:"partial,omitempty"`
	PartialWrites int `json:"partial_writes,omitempty"`
}

func (c *Counts) addMarks(m marks) {
	if m&partial != 0 {
		c.Partial++
	}
	if m&partialWrite != 0 {
		c.PartialWrites++
	}
}

func (c *Counts) add(state State, n int) {
	c.Total += n
	switch state {
	case Done:
		c.Done += n
	case Exists:
		c.Exists += n
	case Failed:
		c.Failed += n
	case Uncertain:
		c.Uncertain += n
	default:
		c.Pending += n
	}
}

// Progress is a snapshot of a run.
type Progress struct {
	Counts
	StartedAt time.Time `json:"started_at"`

	// The rest is about this run alone.
	Finished  int `json:"finished"`  // items
	Requests  int `json:"requests"`  // attempts
	Refusals  int `json:"refusals"`  // attempts that were limited, which is no error
	Errors    int `json:"errors"`    // attempts that met a server error or no reply
	Waits     int `json:"waits"`     // notable waits that were sat through
	Deferrals int `json:"deferrals"` // scopes whose wait did not fit, so that their items are left for a later run
	// Pages counts the items that had records, and Records those: see [Outcome.Records].
	Pages   int `json:"pages,omitempty"`
	Records int `json:"records,omitempty"`
	// Bytes have been downloaded, and BytesToCome are known to be left of the files under way: see [Task.Transferred].
	Bytes       int64 `json:"bytes,omitempty"`
	BytesToCome int64 `json:"-"`

	// Wait is the notable wait in force that ends last, or zero.
	Wait Wait `json:"wait,omitzero"`
}

// A Wait is a time during which a scope sends nothing. The fields are those of [heed.Event].
type Wait struct {
	Scope  string      `json:"scope"`
	Until  time.Time   `json:"until"`
	Basis  string      `json:"basis"`
	Source heed.Source `json:"source,omitempty"`
}

// A Summary says how a run ended.
type Summary struct {
	Progress
	EndedAt time.Time `json:"ended_at,omitzero"`

	// Reason is the gravest of the reasons why items are pending, and Cause is
	// the error behind it, if any. Reason is empty when nothing stopped the run,
	// though items may still be pending behind an uncertain one: see [Item.Order].
	Reason Reason `json:"reason,omitempty"`
	Cause  error  `json:"-"`
	// ResumeAt is the first time at which a deferred item can go on, or zero.
	ResumeAt time.Time `json:"resume_at,omitzero"`

	// LimitedBy is what held the run back for longest: [ByLimit], [ByWorkers], [ByServer] or nothing.
	LimitedBy string `json:"limited_by,omitempty"`

	// Absent counts the finished items that the input no longer has. The ledger
	// keeps them, and the results leave them out.
	Absent int `json:"absent,omitempty"`
	// LostLog reports that the ledger had lost part of its write-ahead log, so
	// that the writes which it had as pending were made uncertain.
	LostLog bool `json:"lost_log,omitempty"`
	// OtherCredential counts the items that earlier runs did under a credential that no item has now.
	OtherCredential int `json:"other_credential,omitempty"`
	// Round counts from 1: see [Config.Again].
	Round int `json:"round,omitempty"`
	// FinishedAt is when the round was left with nothing pending or uncertain, or zero.
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// AlreadyFinished reports that it was so before this run, which sent nothing.
	AlreadyFinished bool `json:"already_finished,omitempty"`
}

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
	m.move(Pending, o.State, n)
	if o.State == Pending {
		m.halt("", o)
	}
}

func (m *Meter) move(from, to State, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sum.add(from, -n)
	m.sum.add(to, n)
	if from == Pending && to != Pending {
		m.sum.Finished += n
	}
}

// finish counts an entry that a call has left, and its next page if it has one.
func (m *Meter) finish(from State, e *entry, hasNext bool) {
	m.move(from, e.state, 1)
	if e.marks == 0 && !hasNext {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sum.addMarks(e.marks); hasNext {
		m.sum.add(Pending, 1)
	}
}

func (m *Meter) addRecords(n int) {
	if n > 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.sum.Pages, m.sum.Records = m.sum.Pages+1, m.sum.Records+n
	}
}

func (m *Meter) addBytes(bytes, toCome int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sum.Bytes, m.sum.BytesToCome = m.sum.Bytes+bytes, m.sum.BytesToCome+toCome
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
