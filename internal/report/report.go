// Package report writes up the journal for an API's support desk, as text or as a page.
//
// A report is for strangers. It never shows a scope's name, which may hold a
// credential's fingerprint, nor a job's name or an event's message.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/heed/heed"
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
	Operations   []*Operation // the most troubled first
	Waits        []*Waits
	// Incidents are the latest responses that were not accepted, oldest first.
	Incidents []*journal.Entry

	entries []*journal.Entry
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
	Basis   string
	Source  heed.Source
	Count   int
	Longest time.Duration
}

// New sums up entries, which are in order of time.
func New(entries []*journal.Entry, version string, now time.Time) *Report {
	r := &Report{Version: version, Made: now}
	for _, group := range groupBy(entries, func(e *journal.Entry) string { return e.Scope + " " + e.Origin }) {
		if group[0].Origin != "" { // or they are about the store or the journal itself
			r.Sections = append(r.Sections, newSection(group))
		}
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

func newSection(entries []*journal.Entry) *Section {
	s := &Section{Title: entries[0].Origin, From: entries[0].Time, To: entries[len(entries)-1].Time, entries: entries}
	var responses, waits []*journal.Entry
	for _, e := range entries {
		switch {
		case e.Kind == heed.EventResponse:
			responses = append(responses, e)
			s.add(e)
		case e.Kind == heed.EventUncertain:
			s.Uncertain += e.Count
		case isWait(e):
			waits = append(waits, e)
		}
		if e.NoRetryAfter {
			s.NoRetryAfter += e.Count
		}
	}
	s.Operations, s.Waits, s.Incidents = sumOperations(responses), sumWaits(waits), latestIncidents(responses)
	return s
}

// isWait reports a wait, served or deferred, that was more than keeping pace.
func isWait(e *journal.Entry) bool {
	return (e.Kind == heed.EventWait || e.Kind == heed.EventDeferred) && !e.Routine()
}

func sumOperations(responses []*journal.Entry) []*Operation {
	var operations []*Operation
	for _, group := range groupBy(responses, func(e *journal.Entry) string { return e.Operation }) {
		op := &Operation{Name: group[0].Operation, Statuses: map[int]int{}}
		for _, e := range group {
			op.add(e)
			op.Statuses[e.Status] += e.Count
			op.MostAttempt = max(op.MostAttempt, e.Attempt)
		}
		operations = append(operations, op)
	}
	slices.SortStableFunc(operations, func(a, b *Operation) int { return byTrouble(a.Tally, b.Tally) })
	return operations[:min(len(operations), maxOperations)]
}

func sumWaits(waits []*journal.Entry) []*Waits {
	var sums []*Waits
	for _, group := range groupBy(waits, func(e *journal.Entry) string { return e.Basis + " " + string(e.Source) }) {
		sum := &Waits{Basis: group[0].Basis, Source: group[0].Source}
		for _, e := range group {
			sum.Count += e.Count
			sum.Longest = max(sum.Longest, e.Wait())
		}
		sums = append(sums, sum)
	}
	return sums
}

// latestIncidents bounds rejections apart, so that many 404s cannot hide a 429.
func latestIncidents(responses []*journal.Entry) []*journal.Entry {
	var incidents []*journal.Entry
	room := map[bool]int{false: maxIncidents, true: maxRejections}
	for _, e := range slices.Backward(responses) {
		if rejected := e.Verdict == verdict.Rejected; e.Verdict != verdict.OK && room[rejected] > 0 {
			room[rejected]--
			incidents = append(incidents, e)
		}
	}
	slices.Reverse(incidents)
	return incidents
}

// groupBy splits entries by key, with the groups in order of first appearance.
func groupBy(entries []*journal.Entry, key func(*journal.Entry) string) [][]*journal.Entry {
	var groups [][]*journal.Entry
	index := map[string]int{}
	for _, e := range entries {
		k := key(e)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], e)
	}
	return groups
}
