package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/home"
	"github.com/heed/heed/internal/journal"
)

func journalDir(stateDir string) string { return filepath.Join(stateDir, "journal") }

// journalFlags choose a part of the journal.
type journalFlags struct {
	since, until      time.Time
	scope, job, batch string
}

// add gives cmd the flags. Unless back is zero, --since defaults to that long ago.
func (f *journalFlags) add(cmd *cobra.Command, back time.Duration) {
	initial := ""
	if back > 0 {
		f.since, initial = time.Now().Add(-back), display.Duration(back)
	}
	cmd.Flags().Var(timeFlag(&f.since, initial), "since", "only from this time: how long ago (90m, 7d), a date or an RFC 3339 time")
	cmd.Flags().Var(timeFlag(&f.until, ""), "until", "only up to this time")
	cmd.Flags().StringVar(&f.scope, "scope", "", "only this `SCOPE`; the same as the argument")
	cmd.Flags().StringVar(&f.job, "job", "", "only jobs with this `TEXT` in their name")
	cmd.Flags().StringVar(&f.batch, "batch", "", "only the batch with this `NAME`")
}

func timeFlag(t *time.Time, initial string) pflag.Value {
	return parsed("time", initial, func(text string) (err error) {
		if ago, err := display.ParseDuration(text); err == nil {
			*t = time.Now().Add(-ago)
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if *t, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return fmt.Errorf("write how long ago, such as 90m or 7d, or a time such as %s", time.Now().UTC().Format(time.RFC3339))
	})
}

// openJournal returns a reader, and the test for the entries that the flags
// and the scope in args, if there is one, select.
func (a *app) openJournal(f *journalFlags, args []string) (*journal.Reader, func(*journal.Entry) bool, error) {
	stateDir, err := home.State()
	if err != nil {
		return nil, nil, usageError(err)
	}
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, nil, err
	}
	scope := parseScopeName(cmp.Or(strings.Join(args, ""), f.scope), cfg)
	selected := func(e *journal.Entry) bool {
		return !e.Time.Before(f.since) &&
			(f.until.IsZero() || !e.Time.After(f.until)) &&
			(scope.word == "" || scope.matches(e.Scope, e.Origin)) &&
			(f.batch == "" || e.Batch == f.batch) &&
			strings.Contains(e.Job, f.job)
	}
	return journal.NewReader(journalDir(stateDir)), selected, nil
}
