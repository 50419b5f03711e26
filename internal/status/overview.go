package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/job"
)

// An urgency is the part of the overview in which a job or a scope stands.
type urgency int

const (
	needsPerson urgency = iota
	underWay
	atRest
)

// parts gives each its title, and how many jobs, and how many scopes, it shows before it folds the rest.
var parts = [...]struct {
	title string
	room  int
}{needsPerson: {"Needs a person", 10}, underWay: {"Running or waiting", 4}, atRest: {"At rest", 1}}

// A block writes one job or scope.
type block func()

func (s *Snapshot) overview(p page) {
	var jobs, scopes [len(parts)][]block
	unstarted := s.unstarted()
	for _, run := range unstarted {
		jobs[needsPerson] = append(jobs[needsPerson], func() { p.unstarted(run) })
	}
	for _, j := range s.Jobs {
		if !slices.ContainsFunc(unstarted, func(run *journal.Entry) bool { return isRunOf(run, j) }) {
			u := jobUrgency(j, s.Time)
			jobs[u] = append(jobs[u], func() { p.job(j) })
		}
	}
	for _, scope := range s.Scopes {
		u := scopeUrgency(scope, s.Time)
		scopes[u] = append(scopes[u], func() { p.scope(scope) })
	}

	if len(jobs[needsPerson])+len(scopes[needsPerson]) == 0 {
		p.heading("Nothing needs a person.")
	}
	if len(s.Scopes) == 0 {
		p.heading("No scope is in use, and nothing has to wait.")
	}
	for u, part := range parts {
		if len(jobs[u])+len(scopes[u]) == 0 {
			continue
		}
		p.heading(fmt.Sprintf("== %s: %s ==", part.title, tally(len(jobs[u]), len(scopes[u]))))
		fold := func(blocks []block) (folded int) {
			if !s.All {
				folded = max(len(blocks)-part.room, 0)
			}
			for _, write := range blocks[:len(blocks)-folded] {
				write()
			}
			return folded
		}
		if rest := tally(fold(jobs[u]), fold(scopes[u])); rest != "" {
			p.heading("Not shown: " + rest + ". 'heed status --all' lists them.")
		}
	}
}

func tally(jobs, scopes int) string {
	var counts []string
	if jobs > 0 {
		counts = append(counts, display.Count(jobs, "job"))
	}
	if scopes > 0 {
		counts = append(counts, display.Count(scopes, "scope"))
	}
	return strings.Join(counts, " and ")
}

func jobUrgency(j job.Status, now time.Time) urgency {
	switch {
	case j.Running:
		return underWay
	case j.EndedAt.IsZero(), j.Reason.NeedsPerson(), j.Uncertain+j.Failed+j.PartialWrites > 0, j.ResumeAt.Sub(now) > display.AbsurdWait:
		return needsPerson
	case j.Pending > 0:
		return underWay
	}
	return atRest
}

func scopeUrgency(s heed.Status, now time.Time) urgency {
	switch {
	case s.PausedUntil.Sub(now) > display.AbsurdWait:
		return needsPerson
	case closed(s), len(s.Users) > 0:
		return underWay
	}
	return atRest
}
