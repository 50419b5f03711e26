package status

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
)

func (p page) scope(s heed.Status) {
	p.heading("Scope " + s.Scope)
	if s.Origin != "" && !strings.HasPrefix(s.Scope, s.Origin) {
		p.field("origin", "%s", s.Origin)
	}
	p.state(s)
	for _, quota := range s.Quotas {
		p.field("quota", "%s", p.quota(quota))
	}
	if limits := limits(s); limits != "" {
		p.field("rate", "%s", limits)
	}
	p.users(s)
	p.field("limit on", "%s", strings.TrimSuffix(cmp.Or(s.Sharing.Limit, "not known")+": "+s.Sharing.Evidence, ": "))
	if s.Sharing.Advice != "" {
		p.field("advice", "%s", s.Sharing.Advice)
	}
}

func (p page) state(s heed.Status) {
	if !s.PausedUntil.IsZero() {
		p.field("wait", "until %s (%s)", p.when(s.PausedUntil), display.Reason(s.Basis, s.Source))
		if way := display.WayOut(s.Scope, "", s.PausedUntil.Sub(p.now)); way != "" {
			p.field("", "%s", way)
		}
	}
	if !s.HeldUntil.IsZero() {
		p.field("held", "by hand until %s; to lift it: heed resume %s", p.when(s.HeldUntil), display.Quote(s.Scope))
	}
	if !s.OutageSince.IsZero() {
		p.field("outage", "since %s; one probe at a time", p.when(s.OutageSince))
	}
	if !closed(s) {
		p.field("wait", "none")
	}
}

func (p page) quota(q heed.QuotaStatus) string {
	text := fmt.Sprintf("%.0f left", max(q.Remaining, 0))
	if q.Limit > 0 {
		text = fmt.Sprintf("%.0f of %.0f left", max(q.Remaining, 0), q.Limit)
	}
	if q.Name != "" {
		text = q.Name + ": " + text
	}
	if q.ResetsAt.After(p.now) {
		text += ", resets at " + p.when(q.ResetsAt)
	}
	return text
}

func limits(s heed.Status) string {
	var parts []string
	for _, rate := range s.Rates {
		parts = append(parts, rate.String()+" configured")
	}
	if s.Learned > 0 {
		parts = append(parts, display.Pace(s.Learned)+" learned")
	}
	if s.Concurrency > 0 {
		parts = append(parts, fmt.Sprintf("at most %d in flight", s.Concurrency))
	}
	return strings.Join(parts, ", ")
}

func (p page) users(s heed.Status) {
	if len(s.Users) == 0 {
		if !s.LastUsed.IsZero() {
			p.field("used by", "nobody since %s", p.when(s.LastUsed))
		}
		return
	}
	processes := map[string]bool{}
	var inFlight, waiting int
	for _, user := range s.Users {
		processes[process(user.Host, user.PID)] = true
		inFlight += user.InFlight
		waiting += user.Waiting
	}
	p.field("used by", "%s: %d in flight, %d waiting", display.Count(len(processes), "process"), inFlight, waiting)
	for _, user := range s.Users {
		who := process(user.Host, user.PID)
		if user.Job != "" {
			who += ", job " + user.Job
		}
		p.field("", "%s: %d in flight, %d waiting", who, user.InFlight, user.Waiting)
	}
}

func process(host string, pid int) string { return fmt.Sprintf("pid %d on %s", pid, host) }
