package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
)

// logKinds are the values of [journal.Entry.Label].
var logKinds = []string{
	"wait", "deferred", "limited", "error", "rejected", "ok", "uncertain", "review",
	"alert", "recovered", "store", "advice", "resumed", "forgotten", "run",
}

type logFlags struct {
	journalFlags
	kinds               []string
	last                int
	all, follow, asJSON bool
}

func (a *app) logCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:   "log [SCOPE]",
		Short: "Show the waits, refusals and errors of all commands",
		Long: `Show the journal that every heed command on this machine writes: each wait with
its length, its basis, who asked for it and which work it held. Times are in UTC.

` + scopeNameHelp,
		Example: `  heed log --since 1h
  heed log --follow api.example.com
  heed log --kind wait --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return a.showLog(&flags, args) },
	}
	flags.add(cmd, 0)
	cmd.Flags().StringSliceVar(&flags.kinds, "kind", nil, "only these `KINDS` of entry: "+strings.Join(logKinds, ", "))
	cmd.Flags().IntVarP(&flags.last, "last", "n", 0, "only the last `N` entries")
	cmd.Flags().BoolVarP(&flags.all, "all", "a", false, "also the routine ones: answers, and short waits to keep pace")
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "go on showing new entries, until Ctrl-C")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func (a *app) showLog(flags *logFlags, args []string) error {
	for _, kind := range flags.kinds {
		if !slices.Contains(logKinds, kind) {
			return usagef("%q is not a kind of entry: use %s", kind, strings.Join(logKinds, ", "))
		}
	}
	reader, selected, err := a.openJournal(&flags.journalFlags, args)
	if err != nil {
		return err
	}
	hidden := 0
	keep := func(e *journal.Entry) bool {
		switch {
		case !selected(e), len(flags.kinds) > 0 && !slices.Contains(flags.kinds, e.Label()):
			return false
		case len(flags.kinds) > 0 && e.Kind != heed.EventWait:
			return true // every answer is routine, so to name its kind is to ask for it
		case e.Routine() && !flags.all:
			hidden++
			return false
		}
		return true
	}
	shown, last := 0, flags.last
	show := func() error {
		entries, err := reader.Read(keep)
		if last > 0 {
			entries = entries[max(len(entries)-last, 0):]
		}
		shown, last = len(entries), 0 // --last does not bound what follows
		return cmp.Or(err, writeEntries(a.stdout, entries, flags.asJSON))
	}
	if flags.follow {
		return a.repeat(200*time.Millisecond, show)
	}
	switch err := show(); {
	case err != nil, flags.asJSON:
		return err
	case hidden > 0:
		fmt.Fprintf(a.stderr, "heed: --all adds %s: answers, and short waits to keep pace\n", display.Count(hidden, "routine line"))
	case shown == 0:
		fmt.Fprintln(a.stderr, "heed: the journal has nothing to show")
	}
	return nil
}

func writeEntries(w io.Writer, entries []*journal.Entry, asJSON bool) error {
	buffer := bufio.NewWriter(w)
	encoder := json.NewEncoder(buffer)
	for _, entry := range entries {
		if !asJSON {
			fmt.Fprintln(buffer, entry)
		} else if err := encoder.Encode(entry); err != nil {
			return err
		}
	}
	return buffer.Flush()
}
