package status

import (
	"fmt"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/job"
)

func (p page) job(j job.Status) {
	p.heading("Job " + j.Name)
	p.field("state", "%s", p.jobState(j))
	items := fmt.Sprintf("%d of %d done", j.Done+j.Exists, j.Total)
	p.field("items", "%s, %d failed, %d uncertain, %d pending", items, j.Failed, j.Uncertain, j.Pending)
	if next := p.nextStep(j); next != "" {
		p.field("goes on", "%s", next)
	}
	if way := display.WayOut("", "", j.ResumeAt.Sub(p.now)); way != "" {
		p.field("", "%s", way)
	}
	if j.Uncertain > 0 && !j.Running && j.Results != "" {
		p.field("settle", "heed settle %s", display.Quote(j.Results))
	}
	if j.Failed > 0 && j.Results != "" {
		p.field("failed", "the results say why; --retry-failed tries them again")
	}
	if j.PartialWrites > 0 {
		p.field("partial", `%s only partly applied, and marked "partial" in the results`, display.Count(j.PartialWrites, "write"))
	}
	if j.Results != "" {
		p.field("results", "%s", j.Results)
	}
}

func (p page) jobState(j job.Status) string {
	switch {
	case j.Running:
		return "running as " + process(j.Host, j.PID)
	case !j.FinishedAt.IsZero():
		return "finished at " + p.when(j.FinishedAt)
	case j.EndedAt.IsZero():
		return "killed or out of reach, last heard from at " + p.when(j.UpdatedAt)
	case j.Reason != "" && (j.Reason != job.Deferred || j.Uncertain == 0):
		return fmt.Sprintf("stopped (%s) at %s", j.Reason, p.when(j.EndedAt))
	default:
		return "stopped at " + p.when(j.EndedAt)
	}
}

// nextStep says when a job that is not moving can go on.
func (p page) nextStep(j job.Status) string {
	switch {
	case j.Running && j.Wait.Until.After(p.now):
		return fmt.Sprintf("at %s (%s), when %s opens", p.when(j.Wait.Until), display.Reason(j.Wait.Basis, j.Wait.Source), j.Wait.Scope)
	case j.Running, !j.FinishedAt.IsZero():
		return ""
	case j.Reason.NeedsPerson():
		return "once a person has seen to that: then run it again"
	case j.ResumeAt.After(p.now):
		return "at " + p.when(j.ResumeAt) + ": run it again then"
	case j.Pending == 0 && j.Uncertain > 0:
		return "once its uncertain writes are settled"
	default:
		return "now: run it again"
	}
}
