package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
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

// An exitError gives an error its exit status or its next step, in place of those from [classify].
type exitError struct {
	error
	code int
	hint string
}

func (e *exitError) Unwrap() error { return e.error }

// errSaid ends a command that has already said all there is to say.
var errSaid = errors.New("the command has failed")

// exitWith ends the command with the given status. A nil err prints nothing.
func exitWith(code int, err error) error {
	_, hint := classify(err)
	return &exitError{cmp.Or(err, errSaid), code, hint}
}

// withHint adds a line that says what to do next.
func withHint(err error, format string, args ...any) error {
	code, _ := classify(err)
	return &exitError{err, code, fmt.Sprintf(format, args...)}
}

// usageError marks err, unless it is nil, as bad usage or input.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	return exitWith(exitUsage, err)
}

// usagef is usageError for a new error.
func usagef(format string, args ...any) error { return usageError(fmt.Errorf(format, args...)) }

// finish reports how a command ended and returns its exit status.
func (a *app) finish(err error) int {
	if err == nil {
		return exitOK
	}
	code, hint := classify(err)
	if errors.Is(err, errSaid) {
		return code
	}
	fmt.Fprintf(a.stderr, "heed: %s\n", display.SafeLines(errorText(err)))
	if hint != "" {
		fmt.Fprintf(a.stderr, "hint: %s\n", display.Safe(hint))
	}
	return code
}

// errorText returns err's text without secrets, or the name with which the library's errors start.
func errorText(err error) string {
	return strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(secret.Error(err).Error(), "heed: "), ": heed: ", ": "))
}

// classify gives an error's exit status and next step.
func classify(err error) (code int, hint string) {
	var exit *exitError
	var review *heed.ReviewError
	var deferred *heed.DeferredError
	switch {
	case errors.As(err, &exit):
		return exit.code, exit.hint
	case errors.As(err, new(*heed.UncertainError)): // it may wrap any of those below
		return exitPerson, "ask the API whether it was applied before you send it again; if a repeat does no harm, add --repeatable"
	case errors.As(err, new(*job.LockedError)):
		return exitRunning, ""
	case errors.As(err, new(*job.InputError)), errors.As(err, new(*config.CredentialError)):
		return exitUsage, ""
	case errors.As(err, &review):
		return exitPerson, reviewHint(review)
	case errors.As(err, &deferred):
		return exitDeferred, deferredHint(deferred)
	case errors.As(err, new(*heed.CertificateError)):
		return exitPerson, "give the server's authority with --cacert, and your own certificate with --cert and --key"
	case errors.As(err, new(*wire.TokenError)), errors.As(err, new(*job.StorageError)), errors.Is(err, store.ErrNewerFormat), errors.Is(err, store.ErrConfig):
		return exitPerson, ""
	case errors.Is(err, heed.ErrStopped), errors.Is(err, context.Canceled):
		return exitDeferred, "run the same command again to go on"
	}
	return exitFailed, ""
}

func deferredHint(deferred *heed.DeferredError) string {
	if way := wayOut(deferred, deferred.Until); way != "" {
		return "nothing is lost; " + way
	}
	return "nothing is lost: run it again at " + display.Time(deferred.Until) + ", or wait longer with --max-wait"
}

// wayOut is [display.WayOut] for work that err has put off until the given time.
func wayOut(err error, until time.Time) string {
	deferred, ok := errors.AsType[*heed.DeferredError](err)
	if !ok {
		deferred = &heed.DeferredError{Until: until}
	}
	return display.WayOut(deferred.Scope, deferred.Basis, time.Until(deferred.Until))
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
