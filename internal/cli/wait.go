package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/fetch"
	"github.com/heed/heed/internal/secret"
)

func (a *app) waitCommand() *cobra.Command {
	var request fetch.Options
	flags := engineFlags{maxWait: 366 * 24 * time.Hour}
	cmd := &cobra.Command{
		Use:   "wait URL",
		Short: "Block until a URL's scope is open, sending nothing",
		Long: `Block until no pause, hold or spent quota that heed knows of stands in the way
of a request to URL. It sends nothing and takes no turn: it is for tools that heed
cannot wrap.

A scope is an origin and a credential, so give the credential as the other
requests do, with -H or -u. A wait longer than --max-wait exits at once with 75.`,
		Example: `  heed wait https://api.example.com && ./legacy-sync
  heed wait -H "Authorization: Bearer $TOKEN" --max-wait 10m https://api.example.com`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.URL = args[0]
			return a.wait(cmd.Context(), request, &flags)
		},
	}
	addRequestFlags(cmd.Flags(), &request)
	flags.add(cmd, "rate", "concurrency", "timeout", "repeatable", "cache")
	cmd.Flags().Lookup("max-wait").DefValue = "none"
	return cmd
}

func (a *app) wait(ctx context.Context, request fetch.Options, flags *engineFlags) error {
	eng, err := a.openEngine(flags, engineSetup{})
	if err != nil {
		return err
	}
	defer eng.Close()
	f, err := fetch.Prepare(request, a.stdin, a.stdout)
	if err != nil {
		return usageError(err)
	}
	defer f.Close()

	ctx, cancel := a.untilSignal(ctx)
	defer cancel()
	req, err := f.Request(ctx)
	if err == nil {
		req, err = eng.config.Authorize(req)
	}
	if err != nil {
		return usageError(err)
	}
	if err := eng.transport.Wait(req); err != nil {
		return err
	}
	if secret.Fingerprint(req) == "" && !flags.given("scope") {
		a.noteOtherPauses(eng, req)
	}
	return nil
}

// noteOtherPauses helps someone who left out the credential, and so asked about the wrong scope.
func (a *app) noteOtherPauses(eng *engine, req *http.Request) {
	scopes, _ := eng.transport.Status(req.Context()) // only for advice
	for _, s := range scopes {
		if s.Origin == secret.Origin(req.URL) && time.Until(s.PausedUntil) > 0 {
			fmt.Fprintf(a.stderr, "heed: open without a credential, but %s is paused until %s: to wait for that, give its credential with -H or -u, or its --scope\n",
				display.Safe(s.Scope), display.Time(s.PausedUntil))
			return
		}
	}
}
