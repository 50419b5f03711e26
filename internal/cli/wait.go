package cli

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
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
requests do, with -H or -u. With none, it waits for every credential in use there.
A wait longer than --max-wait exits at once with 75.`,
		Example: `  heed wait https://api.example.com && ./legacy-sync
  heed wait -H "Authorization: Bearer $TOKEN" --max-wait 10m https://api.example.com`,
		Args: oneArg("URL"),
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
	var scopes []string
	if secret.Fingerprint(req) == "" && !flags.given("scope") {
		scopes = eng.likelyScopes(req, request.URL)
	}
	for _, scope := range scopes {
		if err := eng.transport.Wait(req.WithContext(heed.WithCall(ctx, heed.Call{Scope: scope}))); err != nil {
			return err
		}
	}
	return eng.transport.Wait(req)
}

// likelyScopes returns the scopes that a request with no credential may stand
// for. The tool that follows often keeps its credential to itself, and it is
// better to wait for another's pause than to send into its own.
func (e *engine) likelyScopes(req *http.Request, word string) (names []string) {
	snapshot, err := e.snapshot(req.Context(), nil)
	if err != nil {
		return nil // the store is down, which Wait rides out
	}
	own := e.transport.Scope(req)
	for _, s := range snapshot.Scopes {
		if s.Scope == word && strings.Contains(word, "#") {
			return []string{word}
		}
		if strings.HasPrefix(s.Scope, own+"#") {
			names = append(names, s.Scope)
		}
	}
	return names
}
