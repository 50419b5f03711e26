package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/job"
)

// settleFlags are what a person found out, or how heed can.
type settleFlags struct {
	batchFlags
	done, failed, resend bool
	all                  bool
	input                string
}

func (a *app) settleCommand() *cobra.Command {
	var flags settleFlags
	cmd := &cobra.Command{
		Use:   "settle RESULTS [ID...]",
		Short: "List a job's uncertain writes, or say what became of them",
		Long: `A write is uncertain when it may have been applied but no reply says so. heed
does not send it again until you settle it.

With only RESULTS, settle lists them. Once you have asked the API, mark each with
--done, --resend or --failed. Or let heed ask: --check is a read that finds a
write, and --input is the job's input, with the flags that 'heed run' had.
settle never sends a write: run the job again for those that are to be resent.`,
		Example: `  heed settle results.jsonl
  heed settle results.jsonl --done a1 a7
  heed settle results.jsonl --resend --all
  heed settle results.jsonl --input orders.jsonl --check '/orders/{id}'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("settle needs RESULTS, the file that the job wrote")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.job.Results = args[0]
			return a.settle(cmd, &flags, args[1:])
		},
	}
	flags.add(cmd, "output", "again", "retry-failed", "keep-going", "limit", "paginate", "max-body", "no-redact", "repeatable", "cache")
	set := cmd.Flags()
	set.Lookup("json").Usage = "print JSON on stdout"
	set.BoolVar(&flags.done, "done", false, "these writes were applied")
	set.BoolVar(&flags.resend, "resend", false, "these writes were not applied: let the next run send them")
	set.BoolVar(&flags.failed, "failed", false, "give these writes up")
	set.BoolVar(&flags.all, "all", false, "every uncertain write, in place of IDs")
	set.StringVar(&flags.input, "input", "", "with --check: the job's input `FILE`")
	cmd.MarkFlagsMutuallyExclusive("done", "resend", "failed", "check")
	cmd.MarkFlagsRequiredTogether("input", "check")
	return cmd
}

// state returns the state that the user gave by hand, or "".
func (f *settleFlags) state() job.State {
	switch {
	case f.done:
		return job.Done
	case f.resend:
		return job.Pending
	case f.failed:
		return job.Failed
	}
	return ""
}

func (a *app) settle(cmd *cobra.Command, flags *settleFlags, ids []string) error {
	if _, err := os.Stat(job.LedgerPath(flags.job.Results)); err != nil {
		return usagef("%s has no ledger beside it: give the results file that the job's summary names", flags.job.Results)
	}
	uncertain, err := job.ListUncertain(flags.job.Results)
	switch state, chosen := flags.state(), len(ids) > 0 || flags.all; {
	case err != nil:
		return err
	case state == "" && chosen:
		return usagef("say what became of them with --done, --resend or --failed")
	case state != "" && (len(ids) > 0) == flags.all:
		return usagef("name the writes by their IDs, or with --all, but not both")
	case state != "":
		for _, item := range uncertain {
			if flags.all {
				ids = append(ids, item.ID)
			}
		}
		return a.settleByHand(cmd, flags.job.Results, state, ids)
	case flags.input != "":
		return a.settleByCheck(cmd, flags)
	default:
		return a.listUncertain(flags.job.Results, uncertain, flags.json)
	}
}

func (a *app) listUncertain(results string, items []job.UncertainItem, asJSON bool) error {
	for _, item := range items {
		if !asJSON {
			fmt.Fprintf(a.stdout, "%s\tsince %s\n", display.Safe(item.ID), display.Time(item.Since))
		} else if err := json.NewEncoder(a.stdout).Encode(item); err != nil {
			return err
		}
	}
	fmt.Fprintln(a.stderr, display.Count(len(items), "uncertain write"))
	if len(items) > 0 {
		fmt.Fprintf(a.stderr, `ask the API about each, then run one of:
  %[1]s --done ID...      it was applied
  %[1]s --resend ID...    it was not: the job's next run sends it
  %[1]s --failed ID...    give it up
or let heed ask, with --input FILE --check URL: see 'heed settle --help'
`, "heed settle "+display.Safe(shellPath(results)))
	}
	return nil
}

func (a *app) settleByHand(cmd *cobra.Command, results string, state job.State, ids []string) error {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	if err := job.Settle(results, state, ids...); err != nil {
		return err
	}
	if eng, err := a.openEngine(&engineFlags{}, engineSetup{}); err == nil { // or else the job's next run tells 'heed status'
		job.PublishSettled(cmd.Context(), eng.store, results, state, len(ids))
		eng.Close()
	}
	fmt.Fprintf(a.stderr, "%s now %s\n", display.Count(len(ids), "write"), state)
	if state == job.Pending && len(ids) > 0 {
		fmt.Fprintln(a.stderr, "run the job again to send what is pending")
	}
	return nil
}

func (a *app) settleByCheck(cmd *cobra.Command, flags *settleFlags) error {
	summary, err := a.runBatch(cmd, &flags.batchFlags, flags.input, true)
	if err != nil {
		return err
	}
	if summary.Uncertain == 0 && summary.Pending > 0 {
		summary.Advice = "run the job again to send what is pending"
	}
	return a.conclude(cmd, summary, flags.json)
}
