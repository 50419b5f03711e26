package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/progress"
	"github.com/heed/heed/job"
)

// conclude prints a job's summary and returns the error that gives its exit
// status. Unless the command has set Advice, it adds that and the next command.
// An ExitCode that the command has set stands if the counts give no other.
func (a *app) conclude(cmd *cobra.Command, s progress.Summary, asJSON bool) error {
	s.ExitCode = cmp.Or(exitCode(s.Summary), s.ExitCode)
	if a.summary = &s; s.Advice == "" {
		s.Advice, s.Next = a.nextStep(cmd, s)
	}
	if way := wayOut(s.Cause, s.ResumeAt); way != "" {
		s.Notes = append(s.Notes, way)
	}
	if s.ExitCode != exitDeferred {
		s.Deferrals = 0
	}
	if asJSON {
		if err := s.WriteJSON(a.stdout); err != nil {
			return err
		}
	} else if quiet, _ := cmd.Flags().GetBool("quiet"); !quiet || s.ExitCode != exitOK {
		s.Next = pastable(cmd, s.Next)
		fmt.Fprint(a.stderr, s.Text())
	}
	if s.ExitCode == exitOK {
		return nil
	}
	return exitWith(s.ExitCode, nil)
}

func exitCode(s job.Summary) int {
	switch {
	case s.Uncertain > 0, s.Reason.NeedsPerson():
		return exitPerson
	case s.Pending > 0 && s.Reason != job.LimitReached: // a trial has done all that it was asked to
		return exitDeferred
	case s.Failed > 0, s.PartialWrites > 0, s.CutShort > 0:
		return exitFailed
	default:
		return exitOK
	}
}

// nextStep says what to do about the gravest thing that is left.
func (a *app) nextStep(cmd *cobra.Command, s progress.Summary) (advice, command string) {
	has := func(flag string) bool { return cmd.Flags().Lookup(flag) != nil }
	// With --again, a command meant to finish this round could start the next.
	same := a.commandLine(cmd, "again", "retry-failed", "limit", "same-rows", "new-rows")
	_, reviewAdvice := classify(s.Cause)
	switch {
	case errors.Is(s.Cause, job.ErrDamaged):
		return "restore the ledger from a copy, or move the results file away to have all but the damaged results written anew; then run", same
	case s.Reason == job.StorageFailed:
		return "make room on the disk, then run", same
	case s.Reason == job.Review, errors.As(s.Cause, new(*heed.CertificateError)):
		return "nothing is lost: " + reviewAdvice + "; then run", same
	case s.Reason == job.Exhausted:
		return "nothing is lost: top up the account, then run", same
	case s.Reason == job.Rejected && errors.As(s.Cause, new(*heed.ProxyError)):
		return "nothing is lost: have the proxy allow that host, then run", same
	case s.Reason == job.Rejected:
		return "nothing is lost: see to the account or the request (or, if the rows are at fault, add --keep-going), then run", same
	case s.Reason == job.BadCredential:
		return "nothing is lost: correct the credential, then run", same
	case s.Uncertain > 0 && s.Results != "":
		return "an uncertain write may have been applied, so it is not sent again; to see and settle them, run", "heed settle " + shellPath(s.Results)
	case s.Reason == job.LimitReached:
		return "to do the rest, run", same
	case s.Pending > 0 && !s.ResumeAt.IsZero():
		return "nothing is lost: from " + display.Time(s.ResumeAt) + ", run", same
	case s.Pending > 0:
		return "nothing is lost: to go on, run", same
	case s.Failed > 0 && has("retry-failed"):
		return "the results say why each failed; to try those again, run", same + " --retry-failed"
	case s.PartialWrites > 0:
		return `the lines with "partial":true say what went wrong; those writes were applied, at least in part, so send only what is missing as new rows`, ""
	case s.AlreadyFinished && has("again"):
		return "to do it all again, run", same + " --again"
	}
	return "", ""
}
