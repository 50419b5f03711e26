package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/report"
)

func (a *app) reportCommand() *cobra.Command {
	var flags journalFlags
	var asHTML bool
	cmd := &cobra.Command{
		Use:   "report [SCOPE]",
		Short: "Write up refusals and errors for a support ticket",
		Long: `Write up what an API answered, for its support desk: operations, UTC times,
statuses, attempts, request ids and limit headers. The report holds no credential
or fingerprint of one, no query value, no token from a path and no body.

` + scopeNameHelp,
		Example: `  heed report api.example.com
  heed report --since 2h --html > report.html`,
		Args: cobra.MaximumNArgs(1),
	}
	flags.add(cmd, 24*time.Hour)
	cmd.Flags().BoolVar(&asHTML, "html", false, "write one self-contained page, with a timeline for each scope")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !flags.until.IsZero() && !cmd.Flags().Changed("since") {
			flags.since = flags.until.Add(-24 * time.Hour)
		}
		reader, selected, err := a.openJournal(&flags, args)
		if err != nil {
			return err
		}
		entries, err := reader.Read(selected)
		if err != nil {
			return err
		}
		r := report.New(entries, version(), time.Now())
		if len(r.Sections) == 0 {
			fmt.Fprintln(a.stderr, "heed: nothing in the journal matches; --since 7d looks further back")
		}
		if asHTML {
			return r.WriteHTML(a.stdout)
		}
		return r.WriteText(a.stdout)
	}
	return cmd
}
