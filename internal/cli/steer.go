package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
)

// A steering is a command that changes the scopes which its argument names.
type steering struct {
	*engine
	stderr io.Writer
	word   string
	scopes []heed.Status
}

func (a *app) steer(cmd *cobra.Command, act func(context.Context, *steering) error) *cobra.Command {
	cmd.Long += "\n\n" + scopeNameHelp
	cmd.Args = oneArgument("SCOPE")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		eng, err := a.openEngine(&engineFlags{}, engineSetup{})
		if err != nil {
			return err
		}
		defer eng.Close()
		snapshot, err := eng.snapshot(cmd.Context(), args)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), storeTimeout)
		defer cancel()
		return act(ctx, &steering{eng, a.stderr, args[0], snapshot.Scopes})
	}
	return cmd
}

// each applies change to every scope, and reports it to the user and the journal.
func (s *steering) each(event heed.Event, change func(heed.Status) (result string, err error)) error {
	if len(s.scopes) == 0 {
		return withHint(usagef("no scope matches %s", s.word), "'heed status' lists the scopes")
	}
	for _, scope := range s.scopes {
		result, err := change(scope)
		if err != nil {
			return err
		}
		fmt.Fprintln(s.stderr, display.Safe(scope.Scope+" "+result))
		event.Time, event.Level, event.Scope, event.Origin = time.Now(), slog.LevelInfo, scope.Scope, scope.Origin
		s.journal.Record(event)
	}
	return nil
}

func (a *app) pauseCommand() *cobra.Command {
	length := 24 * time.Hour
	cmd := &cobra.Command{
		Use:   "pause SCOPE",
		Short: "Hold a scope for everyone who shares it",
		Long: `Hold a scope for every process that shares it, until 'heed resume' or the end of
--for. Requests in flight finish. Work that may not wait so long is deferred.`,
		Example: `  heed pause api.example.com
  heed pause https://api.example.com --for 10m`,
	}
	cmd.Flags().Var(durationFlag(&length), "for", "how long to hold it")
	return a.steer(cmd, func(ctx context.Context, s *steering) error {
		if length <= 0 {
			return usagef("--for must be more than zero")
		}
		s.addOrigins()
		hold := heed.Event{Kind: heed.EventWait, Wait: length, Basis: heed.BasisHold, Source: heed.SourceHeed}
		return s.each(hold, func(scope heed.Status) (string, error) {
			return "is held until " + display.Time(time.Now().Add(length)) + ", or 'heed resume'", s.transport.Pause(ctx, scope.Scope, length)
		})
	})
}

// addOrigins adds the scope of each origin that the word names. That lets a
// host be held before its first request, and its new scopes start out held.
func (s *steering) addOrigins() {
	for _, origin := range parseScopeName(s.word, s.config).origins(s.scopes) {
		if len(s.scopes) == 0 {
			fmt.Fprintln(s.stderr, "heed: nobody has used that host lately: check its spelling")
		}
		if !slices.ContainsFunc(s.scopes, func(scope heed.Status) bool { return scope.Scope == origin }) {
			s.scopes = append(s.scopes, heed.Status{Scope: origin, Origin: origin})
		}
	}
}

func (a *app) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume SCOPE",
		Short:   "Lift a hold placed with pause",
		Long:    `Lift a hold placed with 'heed pause'. A wait that the server asked for stays.`,
		Example: `  heed resume api.example.com`,
	}
	return a.steer(cmd, func(ctx context.Context, s *steering) error {
		return s.each(heed.Event{Kind: journal.Resumed}, func(scope heed.Status) (string, error) {
			result := "is no longer held"
			if scope.HeldUntil.IsZero() {
				result = "was not held"
			}
			if !scope.PausedUntil.IsZero() {
				result += fmt.Sprintf(", but still has a wait until %s (%s); if that is absurd, see 'heed forget --help'",
					display.Time(scope.PausedUntil), display.Reason(scope.Basis, scope.Source))
			}
			return result, s.transport.Resume(ctx, scope.Scope)
		})
	})
}

func (a *app) forgetCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "forget SCOPE",
		Short: "Drop all that is known about a scope, a server's wait included",
		Long: `Drop a scope's waits, hold, quotas and learned rate, so that the next request goes
at once. This is the way out of an absurd wait. If the server meant it, sending
early may get you blocked for longer.`,
		Example: `  heed forget api.example.com`,
	}
	cmd.Flags().BoolVar(&all, "all", false, "forget every scope that matches, when there are several")
	return a.steer(cmd, func(ctx context.Context, s *steering) error {
		if !all {
			if err := s.checkOneMatters(); err != nil {
				return err
			}
		}
		return s.each(heed.Event{Kind: journal.Forgotten}, func(scope heed.Status) (string, error) {
			return "is forgotten", s.transport.Forget(ctx, scope.Scope)
		})
	})
}

// checkOneMatters refuses a word that covers several scopes with something to forget.
func (s *steering) checkOneMatters() error {
	var names []string
	for _, scope := range s.scopes {
		if closed := !scope.PausedUntil.IsZero() || !scope.HeldUntil.IsZero(); closed || len(scope.Quotas) > 0 || scope.Learned > 0 {
			names = append(names, display.Quote(exactName(scope)))
		}
	}
	if len(names) > 1 {
		return withHint(usagef("%d scopes match, so none was forgotten", len(names)), "add --all, or name one of: %s", strings.Join(names, " "))
	}
	return nil
}
