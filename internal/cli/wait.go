package cli

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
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
		Long: `Block until no wait, hold or spent quota that heed knows of stands in the way
of a request to URL. It sends nothing and takes no turn: it is for tools that heed
cannot wrap.

A scope is an origin and a credential, so give the credential as the other
requests do, with -H or -u. With none, it waits for every credential in use there.
A wait longer than --max-wait exits at once with 75, as does a store that cannot
be read.`,
		Example: `  heed wait https://api.example.com && ./legacy-sync
  heed wait -H "Authorization: Bearer $TOKEN" --max-wait 10m https://api.example.com`,
		Args: oneArgument("URL"),
		RunE: func(_ *cobra.Command, args []string) error {
			request.URL = args[0]
			return a.wait(request, &flags)
		},
	}
	addRequestFlags(cmd.Flags(), &request)
	flags.add(cmd, "rate", "concurrency", "timeout", "repeatable", "cache", "cacert", "cert", "key")
	cmd.Flags().Lookup("max-wait").DefValue = "none"
	return cmd
}

func (a *app) wait(request fetch.Options, flags *engineFlags) error {
	var storeDown atomic.Bool
	eng, err := a.openEngine(flags, engineSetup{options: []heed.Option{heed.WithEvents(func(e heed.Event) {
		if e.Kind == heed.EventStore {
			storeDown.Store(e.Level >= slog.LevelWarn)
		}
	})}})
	if err != nil {
		return err
	}
	defer eng.Close()
	request.Authorize = eng.config.Authorize
	f, err := fetch.Prepare(request, a.stdin, a.stdout)
	if err != nil {
		return usageError(err)
	}
	defer f.Close()

	ctx := a.untilSignal()
	req, err := f.Request(ctx)
	if err != nil {
		return usageError(err)
	}
	scopes := []string{""} // the request's own
	if secret.Fingerprint(req) == "" && !flags.given("scope") {
		snapshot, err := eng.snapshot(ctx, nil)
		if err != nil {
			return unread(err)
		}
		scopes = append(likelyScopes(snapshot.Scopes, eng.transport.Scope(req), request.URL), "")
	}
	for _, scope := range scopes {
		if err := eng.transport.Wait(req.WithContext(heed.WithCall(ctx, heed.Call{Scope: scope}))); err != nil {
			return err
		}
	}
	if storeDown.Load() {
		return unread(fmt.Errorf("the store at %s is not working", eng.storeName))
	}
	return nil
}

// unread ends a wait that could not read the state. A request rides that out,
// since the server has the last word, but here nobody would.
func unread(err error) error {
	code, _ := classify(err)
	if code == exitFailed {
		code = exitDeferred
	}
	return exitWith(code, fmt.Errorf("cannot tell whether the scope is open: %w", err))
}

// likelyScopes returns the scopes that a request with no credential may stand
// for. The tool that follows often keeps its credential to itself, and it is
// better to wait for another's pause than to send into its own.
func likelyScopes(all []heed.Status, own, word string) (names []string) {
	for _, s := range all {
		if s.Scope == word && strings.Contains(word, "#") {
			return []string{word}
		}
		if strings.HasPrefix(s.Scope, own+"#") {
			names = append(names, s.Scope)
		}
	}
	return names
}
