package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/alert"
	"github.com/heed/heed/internal/home"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/internal/secret"
)

// recordEnding notes in the journal how a job's run ended, and runs the alert command if somebody should be told.
func (a *app) recordEnding(cmd *cobra.Command, code int, err error, took time.Duration) {
	ending := journal.Ending{ExitCode: code, Took: took}
	if ending.Job, ending.Results = a.jobOf(cmd); ending.Job == "" {
		return
	}
	news := true
	if s := a.summary; s != nil {
		// Without its cause, which may quote a reply.
		ending.Message, news = strings.TrimSuffix(s.Tally()+"; "+s.Stop(), "; "), !s.AlreadyFinished
	} else if err != nil {
		ending.Message = errorText(err)
	}
	// At a terminal, a command that is refused has its person already.
	ending.Alert = code == exitFailed && news || code == exitPerson || code == exitUsage && !a.attended

	entry := ending.Entry()
	if stateDir, err := home.State(); err == nil {
		if err := journal.WriteRun(journalDir(stateDir), entry); err != nil && code == exitOK { // or else it would bury the failure
			fmt.Fprintf(a.stderr, "heed: 'heed status' will miss this run: %v\n", err)
		}
	}
	if cfg, err := a.loadConfig(); err == nil && ending.Alert && len(cfg.AlertCommand) > 0 {
		entry.Message = fmt.Sprintf("%s ended with exit status %d: %s", entry.Job, code, entry.Message)
		alert.NewRunner(cfg.AlertCommand, a.stderr).Send(entry)
	}
}

// jobOf returns the name and the results of the job that cmd ran, or was meant to, as far as its arguments were read.
func (a *app) jobOf(cmd *cobra.Command) (name, results string) {
	flags := cmd.Flags()
	for _, sendsNothing := range []string{"help", "dry-run", "rejected", "mark-submitted"} {
		if set, _ := flags.GetBool(sendsNothing); set {
			return "", ""
		}
	}
	switch cmd.CommandPath() {
	case "heed push":
		return cmp.Or(a.pushName, strings.TrimSpace("push "+secret.Text(flags.Arg(0)))), ""
	case "heed run", "heed import anqicms":
		results, _ = flags.GetString("output")
		if input := flags.Arg(0); results == "" && input != "" && !strings.Contains(input, "://") {
			results = resultsBeside(input)
		}
		if path, err := filepath.Abs(results); err == nil && results != "" {
			return filepath.Base(path), path
		}
	}
	return "", ""
}
