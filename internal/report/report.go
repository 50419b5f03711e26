// Package report writes up the journal for an API's support desk, as text or as a page.
//
// A report is for strangers. It never shows a scope's name, which may hold a
// credential's fingerprint, nor a job's name or an event's message.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/verdict"
)

// Bounds that keep a report short enough to paste.
const (
	maxSections   = 30
	maxOperations = 20
	maxIncidents  = 20
	maxRejections = 5
)

// A Report sums up journal entries by scope.
type Report struct {
	Version  string
	Made     time.Time
	Sections []*Section // the most troubled first
	Omitted  int        // further scopes
}

// A Section is one scope.
type Section struct {
	Title    string
	From, To time.Time

	Tally
	NoRetryAfter int // 429s that did not say when to come back
	Uncertain    int
	Waits        map[string]Waits // by their reason

	entries    []*journal.Entry
	operations map[string]*Operation
}

// A Tally counts attempts by what came back.
type Tally struct{ Accepted, Refused, Errors, Rejected int }

// Attempts is the sum of the counts.
func (t Tally) Attempts() int { return t.Accepted + t.Refused + t.Errors + t.Rejected }

func (t *Tally) add(e *journal.Entry) {
	switch e.Verdict {
	case verdict.OK:
		t.Accepted += e.Count
	case verdict.Limited:
		t.Refused += e.Count
	case verdict.Rejected:
		t.Rejected += e.Count
	default:
		t.Errors += e.Count
	}
}

func byTrouble(a, b Tally) int {
	return cmp.Or(cmp.Compare(b.Refused+b.Errors, a.Refused+a.Errors), cmp.Compare(b.Attempts(), a.Attempts()))
}

// An Operation is the attempts at one method and path.
type Operation struct {
	Name string
	Tally
	Statuses    map[int]int
	MostAttempt int // the most that one request took
}

// Waits are a scope's notable waits on one basis.
type Waits struct {
	Count   int
	Longest time.Duration
}

// New sums up entries, which are in order of time.
func New(entries []*journal.Entry, version string, now time.Time) *Report {
	r := &Report{Version: version, Made: now}
	sections := map[string]*Section{}
	for _, e := range entries {
		if e.Origin == "" { // it is about the store or the journal itself
			continue
		}
		key := e.Scope + " " + e.Origin
		if sections[key] == nil {
			sections[key] = &Section{Title: e.Origin, From: e.Time, Waits: map[string]Waits{}, operations: map[string]*Operation{}}
			r.Sections = append(r.Sections, sections[key])
		}
		sections[key].count(e)
	}
	slices.SortStableFunc(r.Sections, func(a, b *Section) int { return byTrouble(a.Tally, b.Tally) })
	seen := map[string]int{}
	for _, s := range r.Sections {
		if seen[s.Title]++; seen[s.Title] > 1 {
			s.Title = fmt.Sprintf("%s (scope %d)", s.Title, seen[s.Title])
		}
	}
	if len(r.Sections) > maxSections {
		r.Sections, r.Omitted = r.Sections[:maxSections], len(r.Sections)-maxSections
	}
	return r
}

func (s *Section) count(e *journal.Entry) {
	s.entries, s.To = append(s.entries, e), e.Time
	switch {
	case e.Kind == heed.EventResponse:
		op := cmp.Or(s.operations[e.Operation], &Operation{Name: e.Operation, Statuses: map[int]int{}})
		s.operations[e.Operation] = op
		s.add(e)
		op.add(e)
		op.Statuses[e.Status] += e.Count
		op.MostAttempt = max(op.MostAttempt, e.Attempt)
	case e.Kind == heed.EventUncertain:
		s.Uncertain += e.Count
	case isWait(e):
		reason := display.Reason(e.Basis, e.Source)
		s.Waits[reason] = Waits{s.Waits[reason].Count + e.Count, max(s.Waits[reason].Longest, e.Wait())}
	}
	if e.NoRetryAfter {
		s.NoRetryAfter += e.Count
	}
}

// isWait reports a wait, served or deferred, that was more than keeping pace.
func isWait(e *journal.Entry) bool {
	return (e.Kind == heed.EventWait || e.Kind == heed.EventDeferred) && !e.Routine()
}

// Operations returns the most troubled first.
func (s *Section) Operations() []*Operation {
	operations := slices.SortedFunc(maps.Values(s.operations), func(a, b *Operation) int {
		return cmp.Or(byTrouble(a.Tally, b.Tally), cmp.Compare(a.Name, b.Name))
	})
	return operations[:min(len(operations), maxOperations)]
}

// Incidents returns the latest responses that were not accepted, oldest first.
// It bounds rejections apart, so that many 404s cannot hide a 429.
func (s *Section) Incidents() []*journal.Entry {
	var incidents []*journal.Entry
	room := map[bool]int{false: maxIncidents, true: maxRejections}
	for _, e := range slices.Backward(s.entries) {
		if rejected := e.Verdict == verdict.Rejected; e.Kind == heed.EventResponse && e.Verdict != verdict.OK && room[rejected] > 0 {
			room[rejected]--
			incidents = append(incidents, e)
		}
	}
	slices.Reverse(incidents)
	return incidents
}
