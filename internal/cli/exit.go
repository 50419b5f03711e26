package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/store"
)

// The exit statuses.
const (
	exitOK       = 0
	exitFailed   = 1  // some items failed
	exitUsage    = 2  // bad usage or input; nothing was sent
	exitPerson   = 3  // needs a person
	exitRunning  = 4  // this job is already running; nothing was sent
	exitDeferred = 75 // nothing lost: run it again later (EX_TEMPFAIL)
)

// absurdWait is longer than any monthly quota would ask for.
const absurdWait = 32 * 24 * time.Hour

// An exitError gives an error its exit status.
type exitError struct {
	code int
	err  error // nil when the command has already said all there is to say
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// exitWith ends the command with the given status. A nil err prints nothing.
func exitWith(code int, err error) error { return &exitError{code, err} }

// usageError marks err, unless it is nil, as bad usage or input.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	return exitWith(exitUsage, err)
}

// usagef is usageError for a new error.
func usagef(format string, args ...any) error { return usageError(fmt.Errorf(format, args...)) }

// A hintError adds the next step to an error.
type hintError struct {
	error
	hint string
}

func (e *hintError) Unwrap() error { return e.error }

// withHint adds a line that says what to do next.
func withHint(err error, format string, args ...any) error {
	return &hintError{err, fmt.Sprintf(format, args...)}
}

// finish reports how a command ended and returns its exit status.
func (a *app) finish(err error) int {
	if err == nil {
		return exitOK
	}
	code, hint := classify(err)
	if exit, ok := errors.AsType[*exitError](err); ok {
		if code = exit.code; exit.err == nil {
			return code
		}
	}
	if hinted, ok := errors.AsType[*hintError](err); ok {
		hint = hinted.hint
	}
	// The library's errors start with its name, and one may wrap another.
	message := strings.ReplaceAll(strings.TrimPrefix(secret.Error(err).Error(), "heed: "), ": heed: ", ": ")
	fmt.Fprintf(a.stderr, "heed: %s\n", display.SafeLines(strings.TrimSpace(message)))
	if hint != "" {
		fmt.Fprintf(a.stderr, "hint: %s\n", display.Safe(hint))
	}
	return code
}

// classify gives the exit status and the next step for the engine's errors.
func classify(err error) (code int, hint string) {
	// First, because an uncertain write may wrap any of the others.
	if _, ok := errors.AsType[*heed.UncertainError](err); ok {
		return exitPerson, "ask the API whether it was applied before you send it again; if a repeat does no harm, add --repeatable"
	}
	if review, ok := errors.AsType[*heed.ReviewError](err); ok {
		return exitPerson, reviewHint(review)
	}
	if deferred, ok := errors.AsType[*heed.DeferredError](err); ok {
		if deferred.Basis == heed.BasisHold {
			return exitDeferred, "nothing is lost; 'heed resume " + display.Quote(deferred.Scope) + "' lifts the hold"
		}
		if time.Until(deferred.Until) > absurdWait {
			return exitDeferred, "nothing is lost; if so long a wait is a mistake, 'heed forget " + display.Quote(deferred.Scope) + "' drops it"
		}
		return exitDeferred, "nothing is lost: run it again at " + display.Time(deferred.Until) + ", or wait longer with --max-wait"
	}
	if _, ok := errors.AsType[*config.CredentialError](err); ok {
		return exitUsage, ""
	}
	if errors.Is(err, store.ErrNewerFormat) || errors.Is(err, store.ErrConfig) {
		return exitPerson, ""
	}
	if errors.Is(err, heed.ErrStopped) || errors.Is(err, context.Canceled) {
		return exitDeferred, "run the same command again to go on"
	}
	return exitFailed, ""
}

// reviewHint says how to go on after a stop for review.
func reviewHint(review *heed.ReviewError) string {
	switch review.Reason {
	case heed.UnreadableWait:
		return "to back off as if the header were absent, set unreadable_as_absent = true in heed.toml"
	case heed.NeverReopens:
		return "'heed report' gives the text for a support ticket; 'heed forget " + display.Quote(review.Scope) + "' starts afresh"
	default:
		return "check that the API is up, and what became of those writes; 'heed log' shows what happened"
	}
}
